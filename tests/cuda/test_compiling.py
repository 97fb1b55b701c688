"""NVIDIA's own compilers take what Lantern generates, for sm_90."""

import subprocess

import numpy as np
import pytest

import lantern
from lantern import zoo
from lantern.compiler.codegen.cuda import toolchain, wheels
from models import (
    char_gpt,
    char_rnn,
    characters,
    cifar10,
    deepspeech2,
    finetune,
    fit_ode,
    maml,
    mnist,
    pinn,
    training,
    treelstm,
)

SMALL_SPEECH = "--batch-size 2 --hidden-size 8 --layers 2 --sample-rate 2000"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_compiles(f, *arguments):
    source = lantern.source(f, *arguments, stage="cuda")
    cubin = toolchain.compile_kernels(source, 90).read_bytes()
    assert all(f"kernel{n}\0".encode() in cubin for n in range(source.count("\nLANTERN_DEVICE_KERNEL(")))
    assert b"kernel0\0" in cubin
    host = ["g++", "-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-Wno-psabi", "-x", "c++", "-"]
    done = subprocess.run(host, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


@pytest.mark.parametrize(
    ("program", "generated", "options"),
    [
        (treelstm, (2, 2), ""),
        (char_rnn, 40, "--length 8 --batch-size 2 --cell rnn"),
        (char_rnn, 40, "--length 8 --batch-size 2 --cell lstm"),
        (char_gpt, 40, "--length 8 --batch-size 2 --width 8 --layers 1 --dropout 0.1"),
        (mnist, 20, "--batch-size 4"),
        (cifar10, 20, "--batch-size 4 --model squeezenet"),
        (cifar10, 20, "--batch-size 4 --model resnet50"),
        (finetune, 20, "--batch-size 4 --size 32 --pretrained body.safetensors"),
        (deepspeech2, 10, SMALL_SPEECH),
    ],
    ids=["treelstm", "char_rnn", "char_lstm", "char_gpt", "mnist", "squeezenet", "resnet50", "finetune", "deepspeech2"],
)
def test_a_models_step_compiles(program, generated, options, monkeypatch):
    monkeypatch.setattr(characters if program in (char_rnn, char_gpt) else program, "GENERATED", generated)
    if program is finetune:
        lantern.save("body.safetensors", zoo.resnet18(2))
    run = program.prepare(program.parse(options.split()))
    assert_compiles(run.step, *run.example_arguments())


@pytest.mark.parametrize("program", [fit_ode, maml, pinn], ids=lambda program: program.__name__)
def test_a_short_programs_training_compiles(program, monkeypatch):
    minimise = training.minimise

    def compile_and_stop(*arguments):
        assert_compiles(minimise, *arguments)
        raise StopIteration

    monkeypatch.setattr(training, "minimise", compile_and_stop)
    monkeypatch.setattr(maml, "HELD_OUT_TASKS", 1)
    with pytest.raises(StopIteration):
        program.main(["--steps", "2"])


def test_nvcc_compiles_the_source_as_it_stands(tmp_path):
    def f(M_PI, threadIdx, errno, tree):
        """The names are macros or built-in variables of CUDA."""
        NULL = np.tanh(M_PI @ threadIdx)[errno]
        while np.max(NULL) > 0.1:
            NULL = NULL * tree[0] % 0.5
        return np.sum(NULL.astype(np.float32), 0)[0]

    arguments = np.ones((100, 100)), np.ones((100, 100)), np.arange(50), [0.5]
    (tmp_path / "f.cu").write_text(lantern.source(lantern.grad(f), *arguments, stage="cuda"))
    done = subprocess.run([wheels.tool("nvcc"), "-std=c++17", "-c", "f.cu"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "f.o").stat().st_size
