"""Exported programs that take, hold and give sparse matrices."""

import subprocess

import numpy as np
import pytest
import safetensors.numpy
from scipy import sparse
from scipy.sparse.linalg import cg, splu, spsolve

import lantern
from lantern import optim, patterns
from tests.stored.matrices import CLASSES, Graph, matrix

TABLE = matrix(0, sparse.csc_matrix)


def random(shape, density, cls=sparse.csr_array):
    return cls(sparse.random_array(shape, density=density, rng=0))


def runner(f, *examples, folder, **options):
    program = lantern.export(f, *examples, path=folder / "project", name="f", **options)

    def run(inputs, like=None, write=lantern.save):
        write(folder / "in", inputs)
        done = subprocess.run([program, folder / "in", folder / "out"], capture_output=True, text=True)
        assert done.returncode in (0, 1)
        return done.stderr if done.returncode else lantern.load(folder / "out", like=like)

    return run


def assert_close(found, wanted):
    if sparse.issparse(wanted):
        assert type(found) is type(wanted) and patterns.are_alike(found, wanted)
        found, wanted = found.data, wanted.data
    np.testing.assert_allclose(found, wanted, 1e-12)


def results(x, w):
    slopes = lantern.grad(lambda x: np.sum((x @ w) ** 2))(x)
    return x.T @ (x @ w), slopes, (x * w[0]).tocoo(), TABLE @ (w[0] * np.ones(4)), TABLE


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return runner(results, matrix(0), np.ones(4), folder=tmp_path_factory.mktemp("sparse"))


@pytest.mark.parametrize(("shape", "density"), [((3, 4), 0.9), ((50, 7), 0.2), ((1, 1), 1), ((6, 6), 0), ((0, 2), 0)])
def test_any_shape_and_any_number_of_entries(run, shape, density):
    x, w = random(shape, density), np.arange(1.0, 1 + shape[1])
    found = run({"x": x, "w": w})
    for position, wanted in enumerate(lantern.diff(results)(x, w)):
        assert_close(found[f"result.{position}"], wanted)
    np.testing.assert_allclose(found["result.0"], x.T @ (x @ w), 1e-12)


def test_bare_tensors(run):
    x, w = random((5, 2), 0.5), np.ones(2)
    tensors = {"x._shape.0": np.array(5), "x._shape.1": np.array(2), "w": w}
    tensors |= {f"x.{name}": getattr(x, name) for name in ("data", "indices", "indptr")}
    found = run(tensors, write=lambda path, tensors: safetensors.numpy.save_file(tensors, path))
    assert_close(found["result.0"], x.T @ (x @ w))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": np.array([0, 2, 1, 2**30], np.int32)}, "malformed"),
        ({"indices": np.array([0, 2, -1, 3], np.int32)}, "malformed"),
        ({"indices": np.array([0, 2], np.int32)}, "malformed"),
        ({"indptr": np.array([0, 2**30, 2, 4], np.int32)}, "malformed"),
        ({"indptr": np.array([0, 2, 2, 99], np.int32)}, "malformed"),
        ({"_shape": (2**20, 4)}, "malformed"),
        ({"_shape": (-1, 4)}, "malformed"),
        ({"_shape": (3,)}, "'x._shape' is"),
        ({"indices": np.array([0, 2, 1, 3])}, "'x.indices' is int64"),
        ({"__class__": sparse.csc_array}, "was exported for a csr_array"),
    ],
)
def test_a_matrix_that_does_not_fit_is_an_error(run, changes, message):
    x = matrix(0)
    for name, value in changes.items():
        setattr(x, name, value)
    assert message in run({"x": x, "w": np.ones(4)})


def train(model, optimizer, x):
    loss, grads = lantern.value_and_grad(lambda model: np.sum(model(x) ** 2))(model)
    optimizer.update(model, grads)
    return loss, grads


def test_a_modules_patterns_come_from_the_file(tmp_path):
    def start(shift, density):
        model = Graph(matrix(shift), random((3, 4), density, sparse.coo_array))
        return {"model": model, "optimizer": optim.SGD(model, lr=0.01), "x": np.arange(4.0)}

    run, given = runner(train, *start(0, 0.2).values(), folder=tmp_path), start(1, 0.7)
    like = start(0, 0.2) | {"result": (0.0, Graph(matrix(0), None))}
    found = run(given, {name: like[name] for name in ("model", "optimizer", "result")})
    loss, grads = lantern.diff(train)(*given.values())
    assert_close(found["result"][0], loss)
    assert_close(found["result"][1].weight, grads.weight)
    assert_close(found["model"].weight, given["model"].weight)
    assert_close(found["model"].links, given["model"].links)


