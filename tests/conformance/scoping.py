"""Names, closures and globals."""

import math

import numpy as np

GAIN = 1.5
OFFSETS = np.array([0.1, -0.2, 0.3])


def bound_on_one_side(x, use_log):
    """A name bound in one branch or only in a loop body is read only on paths where it exists."""
    if use_log:
        shift = np.log(1.0 + x[0] * x[0])
    total = 0.0
    for k in range(len(x)):
        if k > 0:
            total += previous * x[k]
        previous = x[k] * (k + 1)
    if use_log:
        total *= shift
    return total + previous * k


def nonlocal_ledger(x, fee):
    """A nested function rebinds a nonlocal several times, and the caller reads it mid-expression."""
    balance = x

    def charge(amount):
        nonlocal balance
        balance = balance - amount
        if balance < 0.0:
            balance = balance * x
        balance += 0.1
        return balance

    first = balance * charge(fee) + balance
    balance += charge(0.5 * x)
    return first * balance


def late_and_early_binding(x, n):
    """A closure sees a variable's latest value, while a default argument keeps the value it was given."""
    scale = x
    late = lambda v: v * scale
    early = lambda v, s=scale: v * s
    total = 0.0
    for k in range(n):
        scale = 0.5 * scale * x + k
        total += late(2.0) - early(0.5)
    return total + late(x)


def comprehension_names(x, cut):
    """Comprehension targets stay private, but a walrus inside one binds in the function."""
    v = 2.0 * x[0]
    last = 1.0
    kept = [(last := v * v) + 1.0 for v in x if v > cut]
    spread = sum(v * k for k, v in enumerate(kept))
    return v * last + spread


def _make_relaxation(target, rate):
    def step(y):
        return y + rate * (target - y) * y

    return step


def closure_outlives_maker(p, n):
    """Two closures from one factory keep separate differentiated captures after it returns."""
    up = _make_relaxation(p[0], p[1])
    down = _make_relaxation(0.2 * p[0], p[1] * p[1])
    y = 0.6
    for _ in range(n):
        y = down(y) if y > 1.0 else up(y)
    return y


def _blend(a, b=2.0, *, weight=0.25):
    return weight * a + (1.0 - weight) * b * b


def awkward_names(x, int):
    """Locals may shadow builtins or be reserved words elsewhere; keywords may come in any order."""
    double = 2.0 * x
    new, this, _x, x_ = x + 1.0, x * x, 0.5 * x, x - 3.0
    max = double if int > 1 else this
    θ: float
    θ = math.atan2(new, max)
    default = _blend(b=θ, a=_x) + _blend(x_, weight=this)
    d_x = default * int
    return d_x + max


def reads_module_settings(x, squared):
    """Module-level values are read at call time; REBIND lists replacements to try between calls."""
    y = GAIN * x + OFFSETS
    if squared:
        return np.sum(y * y)
    return np.sum(np.sin(y))


REBIND = {reads_module_settings: {"GAIN": -0.5, "OFFSETS": np.array([1.0, 2.0, 3.0])}}

CASES = {
    bound_on_one_side: [
        (np.array([0.7, -1.2, 0.5]), True),
        (np.array([0.7, -1.2, 0.5]), False),
        (np.array([1.4]), True),
    ],
    nonlocal_ledger: [(2.0, 0.3), (0.8, 1.7)],
    late_and_early_binding: [(0.9, 3), (1.3, 0)],
    comprehension_names: [(np.array([0.5, -0.8, 1.4, 0.1]), 0.3), (np.array([0.5, -0.8]), 2.0)],
    closure_outlives_maker: [((1.8, 0.7), 6), ((0.9, 0.4), 3)],
    awkward_names: [(0.6, 1), (1.4, 3)],
    reads_module_settings: [(np.array([0.4, 0.9, -0.3]), True), (np.array([0.4, 0.9, -0.3]), False)],
}
