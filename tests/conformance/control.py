"""Branches, loops and jumps."""

import math

import numpy as np


def fill_until_full(x, capacity):
    """for/else: the else block runs only without a break, also after zero iterations."""
    level = 0.25
    for v in x:
        level += v * v
        if level > capacity:
            result = level * v
            break
    else:
        result = np.sin(level) * capacity
    return result


def halving_rounds(x, budget):
    """continue and break inside an inner loop's else block act on the outer loop."""
    total = 0.0
    for i in range(len(x)):
        v = x[i]
        tries = 0
        while tries < budget:
            if abs(v) < 0.5:
                break
            v *= 0.5
            tries += 1
        else:
            if v > 0.0:
                total -= v * v
                continue
            break
        total += v * (i + 1)
    return total + x[0] * x[-1]


def first_close_pair(x, gap):
    """Return from two loops deep, or before any loop; the later loop may never be entered."""
    if len(x) < 2:
        return x[0] ** 3
    weight = 1.0
    for i in range(len(x)):
        weight *= 1.0 + 0.1 * x[i]
        for j in range(i + 1, len(x)):
            if abs(x[i] - x[j]) < gap:
                return weight * x[i] * x[j]
    for v in x:
        weight = weight * np.cos(v) + 0.2
    return weight


def guarded_prefix(x, divisor):
    """and/or skip a right operand that would index out of range or divide by zero."""
    i = 0
    total = 0.0
    while i < len(x) and x[i] > 0.0:
        if divisor == 0 or i % divisor == 0:
            total += np.log(x[i])
        else:
            total += x[i] * total
        i += 1
    if not (i >= len(x) or x[i] > -1.0):
        total *= x[i]
    return total


def operand_valued_logic(x, override, count):
    """and/or yield one of their operands, not a bool, and the gradient follows that operand."""
    rate = override or 3.0 * x
    bonus = override and x * x
    steps = count or 2
    return rate * x + bonus * steps


def chained_window(x, lo, hi):
    """A chained comparison evaluates its middle once and its tail only when needed."""
    calls = [0.0]

    def probe(v):
        calls[0] += 1.0
        return v * v

    total = 0.0
    for v in x:
        if lo < probe(v) <= probe(hi):
            total += v * calls[0]
    return total + calls[0] * x[0]


def frozen_range(x, start, stop, step):
    """A range is fixed on entry: it may be empty or descend, and rebinding its names changes nothing."""
    i = -7
    acc = x
    for i in range(start, stop, step):
        stop += 1
        acc = 0.5 * acc * x + i
        i += 10
    return acc * x + 0.1 * i * x + stop


def skip_then_normalise(x, floor):
    """Loop-carried values survive continue and feed a nonlinear step after the loop."""
    before = np.exp(0.3 * x[0])
    best = -1.5
    mass = 0.7
    for k in range(len(x)):
        if x[k] < floor:
            continue
        mass += 1.0 / (k + 1.0 + x[k] * x[k])
        if x[k] * mass <= best:
            continue
        best = x[k] * mass
    return before * best / mass


def opcode_machine(x, program):
    """match on ints inside a loop: break and continue belong to the loop, and no arm falls through."""
    acc = x
    for op in program:
        match op:
            case 0:
                acc = acc * x
            case 1 | 2:
                acc = math.sin(acc) + op
            case 3 if acc > 1.5:
                break
            case -1:
                continue
            case other:
                acc = acc - 0.1 * other
        acc *= 0.9
    return acc


CASES = {
    fill_until_full: [
        (np.array([0.6, -1.1, 0.9, 0.4]), 1.5),
        (np.array([0.6, -1.1, 0.9, 0.4]), 9.0),
        (np.zeros(0), 2.0),
    ],
    halving_rounds: [
        (np.array([0.3, 1.7, -0.9, 0.8]), 5),
        (np.array([0.3, 7.0, 0.7, -9.0, 0.2]), 2),
        (np.array([1.3, 0.4]), 0),
    ],
    first_close_pair: [
        (np.array([1.3]), 0.1),
        (np.array([0.2, 1.4, 2.9, 1.45]), 0.1),
        (np.array([0.2, 1.4, 2.9]), 0.1),
    ],
    guarded_prefix: [
        (np.array([1.5, 0.4, 2.2]), 0),
        (np.array([1.5, 0.4, 2.2, -1.8, 0.6]), 2),
        (np.array([2.5, -0.4, 1.0]), 3),
    ],
    operand_valued_logic: [(0.7, 0.0, 0), (0.7, -2.5, 0), (-1.2, 0.5, 5)],
    chained_window: [
        (np.array([0.2, 0.9, 1.7, -1.1]), 0.5, 1.3),
        (np.array([0.2, -0.3]), 0.5, 1.3),
    ],
    frozen_range: [(0.8, 1, 5, 1), (0.8, 6, -2, -3), (0.8, 4, 4, 2)],
    skip_then_normalise: [
        (np.array([0.4, -2.0, 1.6, 0.3, -0.9, 1.9, 0.5]), 0.0),
        (np.array([0.4, 1.2, 0.1]), 5.0),
    ],
    opcode_machine: [
        (0.9, [0, 1, -1, 7, 0]),
        (1.1, [2, 3, 0, 0]),
        (0.4, [3, 0, 2]),
    ],
}
