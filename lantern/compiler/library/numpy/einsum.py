"""`einsum`, as a sequence of diagonals, sums and matrix products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import ONE, ZERO, Value, literal
from lantern.compiler.ir.types import BOOL, INT, Tensor
from lantern.compiler.library.numpy.operands import as_array, broadcast_shape, result, result_dtype, stretch, view_of
from lantern.compiler.library.numpy.products import matrix_product
from lantern.compiler.library.numpy.reductions import stored
from lantern.compiler.library.numpy.rows import resized
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.products import stays_in_range
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.sizes import declare_size, shape_of
from lantern.compiler.ops.views import Walk, Window, product, spread
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import natively, require_that
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, python_type

Label = str | int  # a letter, or for an axis under `...` its negative position there
Sizes = dict[Label, Value]

_GUESSED_SIZE = 64  # for ordering the products, where a size is only known at run time


class _Term(NamedTuple):
    value: Value
    labels: list[Label]  # all different

    def over(self, labels: Sequence[Label], sizes: Sizes) -> Value:
        """With its axes in that order, and repeated along those that it lacks."""
        if not labels:
            return self.value
        return spread(self.value, [sizes[label] for label in labels], [labels.index(own) for own in self.labels])

    def keeping(self, needed: Collection[Label]) -> _Term:
        summed = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Term(total(self.value, summed), [label for label in self.labels if label in needed])


def _labels(subscripts: str, unnamed: int) -> list[Label]:
    before, dots, after = subscripts.partition("...")
    return [*before, *(range(-unnamed, 0) if dots else ()), *after]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand and of the result. NumPy has checked the syntax."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    parts = left.split(",")
    unnamed = [rank - len(part.replace("...", "")) for part, rank in zip(parts, ranks, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return list(map(_labels, parts, unnamed)), _labels(right, max(unnamed))


def _diagonal(x: Value, labels: list[Label]) -> _Term:
    sizes: Sizes = {}
    for label, size in zip(labels, shape_of(x), strict=True):
        complaint = "dimensions in operand for collapsing index {!r} don't match"
        require_that(ew.equal(sizes.setdefault(label, size), size), ValueError, complaint, label)
    walks = [Walk(list(sizes).index(label), along, ONE) for along, label in enumerate(labels)]
    return _Term(Window([ZERO] * x.rank, list(sizes.values()), walks).of(x), list(sizes))


def _common_sizes(terms: Sequence[_Term]) -> Sizes:
    found: dict[Label, list[list[Value]]] = {}
    for term in terms:
        for label, size in zip(term.labels, shape_of(term.value), strict=True):
            found.setdefault(label, []).append([size])
    return {label: broadcast_shape(shapes)[0] for label, shapes in found.items()}


def _contract(a: _Term, b: _Term, needed: Collection[Label], sizes: Sizes) -> _Term:
    a, b = a.keeping({*needed, *b.labels}), b.keeping({*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns
    if not inner or not (rows or columns):
        every = labels + inner
        return _Term(ew.multiply(a.over(every, sizes), b.over(every, sizes)), every).keeping(labels)

    def matrices(term: _Term, down: list[Label], across: list[Label]) -> Value:
        groups = [*([label] for label in batch), down, across]
        shape = [product([sizes[label] for label in group]) for group in groups]
        moved = term.over(batch + down + across, sizes)
        if all(len(group) <= 1 for group in groups):
            return spread(moved, shape, [axis for axis, group in enumerate(groups) if group])
        return resized(moved, shape)

    found = matrix_product(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(resized(found, [sizes[label] for label in labels]), labels)


def _cheapest_pairs(terms: Sequence[_Term], output: list[Label], sizes: Sizes) -> list[tuple[int, int]]:
    """Greedy: the pair with the least work goes first. Its product then stands at the front."""
    groups, pairs = [set(term.labels) for term in terms], []

    def work(pair: tuple[int, int]) -> int:
        return math.prod(literal(sizes[label]) or _GUESSED_SIZE for label in groups[pair[0]] | groups[pair[1]])

    while len(groups) > 1:
        pairs.append(pair := min(itertools.combinations(range(len(groups)), 2), key=work))
        rest = [group for n, group in enumerate(groups) if n not in pair]
        groups = [(groups[pair[0]] | groups[pair[1]]) & set(output).union(*rest), *rest]
    return pairs


def _contract_in_order(terms: list[_Term], pairs: list[tuple[int, int]], output: list[Label], sizes: Sizes) -> Value:
    for first, second in pairs:
        rest = [term for n, term in enumerate(terms) if n not in (first, second)]
        needed = {*output, *(label for term in rest for label in term.labels)}
        terms = [_contract(terms[first], terms[second], needed, sizes), *rest]
    return terms[0].keeping(output).over(output, sizes)


def _contract_all(terms: list[_Term], output: list[Label], sizes: Sizes) -> Value:
    """NumPy multiplies from left to right, and so does this wherever another order could overflow or underflow."""
    cheapest, as_written = _cheapest_pairs(terms, output, sizes), [(0, 1)] * (len(terms) - 1)
    if cheapest == as_written or terms[0].value.dtype.kind != "f":
        return _contract_in_order(terms, cheapest, output, sizes)
    is_safe, arms = stays_in_range([term.value for term in terms]), []
    for pairs in cheapest, as_written:
        with region() as arm:
            arm.block.outputs = [_contract_in_order(terms, pairs, output, sizes)]
        arms.append(arm.block)
    found_type = Tensor(terms[0].value.dtype, tuple(literal(sizes[label]) for label in output))
    (found,) = if_(is_safe, arms[0], arms[1], [found_type])
    for axis, label in enumerate(output):
        declare_size(found, axis, sizes[label])
    return found


def _is_one_product(inputs: list[list[Label]], output: list[Label]) -> bool:
    """Then no operand is summed, or multiplied by another, in a dtype that is narrower than the result's."""
    return len(inputs) == 2 and set(inputs[0]) ^ set(inputs[1]) <= set(output)


@declare(np.einsum)
def _einsum(subscripts: Any, /, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    if out is not None:
        return stored(_einsum(subscripts, *operands, optimize=optimize), out)
    if python_type(subscripts) is not str:
        refuse("`np.einsum` with lists of axes is not supported", "give the subscripts as a string")
    arrays = list(map(as_array, operands))
    samples = [np.ones((1,) * x.value.rank, x.value.dtype) for x in arrays]
    natively(np.einsum, static(subscripts, "subscripts"), *samples, optimize=static(optimize, "`optimize`"))
    inputs, output = _parse(subscripts, [x.value.rank for x in arrays])
    # The order is always chosen here. In these cases NumPy's choice would show in the type or rounding of the result.
    if optimize is not False and (
        not output or (len({x.dtype for x in samples}) > 1 and not _is_one_product(inputs, output))
    ):
        refuse("`optimize` with a scalar result or with mixed dtypes is not supported", "leave it out")
    terms = [_diagonal(x.value, labels) for x, labels in zip(arrays, inputs, strict=True)]
    sizes = _common_sizes(terms)
    if len(terms) == 1 and output and len(output) == len(sizes):
        return view_of(arrays[0], terms[0].over(output, sizes))
    dtype = result_dtype(*arrays)
    working = INT if dtype == BOOL else dtype
    terms = [
        _Term(stretch(ew.cast(read(x), dtype=working), [sizes[label] for label in labels]), labels)
        for x, labels in terms
    ]
    found = ew.cast(_contract_all(terms, output, sizes), dtype=dtype)
    return NDArray(new(found), has_numpy_layout=found.rank < 2) if output else result(found)
