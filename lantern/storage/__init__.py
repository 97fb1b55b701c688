"""`save` and `load`. docs/saving.md specifies the layout of a file."""

from __future__ import annotations

import os
import warnings
from typing import Any, TypeVar, overload

from lantern.errors import with_article
from lantern.nn.randomness import set_apart
from lantern.storage import files, layout
from lantern.storage.describing import Description
from lantern.storage.restoring import flattened, restore

__all__ = ["load", "save"]

T = TypeVar("T")


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Write any structure of arrays, modules, optimisers, generators and loaders to one safetensors file.

    Unlike in `torch.save`, the path comes first, and nothing is pickled. Each array is stored under its dotted path.
    The file is replaced in one step: after any failure, the old one is still there.
    """
    if not isinstance(path, str | os.PathLike):
        found = with_article(type(path).__name__)
        raise TypeError(f"save takes the path first and then the value, but the path is {found}")
    described = Description(value)
    described.require_every_array()
    if any([set_apart(module) for module in described.modules()]):  # as their first call would
        described = Description(value)
    files.write(path, described.tensors, layout.metadata_of(described.nodes, described.tensors))


@overload
def load(path: str | os.PathLike[str], like: None = None) -> dict[str, Any]: ...
@overload
def load(path: str | os.PathLike[str], like: T) -> T: ...
def load(path: str | os.PathLike[str], like: Any = None) -> Any:
    """Read a safetensors file into a new structure with the classes and code of `like`, which is not changed.

    Use it as `model = lantern.load(path, like=model)`. Each array is on the device of its counterpart in `like`.
    Without `like`, the result is a flat dict of the file's tensors and sparse matrices. Nothing that the file holds is
    run. A file that is damaged or does not fit `like` raises `ValueError`.
    """
    try:
        tensors, metadata = files.read(path)
        nodes = layout.checked_nodes(metadata, tensors)
        tensors = layout.with_complex_numbers(nodes or [], tensors)
        made, doubts = flattened(nodes or [], tensors) if like is None else restore(nodes, tensors, like)
    except files.BadFile as problem:
        raise ValueError(f"cannot load {os.fspath(path)}: {problem}") from None
    for doubt in doubts:
        warnings.warn(f"in {os.fspath(path)}, {doubt}", stacklevel=2)
    return made
