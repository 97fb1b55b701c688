"""The example programs with `--device cuda`."""

import pytest

from lantern import arrays
from models import char_rnn, characters, deepspeech2, fit_ode, maml, mnist, pinn, runs, treelstm
from tests.cuda import twins
from tests.cuda.shim import machine

thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def quickly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(maml, "HELD_OUT_TASKS", 2)
    monkeypatch.setattr(fit_ode, "TOLERANCE", 1e-2)
    if twins.IS_REAL:
        yield
    else:
        with machine.races_allowed():
            yield


@pytest.mark.parametrize(
    ("program", "generated", "options"),
    [
        (char_rnn, 4, "--hidden-size 4 --length 4 --batch-size 8 --cell rnn --sample 3"),
        pytest.param(treelstm, (2, 2), "", marks=thorough),
        pytest.param(mnist, 10, "--batch-size 4", marks=thorough),
        pytest.param(deepspeech2, 10, "--batch-size 4 --hidden-size 4 --layers 1 --sample-rate 800", marks=thorough),
    ],
    ids=["char_rnn", "treelstm", "mnist", "deepspeech2"],
)
def test_a_run_resumes_on_either_device_with_the_same_scores(program, generated, options, monkeypatch):
    def scores(*more):
        found = runs.run(program.prepare, program.parse([*options.split(), *more]))
        return {name: score for name, score in found.items() if not isinstance(score, str)}

    monkeypatch.setattr(characters if program is char_rnn else program, "GENERATED", generated)
    first = scores("--epochs", "1", "--device", "cuda")
    assert scores("--epochs", "1", "--resume") == pytest.approx(first, rel=1e-3)
    later = scores("--epochs", "2", "--resume", "--device", "cuda")
    assert scores("--epochs", "2", "--resume") == pytest.approx(later, rel=1e-3)


@thorough
@pytest.mark.parametrize("program", [fit_ode, maml, pinn], ids=lambda program: program.__name__)
def test_a_short_program_reports_what_it_does_on_the_cpu(program, capsys):
    def report(device):
        program.main(["--steps", "2", "--device", device])
        return capsys.readouterr().out

    assert report("cuda") == report("cpu")


def test_without_a_gpu_a_program_ends_with_one_line(monkeypatch):
    def refuse():
        raise RuntimeError("no driver")

    monkeypatch.setattr(arrays.cupy().cuda.runtime, "getDeviceCount", refuse)
    with pytest.raises(SystemExit, match=r"^Lantern cannot use a GPU: .*\(no driver\)$"):
        runs.run(mnist.prepare, mnist.parse(["--device", "cuda"]))
