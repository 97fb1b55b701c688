"""`to_device`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from lantern import arrays, patterns, trees
from lantern.model import Model, Sealed
from lantern.trees import Parts
from lantern.unallocated import Unallocated

T = TypeVar("T")


def to_device(tree: T, device: str) -> T:
    """A structure like `tree` whose arrays are CuPy's for `"cuda"`, or NumPy's for `"cpu"`.

    `tree` may be an array, a module, an optimiser or any other structure. Unlike PyTorch's `to`, this never changes it.
    An array that is held in two places stays one, and arrays that share memory still do. Arrays that are already on the
    device are not copied, and if all are, the result is `tree` itself. A table declared with `device="meta"` is
    allocated.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"Lantern has no back end for the device {device!r}; use 'cpu' or 'cuda'")
    if device == "cuda":
        arrays.require_gpu()
    containers, leaves = _survey(tree)
    if absent := {id(x): np.asarray(x) for x in {id(x): x for x in leaves if isinstance(x, Unallocated)}.values()}:
        trees.rebuild_all([containers[key] for key in _needing_copies(containers, set(absent))], absent)
        return to_device(absent[id(tree)], device)  # type: ignore[return-value]
    if device == "cuda":
        _refuse_sparse([*(x for x, _ in containers.values()), *leaves], tree)
    strangers = {id(x): x for x in leaves if _is_elsewhere(x, device)}
    if not strangers:
        return tree
    made = _moved({key: x if arrays.is_array(x) else arrays.from_dlpack(x) for key, x in strangers.items()})
    trees.rebuild_all([containers[key] for key in _needing_copies(containers, set(made))], made)
    return made[id(tree)]


def _survey(tree: Any) -> tuple[dict[int, tuple[Any, Parts]], list[Any]]:
    """It does not recurse, since a linked list may be of any length."""
    containers: dict[int, tuple[Any, Parts]] = {}
    leaves, waiting = [], [tree]
    while waiting:
        if id(x := waiting.pop()) in containers:
            continue
        if (parts := trees.attributes_of(x) if isinstance(x, Sealed) else trees.parts_of(x)) is None:
            leaves.append(x)
        else:
            containers[id(x)] = x, parts
            waiting += parts.values()
    return containers, leaves


def _refuse_sparse(held: list[Any], tree: Any) -> None:
    one_of_each_class = {type(x): x for x in held}
    for matrix in filter(patterns.is_sparse, one_of_each_class.values()):
        where = next((f" at {part.name!r}" for part in trees.parts_in(tree) if part.value is matrix and part.path), "")
        raise TypeError(
            f"the {type(matrix).__name__}{where} cannot be moved, since sparse matrices are not supported on a GPU;"
            " stay on the CPU, or make it dense with `.toarray()`"
        )


def _is_elsewhere(x: Any, device: str) -> bool:
    if isinstance(x, np.ndarray):
        return device == "cuda" and x.dtype.kind in "biufc"
    return hasattr(type(x), "__dlpack__") and arrays.lends_from_gpu(x) != (device == "cuda")


def _moved(strangers: dict[int, Any]) -> dict[int, Any]:
    made: dict[int, Any] = {}
    for group in arrays.overlapping(strangers):
        together = [strangers[key] for key in group]
        made.update(zip(group, _move_views(together) if len(group) > 1 else [_move(*together)], strict=True))
    return made


def _move(array: Any) -> Any:
    return arrays.on_cpu(array) if arrays.is_on_gpu(array) else arrays.on_gpu(array)


def _move_views(views: list[Any]) -> Iterator[Any]:
    lows, highs = zip(*map(arrays.byte_bounds, views), strict=True)
    start = min(lows) - min(lows) % max(view.itemsize for view in views)
    whole = _move(arrays.view_at(views[0], start, (max(highs) - start,), np.dtype(np.uint8), (1,)))
    for view in views:
        address = arrays.address(whole) + arrays.address(view) - start
        yield arrays.view_at(whole, address, view.shape, view.dtype, view.strides)


def _needing_copies(containers: dict[int, tuple[Any, Parts]], moved: set[int]) -> set[int]:
    """What leads to an array that moves. Also modules, lists and dicts, which the two structures must not share."""
    holders: dict[int, list[int]] = {}
    for key, (_, parts) in containers.items():
        for part in parts.values():
            holders.setdefault(id(part), []).append(key)
    reached: set[int] = set()
    waiting = [*moved]
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += holders.get(key, ())
            held = containers[key][1].values() if key in containers else ()
            waiting += [id(part) for part in held if type(part) in (list, dict) or isinstance(part, Model)]
    return reached - moved
