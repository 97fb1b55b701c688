"""The table of NumPy's surface, on the GPU: values against NumPy, and gradients against finite differences."""

import numpy as np
import pytest

import lantern
from tests.compiler.library.numpy_table import SIZES, table
from tests.compiler.library.test_numpy import (
    call_all,
    finite_differences,
    is_differentiated,
    natively,
    project_all,
    weights_for,
)
from tests.cuda.twins import assert_close, to_cpu, to_gpu
from tests.oracle import float_leaves

ROWS_IN_A_BATCH = 8
BATCHES_FOR_EACH_QUICK_ONE = 12


def batches(wanted):
    rows = [row for module, rows in table().items() if module != "fourier" for row in rows]
    rows = [row for row in rows if row.expects in ("gradient", "value") and wanted(row)]
    light, rows = [row for row in rows if row.is_light], [row for row in rows if not row.is_light]
    count = -(-len(rows) // ROWS_IN_A_BATCH)
    marks = [[pytest.mark.thorough] * bool(n % BATCHES_FOR_EACH_QUICK_ONE) for n in range(count)]
    cases = [pytest.param(rows[n::count], marks=marks[n]) for n in range(count)]
    for start in range(0, len(light), ROWS_IN_A_BATCH):
        cases.append(pytest.param(light[start : start + ROWS_IN_A_BATCH], marks=pytest.mark.thorough))
    return pytest.mark.parametrize("rows", cases)


def call_on_gpu(anchor, arguments, functions):
    """The first argument puts the program on the GPU even if the rows take no array."""
    return call_all(arguments, functions), anchor[0]


def project_on_gpu(arguments, anchor, functions, weights):
    total, results = project_all(arguments, functions, weights)
    return total + anchor[0], results


def assert_like_numpy(rows, sizes, results, changed):
    for row, result, arguments in zip(rows, results, changed, strict=True):
        expected, where = row.arguments(sizes), str(row.function.__code__)
        assert_close(result, natively(row.function, expected), where=where)
        assert_close(arguments, expected, where=where)


@batches(lambda row: not is_differentiated(row))
def test_values(rows):
    compiled, functions = lantern.diff(call_on_gpu), tuple(row.function for row in rows)
    for sizes in SIZES:
        arguments = to_gpu(tuple(row.arguments(sizes) for row in rows))
        assert_like_numpy(rows, sizes, compiled(to_gpu(np.zeros(1)), arguments, functions)[0], arguments)


def test_fourier_transforms_are_refused():
    with pytest.raises(lantern.CompileError, match="Fourier transforms are not supported on a GPU"):
        lantern.diff(lambda x: np.fft.rfft(x))(to_gpu(np.ones(4)))


@batches(is_differentiated)
def test_gradients(rows):
    compiled, functions = lantern.grad(project_on_gpu, has_aux=True), tuple(row.function for row in rows)
    for sizes in SIZES:
        arguments = to_gpu(tuple(row.arguments(sizes) for row in rows))
        weights = to_gpu(tuple(weights_for(row, sizes) for row in rows))
        gradients, results = compiled(arguments, to_gpu(np.zeros(1)), functions, weights)
        assert_like_numpy(rows, sizes, results, arguments)
        for row, gradient, result in zip(rows, to_cpu(gradients), to_cpu(results), strict=True):
            is_single = any(np.asarray(x).real.dtype == np.float32 for _, x in float_leaves((gradient, result)))
            step, tolerance = (1e-3, 1e-2) if is_single else (1e-6, 1e-5)
            for path, slope in float_leaves(gradient):
                want = finite_differences(row, sizes, path, step)
                np.testing.assert_allclose(slope, want, tolerance, tolerance, err_msg=str(row.function.__code__))
