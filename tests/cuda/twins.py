"""Holds what a function does on the GPU to what it does on the CPU.

The GPU is the shim, unless LANTERN_TEST_GPU=1 asks for a real one.
"""

import contextlib
import copy
import os

import numpy as np
import pytest

import lantern
from lantern import arrays
from lantern.api.compiled import Compiled
from lantern.compiler.codegen.cuda import nvidia
from lantern.model import Sealed
from lantern.trees import parts_of
from tests.cuda.shim import machine

IS_REAL = os.environ.get("LANTERN_TEST_GPU") == "1"
TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-10}

only_on_the_shim = pytest.mark.skipif(IS_REAL, reason="it looks into the shim")
only_on_a_gpu = pytest.mark.skipif(not IS_REAL, reason="it needs a GPU, and LANTERN_TEST_GPU=1")


def gpu():
    """A context. conftest.py puts every test of this folder in it."""
    return contextlib.nullcontext() if IS_REAL else machine.in_place_of_a_gpu()


@contextlib.contextmanager
def exact_allocations():
    """Inside a pool, neither the shim nor compute-sanitizer could tell where an array ends, or that it is new."""
    nvidia.module().allocate_exactly(True)
    try:
        yield
    finally:
        nvidia.module().allocate_exactly(False)


def to_gpu(tree):
    return lantern.to_device(tree, "cuda")


def to_cpu(tree):
    return lantern.to_device(tree, "cpu")


def assert_close(got, want, rtol=None, atol=None, where="the result"):
    """`got` is `want` with CuPy's arrays for NumPy's. `atol` is `rtol` unless given, and that goes by the dtype."""
    waiting, seen = [(got, want, where)], set()
    while waiting:
        got, want, where = waiting.pop()
        if isinstance(want, np.ndarray):
            assert arrays.is_on_gpu(got), f"{where} is a {type(got)}, not an array on the GPU"
            got = arrays.on_cpu(got)
        assert type(got) is type(want), f"{where} is {got!r}, not {want!r}"
        if isinstance(want, np.ndarray | np.generic | float | complex):
            if (usual := TOLERANCES.get(np.asarray(want).real.dtype)) is None:
                np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
            else:
                relative = usual if rtol is None else rtol
                absolute = relative if atol is None else atol
                np.testing.assert_allclose(got, want, relative, absolute, err_msg=where, strict=True)
        elif isinstance(want, np.random.Generator):
            assert got.bit_generator.state == want.bit_generator.state, where
        elif isinstance(want, np.random.RandomState):
            waiting.append((np.hstack(got.get_state()[1:]).tolist(), np.hstack(want.get_state()[1:]).tolist(), where))
        elif isinstance(want, Sealed):
            waiting.append((vars(got), vars(want), where))
        elif (parts := parts_of(want)) is None:
            assert callable(want) or got == want, f"{where} is {got!r}, not {want!r}"
        elif id(want) not in seen:
            seen.add(id(want))
            assert list(parts_of(got)) == list(parts), where
            waiting += [(parts_of(got)[key], part, f"{where}[{key!r}]") for key, part in parts.items()]


def assert_twins(f, *args, rtol=None, atol=None, oracle=None):
    """The same result or exception, and the same changes to a copy of the arguments. Returns the GPU's result.

    `f` is compiled unless it already is. `oracle=f` has NumPy stand for the CPU, which spares a compile.
    """
    compiled = f if isinstance(f, Compiled | lantern.nn.Module) else lantern.diff(f)
    expected, changed = copy.deepcopy(args), to_gpu(copy.deepcopy(args))
    with np.errstate(all="ignore"):
        want = _outcome(oracle or compiled, expected)
    with exact_allocations():
        got = _outcome(compiled, changed)
    if isinstance(got, Exception) and type(got) is not type(want):
        raise got
    if isinstance(want, Exception):
        assert type(got) is type(want), f"the CPU raises {want!r}, and the GPU returns {got!r}"
        assert oracle or str(got) == str(want)
    else:
        assert_close(got, want, rtol, atol)
        assert_close(changed, expected, rtol, atol, "the arguments")
    return got


def _outcome(function, args):
    try:
        return function(*args)
    except (lantern.CompileError, OSError):
        raise
    except Exception as error:
        return error
