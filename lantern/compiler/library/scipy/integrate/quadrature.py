"""`quad`, by bisection with the Gauss-Kronrod rule of 21 points.

Each stretch between limits and given points is two *arms*, which run from its ends to its middle as `u` goes from 0
to 1. So floats are dense at both ends. A finite arm goes as `u` squared, which smooths a singularity at its end, and
an infinite one as `1 / u`. A *panel* is a range of `u` on one arm.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from lantern.compiler.library.scipy.integrate.jumps import carried_across, look_across, may_jump
from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.slopes import derivative_order, detached, variation, with_slope
from lantern.compiler.library.transforms.pullbacks import call_without_effects
from lantern.compiler.stage.rules import declare

_EPS = float(np.finfo(np.float64).eps)
_MARGIN = 100  # between the tolerance and the aim, since the error is only estimated
_LOOSEST_FOR_SLOPES = 1.49e-8
_MOST_PANELS = 2000
_NARROW = 1e-7  # a panel's width beside its place, which only a jump or a singularity calls for
_BESIDE = 1e-10  # how far from a border to look for a jump, beside its place and its arm's length
_WIDEST_FOR_SLOPES = 1 / 16  # an integrand may be flat where its derivatives are not


def _kronrod_rule(n: int) -> tuple[tuple[float, ...], ...]:
    """On (0, 1): the nodes, their weights, and the excess of those over the weights of Gauss's rule of `n` points."""
    x, w = legendre.leggauss(2 * n)
    basis = legendre.legvander(x, n + 1)
    # The added nodes are the roots of the polynomial that is orthogonal to all lower ones, under the weight P_n.
    products = (basis[:, :-1] * (w * basis[:, n])[:, None]).T @ basis
    added = legendre.legroots(np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1))
    nodes, gauss = np.zeros((2, 2 * n + 1))
    nodes[::2], (nodes[1::2], gauss[1::2]) = added, legendre.leggauss(n)
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, np.eye(2 * n + 1)[0])
    return tuple(tuple(each.tolist()) for each in ((nodes + 1) / 2, weights, weights - gauss / 2))


_NODES, _WEIGHTS, _EXCESS = _kronrod_rule(10)


