"""Finds the state of a module, and copies a module with other state."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from lantern import arrays, ties, trees
from lantern.nn import states
from lantern.nn.module import Module
from lantern.nn.randomness import RandomStream
from lantern.storage.nesting import MAX_MODULE_DEPTH

_SOURCES = np.random.Generator | RandomStream


def _parts(module: Module) -> Iterator[trees.Part]:
    for part in trees.parts_in(module, trees.WITH_PATTERNS):
        if len(part.path) > MAX_MODULE_DEPTH:
            raise ValueError(f"this {type(module).__name__} is nested more than {MAX_MODULE_DEPTH} levels deep")
        yield part


def state_of(module: Module) -> dict[str, Any]:
    """Its `state_dict`, and then its sources of random numbers.

    A module that hides arrays has no `state_dict` and cannot be saved, but a file can be loaded like it.
    """
    sources, first = {}, dict[str, Any]()
    for part in _parts(module):
        is_source = isinstance(part.value, _SOURCES)
        if (is_source or part.is_array) and first.setdefault(part.name, part.value) is not part.value:
            raise ValueError(f"two parts of this {type(module).__name__} have the path {part.name!r}; rename one")
        if is_source:
            sources[part.name] = part.value
    return (states.arrays_of(module) if trees.hidden_arrays(module) else module.state_dict()) | sources


def copy_of(module: Module, replacements: dict[int, Any]) -> Module:
    """`replacements` goes by the identity of what is replaced, and gains all that is copied.

    A view that is not replaced follows its source.
    """
    parts = list(_parts(module))
    views = {key: tie for key, tie in ties.ties_among(parts).items() if tie.recipe is not None}
    containers = {}
    for x in (part.value for part in parts if id(part.value) not in replacements and id(part.value) not in views):
        if (held := trees.WITH_PATTERNS.parts_of(x)) is not None:
            containers[id(x)] = x, held
        elif arrays.is_array(x) or isinstance(x, _SOURCES | set):  # code stays itself, and often could not be copied
            replacements[id(x)] = copy.deepcopy(x)
    for key, (_, source, recipe) in views.items():
        if key not in replacements:
            replacements[key] = ties.view_of(replacements[id(source.value)], recipe or ())
    trees.rebuild_all(list(containers.values()), replacements)
    return replacements[id(module)]
