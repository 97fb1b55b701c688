"""`check_grads`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern import patterns, trees
from lantern.api.compiled import Compiled
from lantern.api.devices import to_device
from lantern.api.transformations import apply, compiled_for, vjp
from lantern.api.trees import tree_leaves, tree_map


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
    `atol` default to 1e-5, or to 1e-2 if an argument is float32.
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

    for current in range(1, order + 1):
        run = compiled_for(f, "call", lambda: Compiled(apply))
        result, pullback = vjp(f, *copy.deepcopy(args))
        cotangent = random_like(to_device(result, "cpu"))
        gradients = to_device(pullback(to_device(cotangent, device)), "cpu")
        direction = random_like(gradients)  # which leaves out what a module does not train
        results = (run(f, to_device(_moved(on_cpu, direction, step), device)) for step in (eps, -eps))
        high, low = (_weighted_sum(to_device(each, "cpu"), cotangent) for each in results)
        found, expected = _dot(gradients, direction), (high - low) / (2 * eps)
        if not abs(found - expected) <= atol + rtol * abs(expected):
            raise AssertionError(f"a derivative of order {current} is {found}, but finite differences give {expected}")
        f = functools.partial(_pulled_back, f, to_device(cotangent, device))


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
