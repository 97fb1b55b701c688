"""The dependence analysis, against a record of the elements that each iteration really touches."""

import itertools
import operator
import random
from collections import defaultdict

import numpy as np
import pytest

import lantern
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, region
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Program, Value, constant, literal, walk
from lantern.compiler.ir.types import FLOAT, INT, Array, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define, loop, repeat
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.views import Walk, Window, part_at, reshape, transpose, view, window_of
from tests.oracle import check_gradients

SIDE, ITERATIONS = 12, 5
ARITHMETIC = {
    ew.add: operator.add,
    ew.subtract: operator.sub,
    ew.multiply: operator.mul,
    ew.negative: operator.neg,
    ew.remainder: operator.mod,
    ew.minimum: min,
}


def program_of(emit):
    """`emit(matrix, n)` gives its operations. The analysis knows nothing of `n`."""
    matrix, n = Value(Array.dense(FLOAT, (SIDE, SIDE))), Value(Tensor(INT))
    with Builder(Block([matrix, n])) as builder:
        emit(matrix, n)
    return Program("test", builder.block)


def loops_of(program):
    return [Loop(op) for op in program.body.ops if op.primitive is loop]


def random_index(r, indices, n):
    index = constant(r.randrange(5))
    for each in indices:
        index = ew.add(index, ew.multiply(each, r.choice([0, 0, 1, 1, 1, -1, 2, 3])))
    others = [lambda: ew.add(index, n), lambda: ew.remainder(index, 3), lambda: ew.minimum(index, 4)]
    return r.choice(others)() if r.random() < 0.2 else index


def random_view(r, array, indices, n):
    """Also says whether it may repeat elements. A window is cut off at the end of its base when it runs."""
    kind, size = r.randrange(8), constant(SIDE)
    if kind == 0:
        return transpose(array, range(array.rank)[::-1]), False
    if kind == 1 and array.rank == 2:
        return part_at(array, [random_index(r, indices, n)]), False
    if kind == 2 and array.layout.contiguous:
        return reshape(array, constant(np.prod(array.shape))), False
    if kind in (3, 4):
        starts = [random_index(r, indices, n) for _ in range(array.rank)]
        steps = [r.choice([ONE, ONE, constant(2), constant(-1), n]) for _ in starts]
        walks = [Walk(axis, axis, step) for axis, step in enumerate(steps)]
        return Window(starts, [constant(4)] * array.rank, walks).of(array), n in steps
    if kind == 5:  # a broadcast, a diagonal or sliding windows
        walks = [Walk(r.randrange(2), r.randrange(array.rank), ONE) for _ in range(r.choice([1, 2]))]
        return Window([ZERO] * array.rank, [size, size], walks).of(array), True
    return array, False


def random_accesses(r, arrays, indices, n):
    array, repeats = r.choice(arrays)
    if r.random() < 0.1:
        array, repeats = alloc(constant(SIDE), dtype=FLOAT, zeroed=True), False
    while r.random() < 0.3:
        array, also_repeats = random_view(r, array, indices, n)
        repeats |= also_repeats
    index = [random_index(r, indices, n) for _ in range(array.rank)] if r.random() < 0.9 else []
    value = read(array, *index)
    if r.random() < 0.7:
        write(array, value, *index, add=repeats or r.random() < 0.3)  # only an adjoint writes to repeated elements
    if len(indices) < 2 and r.random() < 0.3:
        repeat(constant(r.choice([2, 3])), lambda k: random_accesses(r, arrays, [*indices, k], n))
    if r.random() < 0.4:
        random_accesses(r, arrays, indices, n)


def random_program(r):
    def emit(matrix, n):
        arrays = [(matrix, False), random_view(r, matrix, [], n)]
        for _ in range(2):
            repeat(constant(ITERATIONS), lambda i: random_accesses(r, arrays, [i], n))

    return program_of(emit)


def elements_at(array, index):
    """An array holds the numbers of its elements. -1 is out of bounds, where a check would have stopped the program."""
    is_inside = np.all([(i >= 0) & (i < size) for i, size in zip(index, array.shape, strict=True)], axis=0)
    return np.where(is_inside, array[tuple(np.where(is_inside, i, 0) for i in index)], -1)


