"""Fits the tensors of another program's file to the modules of `like`, by PyTorch's rules."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from lantern import ties, trees
from lantern.nn import sparse_states, states
from lantern.storage.describing import Description
from lantern.storage.files import Tensor
from lantern.storage.layout import entries_of


def as_pytorch_loads(tensors: dict[str, Tensor], like: Description) -> dict[str, Tensor]:
    """Converted and completed as `load_state_dict` and `safetensors.torch.load_model` do."""
    fitted, keys = dict(tensors), defaultdict(list)  # of each array, by its identity
    for node, value in zip(like.nodes, like.values, strict=True):
        if node["kind"] == "array":
            keys[id(value)].append(node["tensor"])
    for node, module in zip(like.nodes, like.values, strict=True):
        if node["kind"] != "module":
            continue
        optional = states.optional_names(module)
        indices = {name for held in sparse_states.matrices_in(module) for name in held.index_names}
        for name, item in entries_of(node).items():
            if (key := like.nodes[item].get("tensor")) is None or name in indices:  # a conversion could wrap around
                continue
            own = like.tensors[key]
            if key in tensors:
                array = states.converted(tensors[key].widened(), own)
                fitted[key] = Tensor(array.dtype.name, array) if array.shape == own.shape else tensors[key]
            elif name in optional and tensors.keys().isdisjoint(keys[id(like.values[item])]):
                fitted[key] = _copied(own)
        _complete_views(fitted, module, keys)
    return fitted


def _complete_views(tensors: dict[str, Tensor], module: Any, keys: dict[int, list[str]]) -> None:
    """Of tensors that share memory, `safetensors.torch.save_model` writes only one that covers the others."""

    def stored(array: Any) -> np.ndarray | None:
        found = next((tensors[key].widened() for key in keys[id(array)] if key in tensors), None)
        return found if found is not None and found.shape == array.shape else None

    def add(array: Any, elements: np.ndarray) -> None:
        if tensors.keys().isdisjoint(keys[id(array)]):
            tensors.update(dict.fromkeys(keys[id(array)], _copied(elements)))

    found = [tie for tie in ties.ties_among(trees.parts_in(module)).values() if tie.recipe is not None]
    views = [(view.value, source.value, recipe or ()) for view, source, recipe in found]
    for view, source, recipe in views:
        if view.size == source.size and (elements := stored(view)) is not None:
            ties.view_of(whole := np.empty(source.shape, elements.dtype), recipe)[...] = elements
            add(source, whole)
    for view, source, recipe in views:
        if (elements := stored(source)) is not None:
            add(view, ties.view_of(elements, recipe))


def _copied(array: np.ndarray) -> Tensor:
    return Tensor(array.dtype.name, array.copy())
