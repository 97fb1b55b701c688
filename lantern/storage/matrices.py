"""Makes SciPy's sparse matrices of the records that stand for them in a file."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from typing import Any

import numpy as np

from lantern import patterns, trees
from lantern.storage.files import BadFile
from lantern.storage.layout import Node, entries_of, joined, place

_CLASSES = [f"{format}_{kind}" for format in ("csr", "csc", "coo", "dia") for kind in ("array", "matrix")]


def can_be_made() -> bool:
    return importlib.util.find_spec("scipy") is not None


def stands_for_one(node: Node) -> bool:
    return node["kind"] == "record" and node["class"] in _CLASSES and "_shape" in node["keys"]


def class_of(node: Node, path: str | None) -> type:
    """The file only chooses among the eight."""
    assert stands_for_one(node)
    if not can_be_made():
        raise BadFile(f"{place(path)} is a {node['class']}, which needs SciPy; install it")
    return getattr(importlib.import_module("scipy.sparse"), node["class"])


def places_in(nodes: list[Node]) -> Iterator[tuple[str | None, int]]:
    """The path and the node of each, depth first."""
    pending: list[tuple[str | None, int]] = [(None, 0)] if any(map(stands_for_one, nodes)) else []
    entered = set()
    while pending:
        path, index = pending.pop()
        if stands_for_one(nodes[index]):
            yield path, index
        elif "items" in nodes[index] and index not in entered:
            entered.add(index)
            pending += [(joined(path, key), item) for key, item in reversed(entries_of(nodes[index]).items())]


def needed_names(cls: type) -> tuple[str, ...]:
    return "_shape", "data", *trees.pattern_names(cls)


def form_of(matrix: Any) -> str:
    """What a module's arrays do not say of a matrix that it holds."""
    return f"{matrix.format} of shape {matrix.shape}"


def require_sound(matrix: Any, path: str | None) -> None:
    if flaw := patterns.flaw_of(matrix):
        raise BadFile(f"{place(path)} is a malformed {type(matrix).__name__}: {flaw}")


class Assembler:
    """SciPy sorts a pattern in place, so two matrices share one only if they share their values too."""

    def __init__(self) -> None:
        self._copies: dict[tuple[int, int], np.ndarray] = {}

    def fill(self, matrix: Any, attributes: dict[str, Any], path: str | None) -> None:
        cls, data = type(matrix), attributes["data"]
        for name in attributes.keys() - {*needed_names(cls), "maxprint"}:
            if hasattr(cls, name):
                raise BadFile(f"{place(path)} is a malformed {cls.__name__}: it replaces SciPy's own {name!r}")
        trees.set_attributes(matrix, attributes)
        require_sound(matrix, path)
        for key, indices in patterns.indices_of(matrix).items():
            trees.put(matrix, key, self._copy_for(data, indices))
        patterns.forget_order(matrix)

    def set_apart(self, likes: list[Any], replacements: dict[int, Any]) -> None:
        """Does the same to what is about to replace the arrays of a module's matrices, which goes by their identity."""
        copies: dict[int, np.ndarray] = {}
        for like in likes:
            for own in patterns.indices_of(like).values():
                if {id(own), id(like.data)} <= replacements.keys() and id(own) not in copies:
                    copies[id(own)] = self._copy_for(replacements[id(like.data)], replacements[id(own)])
        replacements |= copies

    def _copy_for(self, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
        if (key := (id(data), id(indices))) not in self._copies:
            self._copies[key] = indices.copy()
        return self._copies[key]