def touched_elements(program, n):
    """For each read and write, the pairs of an element and an iteration of the outer loop."""
    touched, unused = defaultdict(set), itertools.count(SIDE * SIDE, SIDE)
    values = dict(zip(program.body.params, [np.arange(SIDE * SIDE).reshape(SIDE, SIDE), n], strict=True))

    def get(value):
        return values.get(value, literal(value))

    def run(block, iteration):
        for op in block.ops:
            given = list(map(get, op.operands))
            if op.primitive is loop:
                for i in range(given[0]):
                    values[op.blocks[0].params[0]] = i
                    run(op.blocks[0], i if iteration is None else iteration)
            elif op.primitive in (read, write):
                index = given[1 + (op.primitive is write) :]
                elements = np.ravel(elements_at(given[0], index) if index else given[0])
                touched[op] |= {(element, iteration) for element in elements.tolist() if element >= 0}
            elif op.primitive is view:
                window, counts = window_of(op), np.indices(op.result.shape)
                index = [np.full(op.result.shape, get(start)) for start in window.starts]
                for axis, along, step in window.walks:
                    index[along] += counts[axis] * get(step)
                values[op.result] = elements_at(given[0], index)
            elif op.primitive is reshape:
                values[op.result] = given[0].reshape(given[1:])
            elif op.primitive is alloc:
                values[op.result] = next(unused) + np.arange(SIDE)
            else:
                values[op.result] = ARITHMETIC[op.primitive](*given)

    run(program.body, None)
    return touched


def real_distances(first, second):
    iterations = defaultdict(list)
    for element, i in first:
        iterations[element].append(i)
    return {j - i for element, j in second for i in iterations[element]}


def test_random_loops_meet_only_at_the_distances_that_it_allows():
    proofs = defaultdict(int)
    for seed in range(100):
        program = random_program(random.Random(seed))
        dependences, runs = Dependences(program), [touched_elements(program, n) for n in (-1, 0, 2)]
        accesses = [
            (access, each, op)
            for each in loops_of(program)
            for access, ops in dependences.accesses_in(each).items()
            for op in ops
        ]
        for (a, first, a_op), (b, second, b_op) in itertools.product(accesses, repeat=2):
            found = dependences.distances(a, first, b, second)
            real = {distance for run in runs for distance in real_distances(run[a_op], run[b_op])}
            assert all(found.least <= distance <= found.most for distance in real), f"seed {seed}"
            proofs["never" if found.least > found.most else found.least == found.most and found.is_carried] += 1
    assert proofs["never"] > 150 and proofs[True] > 15


@pytest.mark.parametrize(
    ("written", "used", "wanted"),
    [
        (lambda i, k, n: (i, k), lambda i, k, n: (i, n), (0, 0)),
        (lambda i, k, n: (ew.add(i, 2), k), lambda i, k, n: (i, k), (2, 2)),
        (lambda i, k, n: (ew.subtract(9, i), k), lambda i, k, n: (ew.subtract(8, i), k), (-1, -1)),
        (lambda i, k, n: (n, ew.add(ew.multiply(i, 3), k)), lambda i, k, n: (n, ew.multiply(i, 3)), (0, 0)),
        (lambda i, k, n: (n, ew.add(i, k)), lambda i, k, n: (n, i), (0, 2)),
        (lambda i, k, n: (ew.multiply(i, 2), k), lambda i, k, n: (ew.add(ew.multiply(i, 2), 1), k), None),
        (lambda i, k, n: (k, n), lambda i, k, n: (ew.add(i, 3), n), None),
    ],
)
def test_the_distances_are_tight(written, used, wanted):
    def emit(matrix, n):
        def step(i, k):
            write(matrix, read(matrix, *used(i, k, n)), *written(i, k, n))

        repeat(constant(ITERATIONS), lambda i: repeat(constant(3), lambda k: step(i, k)) and None)

    dependences = Dependences(program := program_of(emit))
    (outer,) = loops_of(program)
    use, store = dependences.accesses_in(outer)
    least, most = dependences.distances(store, outer, use, outer)
    assert (least, most) == wanted if wanted else least > most


def test_it_sees_what_a_function_from_outside_touches():
    def emit(matrix, n):
        with region() as body:
            read(matrix, ZERO, ZERO)
        function = append(define.declare("first", body.block, [])).result

        def step(i):
            write(matrix, constant(1, FLOAT), i, i)
            call(function)

        repeat(constant(ITERATIONS), step)

    dependences = Dependences(program := program_of(emit))
    (outer,) = loops_of(program)
    accesses = dependences.accesses_in(outer)
    ((a, b),) = dependences.carried(outer, accesses)
    assert accesses[a] + accesses[b] == [
        op for kind in (write, read) for op in walk(program.body) if op.primitive is kind
    ]


def test_a_parallel_loop_may_write_through_a_reshape_of_its_own_row():
    def f(x):
        out = np.zeros((len(x), 4))
        for i in lantern.prange(len(x)):
            out[i].reshape(2, 2)[1, 0] = x[i] ** 2
        return np.sum(out * out)

    check_gradients(f, (np.linspace(1, 2, 40),))


def test_a_parallel_loop_may_not_share_a_read_of_an_array_that_it_writes():
    """The tasks would all add to the adjoint of that element."""

    def f(x):
        for i in lantern.prange(x.shape[1]):
            x[0, i] = x[1, 0]

    with pytest.raises(lantern.CompileError, match="depend on one another"):
        lantern.diff(f)(np.ones((2, 40)))
