"""Lists, tuples, dicts and records."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass
class Particle:
    position: float
    velocity: float


class Line(NamedTuple):
    slope: float
    offset: float


def merging_stack(x):
    """A list that starts empty grows and shrinks by append and pop under data-dependent tests."""
    stack = []
    for v in x:
        while stack and stack[-1] > v:
            v = stack.pop() * 0.5 - v * v
        stack.append(v)
    total = 0.0
    for depth, v in enumerate(reversed(stack), 1):
        total += v * v / depth
    return total


def list_grows_while_iterated(seeds, limit):
    """A for loop visits items appended during the loop, and the caller sees the longer list."""
    total = 0.0
    for v in seeds:
        total += v * v
        if v > limit:
            seeds.append(0.45 * v)
    return total / len(seeds)


def shared_rows(x, shared):
    """List repetition shares one inner list, += extends it in place, and a slice is a copy."""
    rows = [[1.0, 2.0]] * 3 if shared else [[1.0, 2.0] for _ in range(3)]
    snapshot = rows[1][:]
    rows[0][1] *= x
    first = rows[0]
    first += [x * x]
    return sum(sum(row) for row in rows) * x + snapshot[1] * len(rows[2])


def history_of_one_array(x, take_copies):
    """A list holds references to arrays, so later in-place updates change earlier entries."""
    state = x * 1.0
    history = []
    for _ in range(3):
        state *= np.cos(x)
        history.append(state.copy() if take_copies else state)
    return sum([np.sum(h) * (k + 1) for k, h in enumerate(history)])


def dict_of_parameters(params, xs, ys):
    """A dict of mixed-rank parameters, one unused, with zip stopping at the shorter input."""
    lines = [Line(w, params["bias"] * k) for k, w in enumerate(params["slopes"])]
    loss = 0.0
    for x, y in zip(xs, ys):
        prediction = max(line.slope * x + line.offset for line in lines)
        loss += (prediction - y) ** 2
    slope, offset = min(lines, key=lambda line: abs(line.slope))
    return loss + slope * offset


def _kick(particle, dt):
    particle.velocity -= dt * particle.position**3
    particle.position += dt * particle.velocity


def records_by_reference(particles, dt):
    """Dataclass instances are references: a field written via one name is seen via the list."""
    leader = particles[0]
    for p in particles:
        if p.position > leader.position:
            leader = p
    before = Particle(leader.position, leader.velocity)
    _kick(leader, dt)
    for p in particles:
        _kick(p, dt)
    return sum(p.position * p.velocity for p in particles) + before.position * leader.velocity


CASES = {
    merging_stack: [(np.array([0.2, 0.7, 1.5]),), (np.array([0.2, 1.4, 1.9, 0.6, 1.1, -0.3]),)],
    list_grows_while_iterated: [([0.3, 0.6], 1.0), ([5.3, 0.6, 1.7], 1.0)],
    shared_rows: [(0.7, True), (0.7, False)],
    history_of_one_array: [(np.array([0.5, -1.2]), True), (np.array([0.5, -1.2]), False)],
    dict_of_parameters: [
        ({"slopes": np.array([1.5, -0.4, 0.7]), "bias": 0.3, "unused": 2.0}, [-2.0, 0.1, 3.0], [0.5, 0.2, 4.0, 9.0]),
        ({"slopes": np.array([0.9]), "bias": -0.6, "unused": 2.0}, [1.0, 2.0, 3.0], [0.5]),
    ],
    records_by_reference: [
        ([Particle(0.3, 1.0), Particle(1.1, -0.5), Particle(-0.6, 0.2)], 0.2),
        ([Particle(0.9, 0.4)], 0.1),
    ],
}
