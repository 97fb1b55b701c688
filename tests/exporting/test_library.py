"""What exported functions compute. They share one library, which the tests call on the contents of files."""

import copy
import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lantern
from lantern import nn, optim, settings
from tests.exporting import programs
from tests.exporting.programs import Bush, Colour, Link, Tree, leaf
from tests.oracle import assert_same

OK, BAD_INPUT, RAISED, OUT_OF_MEMORY, BAD_OUTPUT = range(5)
PARAMS = {"w": np.zeros(2), "b": 0.0}


class File(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("size", ctypes.c_size_t)]


class Failure(Exception):
    pass


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    functions = {
        "structures": (programs.structures, programs.structure_examples()),
        "gradient": (lantern.grad(programs.bush_sum), (leaf(),)),
        "draws": (programs.draws, (np.random.default_rng(0), 1, 2)),
        "standard_library": (programs.standard_library, (1,)),
        "chatter": (programs.chatter, (1.0, np.float32(1), 1, [np.ones(1)], [1.0])),
        "faulty": (programs.faulty, (np.ones(2), 0, np.eye(2))),
        "accumulate": (programs.accumulate, (np.ones((2, 3)).T,) * 2),
        "add_pairs": (programs.add_pairs, (Link((np.ones(2), 1.0), Link(None)),)),
        "second_path": (programs.second_path, ({"unread": [PARAMS], "read": PARAMS},)),
        "count": (lambda model, x: model(x), (nn.Sequential(programs.Counter()), np.ones(2))),
        "spread": (programs.spread, (np.ones((1, 2, 2), np.float32),)),
        "train": (programs.train, (*programs.training_state(0), np.ones((2, 3), np.float32))),
        "fit": (programs.fit, (PARAMS, np.ones((3, 2)), np.ones(3))),
        "predict": (programs.predict, (PARAMS, np.ones((3, 2)))),
    }
    return lantern.export(functions, path=tmp_path_factory.mktemp("library"), kind="library", static_shapes=["a"])


@pytest.fixture
def call(built, tmp_path):
    library = ctypes.CDLL(built)
    library.model_error.restype = ctypes.c_char_p

    def call(name, like=None, bare=False, **arguments):
        lantern.save(path := tmp_path / "file", arguments)
        contents = safetensors.numpy.save(lantern.load(path)) if bare else path.read_bytes()
        room, size = ctypes.create_string_buffer(1 << 16), ctypes.c_size_t()
        inputs = ctypes.byref(File(contents, len(contents))), ctypes.c_size_t(1)
        if status := library[f"model_{name}_files"](*inputs, room, ctypes.c_size_t(len(room)), ctypes.byref(size)):
            raise Failure(status, library.model_error().decode())
        path.write_bytes(room.raw[: size.value])
        return lantern.load(path, like=like)

    return call


def failure(call, *given, **named):
    with pytest.raises(Failure) as caught:
        call(*given, **named)
    return caught.value.args


def bush():
    return Bush(
        "negate", Colour.BLUE, np.ones(3), [leaf(size=1), Bush("sum", Colour.BLUE, np.ones(0), [leaf("negate")])]
    )


def structure_arguments():
    tree = Tree(1.0, Tree(2.0, None, Tree(5.0)), Tree(3.0))
    rows, record = [np.ones(3), np.zeros(0)], {"count": 4, "kept": "text"}
    return {"rows": rows, "record": record, "tree": tree, "bush": bush(), "x": np.arange(1.0, 5), "rest": (5, 0.5)}


@pytest.mark.parametrize("sign", [1, -1])
def test_structures_unlike_the_examples(call, sign):
    given = structure_arguments()
    given["x"] *= sign
    own = copy.deepcopy(given)
    result = programs.structures(*list(own.values())[:5], programs.halve, *own["rest"])
    expected = {"rows": own["rows"], "record": own["record"], "result": result}
    found = call("structures", expected | {"tree": None}, **given)
    assert found.pop("tree") == given["tree"]
    assert_same(found, expected)


