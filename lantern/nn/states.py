"""A module's state dict, which is written and read as PyTorch does it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lantern import arrays, patterns, trees
from lantern.model import Model
from lantern.nn import sparse_states
from lantern.trees import Part

T = TypeVar("T")
FormerNames = tuple[tuple[str, str], ...]


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _stored_parts(module: Any) -> Iterator[Part]:
    """What is held in two places has both names."""
    left_out: list[tuple[Any, ...]] = []
    for part in trees.parts_in(module, trees.WITH_PATTERNS, by_every_path=True):
        if isinstance(part.value, Model):
            left_out += [(*part.path, name) for name in getattr(part.value, "_transient", None) or () if name]
        elif part.is_array and not any(part.path[: len(path)] == path for path in left_out):
            yield part


def arrays_of(module: Any) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for part in _stored_parts(module):
        if found.setdefault(part.name, part.value) is not part.value:
            raise ValueError(f"two parts of this {type(module).__name__} have the path {part.name!r}; rename one")
    return found


def computed_names(module: Any, state: Mapping[str, Any]) -> list[str]:
    """Of the arrays that the `state_dict` of a subclass gives, but that the module does not hold."""
    held = {id(part.value) for part in trees.parts_in(module, trees.WITH_PATTERNS)}
    return [name for name, x in state.items() if arrays.is_array(x) and id(x) not in held]


def _targets(module: Any) -> dict[str, np.ndarray]:
    """Its `state_dict`, with the module's array of that name for any copy, where a write would be lost."""
    state, own = dict(module.state_dict()), arrays_of(module)
    for name in computed_names(module, state):
        if not any(arrays.share_elements(state[name], array) for array in own.values()):
            state[name] = own.get(name)
    return {name: array for name, array in state.items() if array is not None}


def optional_names(module: Any) -> set[str]:
    return {part.name for part in _stored_parts(module) if part.path[-1] in part.owner._optional}


def former_names(tree: Any) -> FormerNames:
    """`Module._former_names` of all the modules in it, as paths from its root."""
    return tuple(
        (part._replace(path=(*part.path, now)).name, part._replace(path=(*part.path, then)).name)
        for part in trees.parts_in(tree, by_every_path=True)
        if isinstance(part.value, Model)
        for now, then in getattr(part.value, "_former_names", tuple)()
    )


def upgraded(state: Mapping[str, T], former: FormerNames) -> Mapping[str, T]:
    """Under today's names, unless it has one of them that it would not have had before."""
    found = {now: then for now, then in former if then in state}
    if any(now in state and found.get(now) != now for now, _ in former):
        return state
    renamed = set(found.values())
    return {name: x for name, x in state.items() if name not in renamed} | {now: state[found[now]] for now in found}


def converted(value: Any, like: np.ndarray) -> Any:
    """In the dtype of `like`, and its shape if that has no axes. What holds no real numbers stays as it is."""
    if hasattr(value, "detach"):  # PyTorch lends neither a tensor that it tracks nor, to NumPy, a bfloat16
        value = value.detach()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    array = arrays.adopted(value)
    if array.dtype.kind not in "biuf":
        return array
    return (array.reshape(()) if array.shape == (1,) and not like.ndim else array).astype(like.dtype, copy=False)


def load(module: Any, state: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    kind, own, optional = type(module).__name__, _targets(module), optional_names(module)
    # A part of a state is taken at its word.
    if own.keys() - optional <= (whole := upgraded(state, former_names(module))).keys():
        state = whole
    missing = [name for name in own if name not in state and name not in optional]
    unexpected = [name for name in state if name not in own]
    if strict and (missing or unexpected):
        raise ValueError(f"the state does not fit this {kind}: {missing=}, {unexpected=}")
    given = {name: converted(state[name], array) for name, array in own.items() if name in state}
    matrices, replacements = sparse_states.matrices_in(module), []
    for held in [each for each in matrices if not given.keys().isdisjoint(each.paths)]:
        indices = {name: arrays.adopted(state[name]) for name in held.index_names & given.keys()}
        made = sparse_states.with_state(held, given | indices)  # unconverted, since a conversion could wrap around
        if patterns.are_alike(held.matrix, made):
            given = _without(given, held.index_names)
        elif (
            not held.is_tied and made.dtype == held.matrix.dtype
        ):  # a matrix outside the module may share the old arrays
            given = _without(given, held.paths)
            replacements.append((held.matrix, made))
    for name, value in given.items():
        if value.shape != own[name].shape or value.dtype != own[name].dtype:
            found = f"{getattr(state[name], 'dtype', value.dtype)} of shape {value.shape}"
            raise ValueError(f"{name!r} is {found}, but this {kind} needs {own[name].dtype} of shape {own[name].shape}")
        if not arrays.is_writeable(own[name]):
            raise ValueError(f"{name!r} of this {kind} is read-only")
    for name, value in given.items():
        own[name][...] = arrays.beside(own[name], value)
    for matrix, made in replacements:
        trees.set_attributes(matrix, trees.attributes_of(made))
    for held in matrices:
        patterns.forget_order(held.matrix)
    return IncompatibleKeys(missing, unexpected)


def _without(state: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: x for name, x in state.items() if name not in names}
