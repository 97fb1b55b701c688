"""`check_grads`."""

from __future__ import annotations

import copy
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern import patterns, trees
from lantern.api.compiled import Compiled
from lantern.api.devices import to_device
from lantern.api.transformations import apply, compiled_for, vjp
from lantern.api.trees import tree_leaves, tree_map

_MOST_DRAWS = 8


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    *,
    eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise `AssertionError` if reverse-mode derivatives of `f` at `args` differ from central differences.

    Derivatives up to `order` are compared along fixed random directions. The step `eps` and the tolerances `rtol` and
    `atol` default to 1e-5, or to 1e-2 if an argument is float32. The error names an element of an argument that is at
    fault, and gives both derivatives with respect to it.
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    args, rng = tuple(args), np.random.default_rng(0)
    on_cpu = to_device(args, "cpu")
    device = "cpu" if on_cpu is args else "cuda"
    narrow = any(np.asarray(x).real.dtype == np.float32 for x in tree_leaves(on_cpu) if _is_float(x))
    eps = (1e-2 if narrow else 1e-5) if eps is None else eps
    rtol, atol = ((1e-2 if narrow else 1e-5) if given is None else given for given in (rtol, atol))

    def random_like(tree: Any) -> Any:
        def draw(x: Any) -> Any:
            real = rng.standard_normal(np.shape(x))
            return real + 1j * rng.standard_normal(np.shape(x)) if np.iscomplexobj(x) else real

        return tree_map(lambda x: draw(x) if _is_float(x) else None, tree)

    def differences(f: Callable[..., Any], cotangent: Any, direction: Any) -> float:
        run = compiled_for(f, "call", lambda: Compiled(apply))
        results = (run(f, to_device(_moved(on_cpu, direction, step), device)) for step in (eps, -eps))
        high, low = (_weighted_sum(to_device(each, "cpu"), cotangent) for each in results)
        return (high - low) / (2 * eps)

    def direction_for(gradients: Any) -> Any:
        """One at right angles to the gradient would have a slope of zero, however wrong the gradient's size."""
        for _ in range(_MOST_DRAWS):
            direction = random_like(gradients)  # which leaves out what a module does not train
            usual_slope = math.sqrt(_dot(gradients, gradients)) * _typical_size(direction)
            if not abs(_dot(gradients, direction)) < usual_slope / 4:
                break
        return direction

    def agree(result: Any, cotangent: Any, slopes: _Slopes) -> bool:
        """Random factors that happen to be small shrink an error, and so `atol` too, but not the result's rounding."""
        factors = _typical_size(cotangent) * _typical_size(slopes.direction)
        rounding = 4 * float(np.finfo(np.float32 if narrow else float).eps) * abs(_weighted_sum(result, cotangent))
        allowed = min(atol, factors * atol + rounding / eps) + rtol * abs(slopes.expected)
        return abs(slopes.found - slopes.expected) <= allowed

    checked = f
    for current in range(1, order + 1):
        result, pullback = vjp(checked, *copy.deepcopy(args))
        cotangent = random_like(result := to_device(result, "cpu"))
        gradients = to_device(pullback(to_device(cotangent, device)), "cpu")
        direction = direction_for(gradients)
        along = functools.partial(differences, checked, cotangent)
        if not agree(result, cotangent, whole := _Slopes(direction, _dot(gradients, direction), along(direction))):
            single = _worst_element(whole, gradients, along)
            shown = whole if agree(result, cotangent, single) else single
            raise AssertionError(_complaint(f, current, cotangent, shown))
        checked = functools.partial(_pulled_back, checked, to_device(cotangent, device))


class _Slopes(NamedTuple):
    direction: Any
    found: float  # by reverse mode
    expected: float  # by finite differences

    def gap(self) -> float:
        return math.inf if math.isnan(gap := abs(self.found - self.expected)) else gap


def _worst_element(whole: _Slopes, gradients: Any, differences: Callable[[Any], float]) -> _Slopes:
    """Keeps the worse half of the direction until one element is left, so a large model needs only a few calls."""
    pairs: list[tuple[Any, Any]] = []
    tree_map(lambda along, x: pairs.append((np.ravel(along), np.ravel(x))), whole.direction, gradients)
    if not pairs:
        return whole
    steps, slopes = map(np.concatenate, zip(*pairs, strict=True))

    def within(part: range) -> tuple[range, _Slopes]:
        direction, kept = _zeroed_outside(part, whole.direction), slice(part.start, part.stop)
        return part, _Slopes(direction, float(np.vdot(steps[kept], slopes[kept]).real), differences(direction))

    part, worst = range(len(steps)), whole
    while half := len(part) // 2:
        part, worst = max(within(part[:half]), within(part[half:]), key=lambda each: each[1].gap())
    return worst