def test_what_was_fixed_must_agree(call):
    def complaint(**changes):
        return failure(call, "structures", **structure_arguments() | changes)

    assert complaint(f=abs) == (
        BAD_INPUT,
        "'f' is the function 'abs', but the program was exported for the function 'halve'",
    )
    assert complaint(rest=(1,))[1] == "'rest' is a tuple of 1, but the program was exported for a tuple of 2"
    assert complaint(bush=leaf("max"))[1] == "'bush.mode' is 'max', but the program was exported for 'sum' or 'negate'"
    assert "do not say what 'bush." in failure(call, "structures", bare=True, **structure_arguments())[1]
    assert failure(call, "faulty", x=np.ones(2), i=0, a=np.eye(3))[1].endswith("for float64 of shape (2, 2)")


def test_the_gradient_of_a_tree(call):
    found = call("gradient", {"result": Bush(None, None, np.ones(0))}, bush=bush())["result"]
    inner = Bush(None, None, np.ones(0), [Bush(None, None, np.full(2, 2.0))])
    assert_same(found, Bush(None, None, -np.ones(3), [Bush(None, None, np.full(1, -2.0)), inner]))


@pytest.mark.parametrize("seed", [0, 12345, 2**40 + 3])
def test_generators(call, seed):
    rng = np.random.default_rng(7)
    rng.random(dtype=np.float32)
    found, again = (call("draws", {"rng": rng, "result": None}, rng=rng, seed=seed, n=5) for _ in range(2))
    assert_same(found["result"][:3], programs.draws(rng, seed, 5)[:3])
    assert found["result"][3] != again["result"][3]
    assert found["rng"].bit_generator.state == rng.bit_generator.state
    assert failure(call, "draws", rng=rng, seed=-1, n=1) == (RAISED, "ValueError: expected non-negative integer")
    assert "'rng' is missing" in failure(call, "draws", seed=1, n=1)[1]
    assert call("standard_library", {"result": None}, seed=seed)["result"] == programs.standard_library(seed)


def test_printing_is_pythons(call, capfd):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=20) * 10.0**power for power in (0, -5, 9)] + [np.arange(2000.0), np.zeros(0)]
    arrays += [np.array([1.5, np.nan, -np.inf, -0.0]), np.array([1e-100, 1.25, 3e10]), np.array([0.1, 100.0])]
    for n, x in enumerate(
        [0.0, -0.0, 1e16, 1e-5, 1234567.891, -2.5, 100.0, 0.1, 999.9, *(rng.normal(size=5) * 1e3).tolist()]
    ):
        given = {"x": x, "y": np.float32(x), "n": n * 1237 + 1, "arrays": arrays[n % 4 :], "numbers": [x] * n}
        programs.chatter(**given)
        expected = capfd.readouterr()
        call("chatter", **given)
        found = capfd.readouterr()
        assert found.out.splitlines() == expected.out.splitlines()
        assert found.err == expected.err


def test_errors_at_run_time(call, monkeypatch):
    def outcome(i, a=None):
        return failure(call, "faulty", x=np.ones(3), i=i, a=np.eye(2) if a is None else a)

    line = programs.faulty.__code__.co_firstlineno
    assert outcome(50) == (RAISED, f"TooLarge: 1.0 is too large (programs.py, line {line + 2}, in faulty)")
    assert outcome(51) == (RAISED, f"AssertionError (programs.py, line {line + 3}, in faulty)")
    assert outcome(0, np.zeros((2, 2)))[1].startswith("LinAlgError: Singular matrix")
    monkeypatch.setenv("LANTERN_STACK_LIMIT", str(1 << 20))
    assert outcome(52)[0] == OUT_OF_MEMORY
    assert call("faulty", x=np.ones(3), i=1, a=2 * np.eye(2))["result"] == 1.5


def test_an_array_that_is_passed_twice_as_in_the_example(call):
    x = np.ones((2, 2))
    found = call("accumulate", total=x, x=x)
    assert (found["result"], found["total"].tolist()) == (programs.accumulate(x, x), x.tolist())


def test_an_alternative_that_fits_only_after_a_conversion_is_loaded_once(call):
    found = call("add_pairs", link=Link((np.ones(2), np.float64(2))))
    assert found["link.pair.0"].tolist() == [3, 1]