@declare(compiled=True)
def _arm(edges: Any, arm: Any) -> Any:
    """Its end and the middle of its stretch."""
    low, high = detached(edges[arm // 2]), detached(edges[arm // 2 + 1])
    if np.isinf(low):
        middle = np.float64(0) if np.isinf(high) else high - 1
    else:
        middle = low + 1 if np.isinf(high) else low / 2 + high / 2
    return edges[(arm + 1) // 2], middle


@declare(compiled=True)
def _samples(f: Any, edges: Any, arm: Any, start: Any, stop: Any) -> Any:
    """The integrand at a panel's nodes, scaled so that its mean is the integral. Only the first moves with the end."""
    (end, middle), u = _arm(edges, arm), start + (stop - start) * np.array(_NODES)
    if np.isinf(end):
        x, stretch = middle + np.sign(detached(end)) * (1 - u) / u, -np.sign(detached(end)) / (u * u)
    else:
        shift = variation(end) if start == 0 and derivative_order() else np.float64(0)
        reach = middle - detached(end) - shift / stop / stop
        x, stretch = detached(end) + shift + reach * u * u, 2 * reach * u
    found = np.empty(len(x))
    for i in range(len(x)):
        found[i] = f(x[i])
    return found * stretch * (start - stop if arm % 2 else stop - start)


@declare(compiled=True)
def _estimate(samples: Any) -> Any:
    """The integral and its error. Where the two rules differ much, QUADPACK's scaling trusts neither."""
    weights = np.array(_WEIGHTS)
    area, gap = weights @ samples, abs(np.array(_EXCESS) @ samples)
    spread, rounding = weights @ np.abs(samples - area), 10 * _EPS * (weights @ np.abs(samples))
    error = max(gap, spread * min(np.float64(1), (200 * gap / spread) ** 1.5)) if spread > 0 else gap
    return area, error if error > rounding else np.float64(0), rounding


@declare(compiled=True)
def _can_split(edges: Any, arm: Any, start: Any, stop: Any) -> Any:
    """Whether the nodes of both halves would differ from their ends, where the integrand may be singular."""
    (end, middle), gap = _arm(edges, arm), (stop - start) / 2 * _NODES[0]
    if np.isinf(end):
        return gap > max(_EPS * stop, 1e-150)
    return abs(middle - end) * gap * (2 * start + gap) > max(_EPS * (abs(end) + abs(middle - end) * stop**2), 1e-300)


@declare(compiled=True)
def _bisect(f: Any, edges: Any, epsabs: Any, epsrel: Any, most: int) -> Any:
    """The integral, its error, and the arm and the range of each panel."""
    count, done = 2 * (len(edges) - 1), 0
    arms, ranges, estimates = np.arange(most + count), np.zeros((most + count, 2)), np.zeros((most + count, 3))
    ranges[:count, 1], is_open, worst = 1, np.ones(most + count, np.bool_), -1
    while True:
        for i in range(done - (worst >= 0), count):
            panel = worst if i < done else i
            arm, start, stop = arms[panel], ranges[panel, 0], ranges[panel, 1]
            estimates[panel] = _estimate(detached(_samples(f, edges, arm, start, stop)))
            is_open[panel] = _can_split(edges, arm, start, stop)
        area, error, rounding = np.sum(estimates[:count], 0)
        tolerance, open_errors = max(epsabs, epsrel * abs(area), rounding), estimates[:count, 1] * is_open[:count]
        if not np.sum(open_errors) > tolerance / _MARGIN or count == len(arms):
            break
        done, worst = count, int(np.argmax(open_errors))
        arms[count], ranges[count] = arms[worst], ranges[worst]
        ranges[worst, 1] = ranges[count, 0] = (ranges[worst, 0] + ranges[worst, 1]) / 2
        count += 1
    refuse_if(
        not (error <= tolerance and np.isfinite(area)),
        "`quad` does not converge: the integrand is singular, oscillates too much or is not finite",
        "list its singularities in `points`, change the variable, or raise `limit`, `epsabs` or `epsrel`",
    )
    return area, error + rounding, arms[:count], ranges[:count]


@declare(compiled=True)
def _moves_of_jumps(f: Any, edges: Any, arms: Any, ranges: Any) -> Any:
    """Zero, with the derivatives that come from jumps on the borders of panels, where no search notices them."""
    total, nothing = np.float64(0), np.zeros(1)

    def rate_at(x: Any, _: Any) -> Any:
        return np.full(1, f(x))

    if may_jump(rate_at, edges[0], nothing):
        for border in range(2 * len(arms)):
            arm, u = arms[border // 2], ranges[border // 2, border % 2]
            # Each border counts once. A given point that moves with its jump already has all orders of derivative.
            is_point = u == 0 and arm > 0 and arm % 2 == 0 and derivative_order() == 1
            if is_point or (border % 2 == 1 and (u < 1 or arm % 2 == 0)):
                end, middle = _arm(edges, arm)
                reach = np.sign(detached(end)) if np.isinf(end) else middle - detached(end)
                x = (
                    middle + reach * (1 - u) / u
                    if np.isinf(end)
                    else end
                    if is_point
                    else detached(end) + reach * u * u
                )
                gap = _BESIDE * (abs(detached(x)) + abs(reach))
                low, high = x - gap, x + 2 * gap  # their middle is not the point, which may be singular
                has_jump, sides, records = look_across(rate_at, low, nothing, high, nothing, np.zeros(1), 1.0)
                if has_jump:
                    total += variation(carried_across(rate_at, low, nothing, high, nothing, sides, records)[0])
    return total


@declare(compiled=True)
def _over_panels(f: Any, edges: Any, arms: Any, ranges: Any) -> Any:
    total = np.float64(0)
    for i in range(len(arms)):
        start, width = ranges[i, 0], ranges[i, 1] - ranges[i, 0]
        # A derivative would leave out what the move of a jump adds.
        refuse_if(
            width < _NARROW * start,
            "the integrand of `quad` has a jump or a singularity between the limits, which a derivative cannot follow",
            "list its place in `points`, or integrate each side of it",
        )
        # Far out, where the search has not been, the integrand may overflow.
        is_far = start == 0 and np.isinf(edges[(arms[i] + 1) // 2])
        parts = 1 if is_far else int(np.ceil(width / _WIDEST_FOR_SLOPES))
        for part in range(parts):
            low, high = start + width * part / parts, start + width * (part + 1) / parts
            total += np.array(_WEIGHTS) @ _samples(f, edges, arms[i], low, high)
    return total + _moves_of_jumps(f, edges, arms, ranges)


@declare(compiled=True, split="arrays")
def _edges(low: Any, high: Any, points: Any) -> Any:
    if points is None:
        return np.array([low, high])
    if np.isinf(low) or np.isinf(high):
        raise ValueError("`points` needs finite limits")
    edges = [low]
    for point in np.sort(np.asarray(points, np.float64).flatten()):
        if edges[-1] < point < high:
            edges.append(point)
    edges.append(high)
    return np.array(edges)


@declare(integrate.quad, compiled=True, split="arrays")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: Any = 50,
    points: Any = None,
    weight: Any = None,
) -> Any:
    if full_output:
        refuse_use("integrate.quad", "`full_output`", "leave it out")
    if weight is not None:
        refuse_use("integrate.quad", "`weight`", "multiply the integrand by it")
    if limit < 1 or (epsabs <= 0 and epsrel < 50 * _EPS):
        raise ValueError("`limit` is too small, or both `epsabs` and `epsrel` are")
    args, a, b = args if isinstance(args, tuple) else (args,), np.float64(float(a)), np.float64(float(b))
    if a == b and (not derivative_order() or np.isinf(a)):
        return 0.0, 0.0

    def f(x: Any) -> Any:
        return float(func(float(x), *args))

    edges = _edges(b if b < a else a, a if b < a else b, points)
    epsabs, epsrel = np.float64(epsabs), np.float64(epsrel)
    if derivative_order():
        epsabs, epsrel = min(epsabs, np.float64(_LOOSEST_FOR_SLOPES)), min(epsrel, np.float64(_LOOSEST_FOR_SLOPES))
    area, error, arms, ranges = _bisect(f, detached(edges), epsabs, epsrel, max(_MOST_PANELS, 4 * int(limit)))
    if derivative_order():
        area = with_slope(area, call_without_effects(_over_panels, f, edges, arms, ranges))
    return float(-area if b < a else area), float(error)