def _zeroed_outside(part: range, direction: Any) -> Any:
    """`part` counts the elements of all the leaves together."""
    passed = 0

    def keep(x: Any) -> Any:
        nonlocal passed
        places = passed + np.arange(np.size(x)).reshape(np.shape(x))
        passed += np.size(x)
        return np.where((part.start <= places) & (places < part.stop), x, 0)

    return tree_map(keep, direction)


def _complaint(f: Callable[..., Any], order: int, cotangent: Any, slopes: _Slopes) -> str:
    """Divides the random factors out of the figures where it can, and names those that remain."""
    subject, scale, caveats = f"a derivative of order {order}", 1.0, []
    if order == 1 and (weight := _only_real_number(cotangent)):
        scale *= weight
    else:
        summed = "results" if order == 1 else f"derivatives of order {order - 1}"
        caveats.append(f"of a sum of the {summed} with random weights")
    if _count_nonzero(slopes.direction) == 1:
        subject += f" with respect to `{_name_of_nonzero(f, slopes.direction)}`"
    if step := _only_real_number(slopes.direction):
        scale *= step
    else:
        caveats.append("along a random direction")
    found, expected = (x / scale + 0.0 for x in (slopes.found, slopes.expected))  # the sum turns -0.0 into 0.0
    text = f"{subject} is {found}, but finite differences give {expected}"
    return f"{text}; both are {', and '.join(caveats)}" if caveats else text


def _count_nonzero(tree: Any) -> int:
    return sum(int(np.count_nonzero(x)) for x in tree_leaves(tree) if _is_float(x))


def _typical_size(tree: Any) -> float:
    """The root of the mean square of the elements that are not zero."""
    return math.sqrt(_dot(tree, tree) / max(1, _count_nonzero(tree)))


def _only_real_number(tree: Any) -> float | None:
    """The one element that is not zero, if there is just one and it is real."""
    if _count_nonzero(tree) != 1:
        return None
    leaf = next(x for x in tree_leaves(tree) if _is_float(x) and np.any(x))
    return None if np.iscomplexobj(leaf) else float(np.sum(leaf))


def _name_of_nonzero(f: Callable[..., Any], direction: Any) -> str:
    """Such as `model.head.weight[2, 0]`."""
    part = next(x for x in trees.parts_in(tree_map(np.asarray, direction)) if x.is_parameter and np.any(x.value))
    position, *inside = part.path
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # some built-in functions have no signature
        parameters = []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    name = ".".join([names[position] if position < len(names) else f"args[{position}]", *map(str, inside)])
    return f"{name}{np.argwhere(part.value)[0].tolist()}" if part.value.ndim else name


def _pulled_back(f: Callable[..., Any], cotangent: Any, /, *arguments: Any) -> Any:
    return vjp(f, *arguments)[1](cotangent)


def _is_float(x: Any) -> bool:
    return isinstance(x, float | complex | np.inexact) or (isinstance(x, np.ndarray) and x.dtype.kind in "fc")


def _moved(args: tuple[Any, ...], direction: Any, step: float) -> Any:
    def move(x: Any, along: Any) -> Any:
        return (
            (x + step * along).astype(x.dtype)
            if isinstance(x, np.ndarray) and x.ndim
            else type(x + 0.0)(x + step * along)
        )

    return tree_map(move, copy.deepcopy(args), direction)


def _weighted_sum(result: Any, cotangent: Any) -> float:
    """A pullback weighs each place of a result, even where a module holds one array in two."""
    values, weights = (
        {x.path: x.value for x in trees.parts_in(each, by_every_path=True)} for each in (result, cotangent)
    )
    for path, x in list(values.items()):
        weight: Any = weights.get(path)
        # SciPy drops the entries that cancel, so a result's pattern may change with the arguments.
        if patterns.has_pattern(x) and patterns.has_pattern(weight) and not patterns.are_alike(x, weight):
            values[*path, "data"], weights[*path, "data"] = x.multiply(weight.conj()).sum(), 1.0
    return float(
        sum(
            np.vdot(weights[path], x).real
            for path, x in values.items()
            if _is_float(x) and _is_float(weights.get(path))
        )
    )


def _dot(tree: Any, weights: Any) -> float:
    terms: list[float] = []
    tree_map(lambda weight, x: terms.append(float(np.vdot(weight, x).real)), weights, tree)
    return float(sum(terms))
