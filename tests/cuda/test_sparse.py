"""Sparse matrices stay on the CPU."""

import numpy as np
import pytest
from scipy import sparse

import lantern
from tests.cuda.twins import to_gpu
from tests.stored.matrices import Graph, matrix

TABLE = matrix(0)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (matrix(0), "the csr_array cannot"),
        ({"x": np.ones(2), "model": Graph(np.ones(2), matrix(0))}, "the csr_array at 'model.links' cannot"),
        ([matrix(0, sparse.bsr_matrix)], "the bsr_matrix at '0' cannot"),
    ],
)
def test_they_are_not_moved(tree, message):
    with pytest.raises(TypeError, match=f"{message} be moved.*toarray"):
        lantern.to_device(tree, "cuda")
    assert lantern.to_device(tree, "cpu") is tree


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lantern.diff(lambda x: TABLE @ x)(x),
        lambda x: lantern.grad(lambda x: np.sum(TABLE @ x))(x),
        lambda x: lantern.diff(lambda x: sparse.diags_array(x) @ x)(x),
    ],
)
def test_a_call_on_the_gpu_refuses_them(call):
    with pytest.raises(lantern.CompileError, match="sparse matrices are not supported on a GPU"):
        call(to_gpu(np.ones(4)))


def test_one_cannot_be_an_argument_beside_an_array_on_the_gpu():
    with pytest.raises(lantern.CompileError, match="sparse matrices are not supported on a GPU"):
        lantern.diff(lambda a, x: a @ x)(TABLE, to_gpu(np.ones(4)))


def test_an_export_refuses_them(tmp_path):
    with pytest.raises(lantern.CompileError, match="sparse matrices are not supported on a GPU"):
        lantern.export(lambda a, x: a @ x, TABLE, np.ones(4), path=tmp_path, device="cuda", build=False)