@pytest.mark.parametrize(("static_shapes", "columns"), [(False, "int64"), (True, "4")])
def test_static_shapes_fix_the_shape_and_not_the_entries(tmp_path, static_shapes, columns):
    lantern.export(lambda x: x.sum(axis=0), matrix(0), path=tmp_path, build=False, static_shapes=static_shapes)
    usage = (tmp_path / "README.md").read_text()
    assert f"x._shape.1: {columns}\n" in usage and "x.data: float64[?]" in usage


@pytest.mark.parametrize("solve", [lambda a, b: spsolve(a, b), lambda a, b: splu(a).solve(b)])
def test_scipys_factorisation_is_refused(tmp_path, solve):
    with pytest.raises(lantern.CompileError, match=r"SciPy.*an exported program has no Python"):
        lantern.export(solve, sparse.csc_array(np.eye(2)), np.ones(2), path=tmp_path, build=False)


def test_the_kernels_come_only_when_used(tmp_path):
    lantern.export(lambda x: x @ np.ones(4), matrix(0), path=tmp_path, build=False)
    assert list(tmp_path.rglob("sparse_products.cpp"))
    lantern.export(lambda x: x @ np.ones(4), np.ones((3, 4)), path=tmp_path, build=False)
    assert not list(tmp_path.rglob("sparse_*"))


@pytest.mark.thorough
def test_the_kernels_build_from_the_sources(tmp_path):
    folder = lantern.export(results, matrix(0), np.ones(4), path=tmp_path / "out", name="f", build=False)
    for command in ["-B", tmp_path / "work", "-DLANTERN_FLAGS=-O0"], ["--build", tmp_path / "work"]:
        subprocess.run(["cmake", *command], cwd=folder, check=True)
    lantern.save(tmp_path / "in", {"x": (x := matrix(1)), "w": np.ones(4)})
    subprocess.run([tmp_path / "work" / "f", tmp_path / "in", tmp_path / "found"], check=True)
    assert_close(lantern.load(tmp_path / "found")["result.0"], x.T @ (x @ np.ones(4)))


def each_product(matrices, w):
    return [x @ w for x in matrices], [x * 2.0 for x in matrices]


@pytest.mark.thorough
def test_every_class(tmp_path):
    run = runner(each_product, [matrix(0, cls) for cls in CLASSES], np.ones(4), folder=tmp_path)
    given, w = [random((9, 5), 0.4, cls) for cls in CLASSES], np.arange(5.0)
    found = run({"matrices": given, "w": w})
    for position, x in enumerate(given):
        assert_close(found[f"result.0.{position}"], x @ w)
        assert_close(found[f"result.1.{position}"], x * 2.0)


def tidy(x):
    x.sum_duplicates()
    x.data *= 2


@pytest.mark.thorough
def test_a_changed_argument_is_an_output(tmp_path):
    x = sparse.csr_array((np.ones(3), np.array([1, 0, 1], np.int32), np.array([0, 3], np.int32)), (1, 2))
    assert_close(runner(tidy, matrix(0), folder=tmp_path)({"x": x})["x"], sparse.csr_array([[2.0, 4.0]]))


@pytest.mark.thorough
def test_conjugate_gradients_need_no_python(tmp_path):
    slopes = lantern.grad(lambda a, b: np.sum(cg(a, b, rtol=1e-12)[0]))
    a, b = sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(8, 8)).tocsr(), np.arange(8.0)
    run = runner(slopes, sparse.csr_array(np.eye(2)), np.ones(2), folder=tmp_path)
    np.testing.assert_allclose(run({"a": a, "b": b})["result"].data, slopes(a, b).data, 1e-9)


RATINGS = matrix(0)


def factorisation_loss(u, v):
    return ((RATINGS != 0).multiply(u @ v.T) - RATINGS).power(2).sum()


@pytest.mark.thorough
def test_a_sampled_product_with_a_global(tmp_path):
    slopes, u, v = lantern.grad(factorisation_loss), np.arange(9.0).reshape(3, 3), np.ones((4, 3))
    run = runner(slopes, np.ones((3, 2)), np.ones((4, 2)), folder=tmp_path)
    dense = RATINGS.toarray()
    assert_close(run({"u": u, "v": v})["result"], 2 * ((dense != 0) * (u @ v.T) - dense) @ v)


def test_a_global_is_read_after_an_operation_that_tidies_it(tmp_path):
    def f(x):
        return x * (TABLE.power(2).sum() + TABLE.data[0])

    assert_close(runner(f, 1.0, folder=tmp_path)({"x": 2.0})["result"], f(2.0))
