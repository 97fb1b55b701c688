"""What the imported layers share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lantern.nn.module import Module

Mask = np.ndarray | None  # true at the steps that count, and without the last axis of its tensor


class Weight(NamedTuple):
    name: str
    shape: tuple[int | None, ...] | None  # None stands for what the layer's input decides
    is_buffer: bool = False
    group: str = ""  # the part of Keras's layer that holds it


class Layer(Module):
    """Its constructor takes the options of Keras's configuration that it honours. Its weights are set afterwards."""

    keeps_mask = False
    uses_up_masks = False  # whether the layers that come later find none on its inputs
    inner_layers: ClassVar[Mapping[str, str]] = {}  # the options that are layers, and their paths in an archive

    @classmethod
    def completed(cls, config: dict[str, Any], version: tuple[int, ...]) -> dict[str, Any]:
        """With what that version of Keras left out, or called otherwise."""
        return config

    def expected_weights(self) -> list[Weight]:
        """In Keras's order."""
        return []

    def mask_after(self, x: Any, mask: Any) -> Mask:
        return mask if self.keeps_mask else None

    def flow(self, mask: Any, /, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        """Its result, and the mask of that result's first part. `mask` is that of its first argument."""
        return self.forward(*arguments, **options), self.mask_after(arguments[0], mask)


def dtype_of(policy: Any) -> np.dtype:
    """Halves become float32, as the weights of a mixed model are."""
    name = policy["config"].get("name", policy["class_name"]) if isinstance(policy, dict) else policy or "float32"
    if name.endswith("float16") and "_from_" not in name:
        return np.dtype(np.float32)
    if name not in ("bool", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))):
        raise ValueError(f"the dtype {name} is not supported")
    return np.dtype(name)


def one_of(name: str, value: Any, *allowed: Any) -> Any:
    if value not in allowed:
        raise ValueError(f"its {name} is {value!r}, and not one of {', '.join(map(repr, allowed))}")
    return value


def is_channels_last(data_format: str | None) -> bool:
    return one_of("data_format", data_format, "channels_last", "channels_first", None) != "channels_first"


def axes_of(axis: Any) -> tuple[int, ...]:
    return tuple(map(int, axis if isinstance(axis, list) else [axis]))


def floats(x: Any, like: np.ndarray | None = None) -> np.ndarray:
    """Keras converts what a layer is given to the layer's own dtype."""
    given = np.asarray(x)
    if like is not None:
        return np.asarray(given, like.dtype)
    return given if given.dtype.kind == "f" else given.astype(np.float32)


def along(weight: np.ndarray, axes: tuple[int, ...], rank: int) -> np.ndarray:
    """A view with the weight's axes at these, in rising order, among so many."""
    kept = [axis % rank for axis in axes]
    return weight[tuple([slice(None) if axis in kept else None for axis in range(rank)])]