def test_an_object_that_is_read_along_its_second_path(call):
    params = {"w": np.ones(3), "b": 0.0}
    assert call("second_path", holder={"unread": [params], "read": params})["result"].tolist() == [2, 2, 2]
    assert "the same object as" in failure(call, "second_path", holder={"unread": [params], "read": dict(params)})[1]


def test_threads_and_a_product_that_would_go_to_blas(call):
    x = np.random.default_rng(0).random((2, 1024, 512), np.float32)
    np.testing.assert_allclose(call("spread", x=x)["result"], np.sum(x.sum(1, dtype=float) ** 2), rtol=1e-3)


def test_training_has_the_losses_of_the_jit(call):
    step, (model, optimizer) = lantern.diff(programs.train), programs.training_state(1)
    state = copy.deepcopy({"model": model, "optimizer": optimizer})
    for x in np.random.default_rng(0).normal(size=(3, 5, 3)).astype(np.float32):
        loss, grads = step(model, optimizer, x)
        found = call("train", state | {"result": (loss, copy.deepcopy(model))}, **state, x=x)
        found_loss, found_grads = found.pop("result")
        np.testing.assert_allclose(found_loss, loss, rtol=1e-6)
        for ours, theirs in (found_grads, grads), (found["model"], model):
            for name, array in theirs.state_dict().items():
                np.testing.assert_allclose(ours.state_dict()[name], array, rtol=1e-5, atol=1e-7)
        state = found
    assert state["optimizer"].steps == 3
    assert state["model"].drop._stream.state.tolist() == model.drop._stream.state.tolist()


def test_a_function_passes_over_the_librarys_outputs_but_no_other_name(call):
    model, optimizer = programs.training_state(0)
    given = {"params": PARAMS, "x": np.ones((3, 2))}
    assert_same(call("predict", **given, model=model, optimizer=optimizer, result=1.0), call("predict", **given))
    for bare in False, True:
        complaint = "'y' is neither an argument nor an output; the program takes params, x"
        assert failure(call, "predict", bare=bare, **given, y=np.ones(3)) == (BAD_INPUT, complaint)


def test_a_module_that_replaces_its_array(call):
    found = call("count", model=nn.Sequential(programs.Counter()), x=np.ones(2))
    assert_same(found, {"model.0.seen": np.ones(2), "result.seen": np.ones(2)})


def test_modules_as_other_programs_write_them(call):
    model, optimizer = programs.training_state(0)
    x, weights = np.ones((2, 3), np.float32), model.state_dict()
    expected = call("train", model=model, optimizer=optimizer, x=x)
    assert_same(call("train", bare=True, model=model, optimizer=optimizer, x=x), expected)
    del weights["first.weight"]
    assert_same(call("train", model=weights, optimizer=optimizer, x=x), expected)
    weights["first.weight"] = weights["second.weight"] + 1
    assert (
        "the same object as 'model.first.weight'" in failure(call, "train", model=weights, optimizer=optimizer, x=x)[1]
    )
    assert "'model.first.weight' is missing" in failure(call, "train", model=nn.ReLU(), optimizer=optimizer, x=x)[1]
    plain = optim.SGD(model, lr=0.1, momentum=0.5)
    assert "'optimizer.schedule' is None" in failure(call, "train", model=model, optimizer=plain, x=x)[1]


def test_a_c_program_trains_and_then_predicts(built, tmp_path):
    source, folder = Path(__file__).with_name("trainer.c"), built.parent
    compiler = [*settings.compiler_command(), "-x", "c", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    linking = [f"-I{folder.parent / 'include'}", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}"]
    subprocess.run([*compiler, source, *linking, "-o", tmp_path / "trainer"], check=True)
    done = subprocess.run([tmp_path / "trainer"], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "0: w = 2.000 -3.000, b = 0.500",
        "0: 2 predictions, 14.500 -5.500",
        "4: the output 'result' needs 16 bytes",
        "4: there is no output 'loss'",
        "1: 'y' is missing, but the program was exported for float64 of shape (?,)",
        "1: 'y' is neither an argument nor an output; the program takes params, x",
        "1: 'x' has less data than its shape needs",
        "1: 'x' and 'params.w' are one object or share memory, but the program needs them apart; pass a copy",
    ]
