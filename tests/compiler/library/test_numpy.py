"""Runs every row of `numpy_table` against NumPy and finite differences. `-k` selects by module or source text.

Starting the C++ compiler costs more than a row does, so rows are compiled in batches. If a batch fails as a whole, each
of its rows is compiled alone, to find the one to blame.
"""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import operator
import re
import runpy
import warnings

import numpy as np
import pytest

import lantern
from lantern.compiler.library.numpy import complex_functions
from tests.compiler.library import numpy_names
from tests.compiler.library.numpy_gaps import REFUSED, USABLE
from tests.compiler.library.numpy_table import SIZES, table
from tests.oracle import assert_same, central_differences, children, float_leaves, is_float, nudged

ROWS_IN_A_BATCH = 8  # each decision that staging revises starts the whole batch again, so large ones cost more

pytestmark = pytest.mark.optimised


def natively(function, arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def parts_of(result):
    return result if isinstance(result, (tuple, list)) else (result,)


def weights_for(row, sizes):
    """A random direction in the space of the row's results, so that one gradient tests the whole Jacobian."""
    r, result = np.random.default_rng(0), natively(row.function, row.arguments(sizes))

    def weight_of(part):
        real = r.uniform(0.5, 1.5, np.shape(part))
        return real + 1j * r.uniform(0.5, 1.5, np.shape(part)) if np.iscomplexobj(part) else real

    return tuple(weight_of(part) if is_float(part) else None for part in parts_of(result))


def project(result, weights):
    total = 0.0
    for position, weight in enumerate(weights):
        if weight is not None:
            total += np.sum(parts_of(result)[position] * weight).real
    return total


def call_all(arguments, functions):
    results = ()
    for function, given in zip(functions, arguments, strict=True):
        results += (function(*given),)
    return results


def project_all(arguments, functions, weights):
    results, total = call_all(arguments, functions), 0.0
    for result, weight in zip(results, weights, strict=True):
        total += project(result, weight)
    return total, results


def call_one(chosen, arguments, functions):
    for position, function in enumerate(functions):
        if position == chosen:
            function(*arguments[position])


def values(rows):
    """For each of the sizes and each row: the result, and the arguments afterwards."""
    compiled, functions = lantern.diff(call_all), tuple(row.function for row in rows)
    for sizes in rows[0].sizes:
        arguments = tuple(row.arguments(sizes) for row in rows)
        yield list(zip(compiled(arguments, functions), arguments, strict=True))


def gradients(rows):
    """For each of the sizes and each row: the result, the arguments afterwards, and the gradient."""
    compiled, functions = lantern.grad(project_all, has_aux=True), tuple(row.function for row in rows)
    for sizes in rows[0].sizes:
        arguments = tuple(row.arguments(sizes) for row in rows)
        slopes, results = compiled(arguments, functions, tuple(weights_for(row, sizes) for row in rows))
        yield list(zip(results, arguments, slopes, strict=True))


def exceptions(rows):
    compiled, functions = lantern.diff(call_one), tuple(row.function for row in rows)
    for sizes in rows[0].sizes:
        arguments = tuple(row.arguments(sizes) for row in rows)
        compiled(len(rows), arguments, functions)  # runs no row, so the compiler's own failures come out here
        yield [type_raised(compiled, (position, arguments, functions)) for position in range(len(rows))]


def type_raised(function, arguments):
    try:
        natively(function, arguments)
    except Exception as error:
        return type(error)
    return None


@functools.lru_cache(maxsize=2)
def run_together(run, batch):
    """For each row, its outcomes or an exception. A failure that no row has alone belongs to them all."""
    try:
        return list(zip(*run(batch), strict=True))
    except Exception as error:
        alone = [run_together(run, (row,))[0] for row in batch if len(batch) > 1]
        return alone if any(isinstance(each, Exception) for each in alone) else [error] * len(batch)


@pytest.mark.parametrize(("fails_on", "blamed"), [({"b"}, [False, True]), ({"a", "b"}, [True, True])])
def test_a_batch_that_crashes_is_blamed_on_a_row(fails_on, blamed):
    def run(rows):
        if fails_on <= set(rows):
            raise KeyError
        yield rows

    assert [isinstance(each, KeyError) for each in run_together(run, ("a", "b"))] == blamed


def outcomes(run, row, batch):
    """Pairs of the sizes and what `run` gives for the row."""
    found = run_together(run, batch)[batch.index(row)]
    if isinstance(found, Exception):
        raise found
    return zip(row.sizes, found, strict=True)


def in_batches(label, rows, *marks):
    for position, row in enumerate(rows):
        batch = tuple(rows[position - position % ROWS_IN_A_BATCH :][:ROWS_IN_A_BATCH])
        yield pytest.param(row, batch, id=f"{label}: {numpy_names.source_of(row.function)}", marks=marks)


def for_rows(wanted, if_light=lambda row: True):
    cases = []
    for module, rows in table().items():
        rows = [row for row in rows if wanted(row)]
        if any(row.is_light for row in rows):
            light = [dataclasses.replace(row, sizes=SIZES[:1]) for row in rows if if_light(row)]
            cases += in_batches(f"{module}, light", light, pytest.mark.optimised("-O0"))
            cases += in_batches(module, rows, pytest.mark.thorough)
        else:
            cases += in_batches(module, rows)
    return pytest.mark.parametrize(("row", "batch"), cases)


def is_differentiated(row):
    if row.expects != "gradient" or not float_leaves(row.arguments(SIZES[0])):
        return False
    return any(weight is not None for weight in weights_for(row, SIZES[0]))


def arrays_in(x):
    if isinstance(x, np.ndarray):
        return [x]
    return [array for part in (children(x) or {}).values() for array in arrays_in(part)]


def aliasing(result, arguments):
    """For each array in the result: whether it can be written, and which arguments it shares memory with."""
    inputs = arrays_in(arguments)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return [(x.flags.writeable, [np.shares_memory(x, y) for y in inputs]) for x in arrays_in(result)]


def assert_like_numpy(row, sizes, result, changed):
    expected = row.arguments(sizes)
    want = natively(row.function, expected)
    assert_same(result, want)
    assert_same(changed, expected, "the arguments")
    assert aliasing(result, changed) == aliasing(want, expected)


def finite_differences(row, sizes, path, step):
    weights = weights_for(row, sizes)

    def value_at(index, change):
        return project(natively(row.function, nudged(row.arguments(sizes), path, index, change)), weights)

    return central_differences(value_at, dict(float_leaves(row.arguments(sizes)))[path], step)


@for_rows(lambda row: row.expects in ("gradient", "value"), if_light=lambda row: not is_differentiated(row))
def test_value(row, batch):
    for sizes, (result, changed) in outcomes(values, row, batch):
        assert_like_numpy(row, sizes, result, changed)


@for_rows(is_differentiated)
def test_gradient(row, batch):
    for sizes, (result, changed, gradient) in outcomes(gradients, row, batch):
        assert_like_numpy(row, sizes, result, changed)
        is_single = any(np.asarray(x).real.dtype == np.float32 for _, x in float_leaves((changed, result)))
        step, tolerance = (1e-3, 1e-2) if is_single else (1e-6, 1e-5)
        slopes = dict(float_leaves(gradient))
        for path, leaf in float_leaves(row.arguments(sizes)):
            assert (np.shape(slopes[path]), np.asarray(slopes[path]).dtype) == (np.shape(leaf), np.asarray(leaf).dtype)
            want = finite_differences(row, sizes, path, step)
            np.testing.assert_allclose(slopes[path], want, tolerance, tolerance, False, f"argument {path} at {sizes}")


@for_rows(lambda row: row.expects == "exception")
def test_exception(row, batch):
    for sizes, raised in outcomes(exceptions, row, batch):
        assert raised is not None and raised is type_raised(row.function, row.arguments(sizes))


@for_rows(lambda row: row.expects == "refusal")
def test_refusal(row, batch):
    with pytest.raises(lantern.CompileError):
        lantern.diff(row.function)(*row.arguments(SIZES[0]))


def total_of(arguments, functions):
    return sum(np.sum(result) for result in call_all(arguments, functions))


def test_derivatives_at_ties_kinks_and_jumps_are_as_documented(tmp_path):
    rows = re.findall(r"^\|.*\| `(.*)` \| `\[(.*)\]` \| `\[(.*)\]` \|$", numpy_names.MANUAL.read_text(), re.M)
    expressions, points, expected = zip(*rows, strict=True)
    source = tmp_path / "kinks.py"
    source.write_text("FUNCTIONS = (\n" + "".join(f"    lambda x: {each},\n" for each in expressions) + ")\n")
    functions = runpy.run_path(str(source), {"np": np})["FUNCTIONS"]
    found = lantern.grad(total_of)(tuple((np.array(x.split(","), float),) for x in points), functions)
    for expression, (got,), want in zip(expressions, found, expected, strict=True):
        np.testing.assert_allclose(got, np.array(want.split(","), float), err_msg=expression)


def test_every_known_name_has_a_row():
    covered = numpy_names.covered()
    known = numpy_names.registered()
    assert sum(name[0] != "_" for name in [*covered["np"], *covered["ndarray"]]) >= 200
    assert [
        f"{prefix}.{name}" for prefix, names in known.items() for name in names if name not in covered[prefix]
    ] == []


@pytest.mark.parametrize("prefix", numpy_names.SURVEYED)
def test_every_public_name_is_known_or_has_one_reason(prefix):
    gaps = [name for group in (USABLE | REFUSED).values() for name in group.get(prefix, "").split()]
    known = numpy_names.registered()[prefix]
    assert sorted(gaps) == sorted(set(numpy_names.public_names(prefix)) - set(known)), "update numpy_gaps.py"


def test_every_function_that_admits_complex_numbers_is_tried_on_them():
    rows = [row for row in table()["complexes"] if row.expects in ("gradient", "value")]
    used = {use for row in rows for use in numpy_names.uses(row.function)}
    assert [name for name in complex_functions.FUNCTIONS if id(operator.attrgetter(name)(np)) not in used] == []
    assert set(complex_functions.METHODS.split()) <= used


def test_parameters_have_numpys_names_and_places():
    """Otherwise an argument that Lantern does not know could be taken for another, instead of being refused."""

    def positional(function):
        return [each for each in inspect.signature(function).parameters.values() if each.kind < each.VAR_POSITIONAL]

    mismatches = []
    for name, theirs, ours in numpy_names.implementations():
        with contextlib.suppress(ValueError):  # older NumPy has no signatures for what is written in C
            mismatches += [
                f"{name}: {own.name} for {wanted.name}"
                for own, wanted in zip(positional(ours), positional(theirs), strict=False)
                if own.name != wanted.name and wanted.kind != wanted.POSITIONAL_ONLY and wanted.name != "self"
            ]
    assert mismatches == []


def test_the_manual_is_current():
    assert numpy_names.MANUAL.read_text() == numpy_names.current_manual(), (
        "run `python -m tests.compiler.library.numpy_names`"
    )


def test_overlapping_vectors_are_refused_just_where_numpy_rereads():
    def assign(x, to, step, start, stride):
        x[to::step][:4] = x[start::stride][:4]

    compiled, refused = lantern.diff(assign), 0
    steps, starts = [-3, -2, -1, 1, 2, 3], range(10, 20)
    for to, step, start, stride in itertools.product(starts, steps, starts, steps):
        got, want, read_first = (np.arange(30.0) for _ in range(3))
        assign(want, to, step, start, stride)
        read_first[to::step][:4] = read_first[start::stride][:4].copy()
        if np.array_equal(want, read_first):
            compiled(got, to, step, start, stride)
            np.testing.assert_array_equal(got, want)
        else:
            refused += 1
            with pytest.raises(lantern.CompileError, match="these vectors overlap"):
                compiled(got, to, step, start, stride)
    assert refused > 100
