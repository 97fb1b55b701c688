"""The rest of the interface on sparse matrices, whose patterns are not among their leaves."""

import numpy as np
import pytest
from scipy import sparse

import lantern
from lantern import nn
from tests.stored.matrices import matrix

X = np.arange(1.0, 5)


def squares(a, x):
    return np.sum((a @ x) ** 2)


def test_a_pullback_remembers_the_pattern():
    a = matrix(0)
    _, pullback = lantern.vjp(squares, a, X)
    a.data[:], a.indices[:] = matrix(1).data, matrix(1).indices
    a.indptr = np.array([0, 0, 0, 4], np.int32)
    slopes, along_x = pullback(1.0)
    dense = matrix(0).toarray()
    np.testing.assert_allclose(slopes.toarray(), 2 * np.outer(dense @ X, X) * (dense != 0))
    np.testing.assert_allclose(along_x, 2 * dense.T @ dense @ X)


def test_a_cotangent_needs_the_results_pattern():
    _, pullback = lantern.vjp(lambda a: a * 2.0, matrix(0))
    np.testing.assert_array_equal(pullback(matrix(0))[0].toarray(), 2 * matrix(0).toarray())
    with pytest.raises(ValueError, match="pattern"):
        pullback(matrix(1))


def test_check_grads_follows_entries_that_cancel():
    lantern.check_grads(lambda a, b: (a - b, a @ X), (matrix(0), matrix(0)))


def test_check_grads_finds_a_wrong_derivative():
    with pytest.raises(AssertionError, match="finite differences"):
        lantern.check_grads(lambda a: a * lantern.stop_gradient(a.sum()), (matrix(0),))


@pytest.mark.parametrize("prepared", [lambda f: f, lantern.diff])
def test_a_callback_takes_a_matrix_and_gives_the_pattern_of_like(prepared):
    def call(f, a, b):
        return lantern.pure_callback(f, a, b)

    call, doubled = prepared(call), lambda b: b * 2
    np.testing.assert_array_equal(call(doubled, matrix(0), matrix(0)).toarray(), 2 * matrix(0).toarray())
    with pytest.raises(ValueError, match="one format, shape and pattern"):
        call(doubled, matrix(0), matrix(1))


def test_the_torch_bridge_takes_a_matrix_as_a_constant():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    lantern.torch_function(squares)(matrix(0), x).backward()
    np.testing.assert_allclose(x.grad, 2 * matrix(0).T @ (matrix(0) @ X))
    with pytest.raises(TypeError, match="cannot return a sparse matrix"):
        lantern.torch_function(lambda x: sparse.diags_array(x))(x)


def test_a_saved_spark_stage_keeps_the_pattern_and_needs_trust(tmp_path):
    pytest.importorskip("pyspark")
    from lantern.spark._saving import read_objects, write_objects
    from lantern.spark._screening import HoldsCode

    (model := nn.Linear(4, 3)).register_buffer("links", matrix(1))
    write_objects({"model": model}, tmp_path)
    found = read_objects(tmp_path, is_trusted=True)["model"].links
    np.testing.assert_array_equal(found.toarray(), matrix(1).toarray())
    with pytest.raises(HoldsCode, match="csr_array"):
        read_objects(tmp_path)
