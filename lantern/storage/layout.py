"""The metadata of format 1: a table of nodes, and checksums. Files that users have stored depend on all of it."""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np

from lantern.storage.files import MAX_HEADER, TOO_MANY_PARTS, BadFile, Tensor, packed

VERSION = 1
ROOT_KEY = "value"
_FORMAT, _NODES, _NODES_SUM, _SUMS = "lantern.format", "lantern.nodes", "lantern.nodes_crc32", "lantern.crc32"
_MAX_KEY_DEPTH = 16

Node = dict[str, Any]
NUMBERS = ("bool", "int", "float", "scalar")
_MEMBERS: dict[str, dict[str, type]] = {
    **{kind: {"tensor": str} for kind in ("array", *NUMBERS)},
    "bigint": {"digits": str},
    "none": {},
    "str": {"text": str},
    "enum": {"class": str, "name": str},
    "code": {"name": str},
    "generator": {"algorithm": str, "state": dict},
    "stream": {"state": list},
    "list": {"items": list},
    "tuple": {"items": list},
    "dict": {"keys": list, "items": list},
    "record": {"class": str, "keys": list, "items": list},
    "module": {"class": str, "keys": list, "items": list},
}


def metadata_of(nodes: list[Node], tensors: dict[str, np.ndarray]) -> dict[str, str]:
    table = json.dumps(nodes, separators=(",", ":"))
    if len(table) > MAX_HEADER:
        raise ValueError(TOO_MANY_PARTS)
    sums = json.dumps({key: _checksum(array) for key, array in tensors.items()}, separators=(",", ":"))
    return {_FORMAT: str(VERSION), _NODES: table, _NODES_SUM: str(zlib.crc32(table.encode())), _SUMS: sums}


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(packed(array).reshape(-1).data)


def checked_nodes(metadata: dict[str, str], tensors: dict[str, Tensor]) -> list[Node] | None:
    """The table of a file that is sound, or None if it has none."""
    if not any(key in metadata for key in (_FORMAT, _NODES, _NODES_SUM, _SUMS)):
        return None
    version = metadata.get(_FORMAT, "")
    if version != str(VERSION):
        if not version.isdecimal() or not version.strip("0"):
            raise BadFile(f"it is damaged: its format version is {version!r}")
        raise BadFile(f"it has format {version}, and this Lantern reads up to format {VERSION}; upgrade Lantern")
    for key, expected in _parsed(metadata, _SUMS, dict).items():
        if key not in tensors:
            raise BadFile(f"it is damaged: it has lost the tensor {key!r}")
        if _checksum(tensors[key].stored) != expected:
            raise BadFile(f"it is damaged: the data of {key!r} does not match its checksum")
    if _NODES_SUM in metadata and metadata[_NODES_SUM] != str(zlib.crc32(metadata.get(_NODES, "").encode())):
        raise BadFile("it is damaged: its table of nodes does not match its checksum")
    nodes = _parsed(metadata, _NODES, list)
    for index in range(len(nodes)):
        if not _is_sound(nodes, index):
            raise BadFile(f"it is damaged: node {index} of its table is not valid")
    return nodes or None


def with_complex_numbers(nodes: list[Node], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """In place of the pairs of floats that stand for them."""
    found = dict(tensors)
    for key in {node["tensor"] for node in nodes if node.get("complex") and node.get("tensor") in tensors}:
        if tensors[key].dtype not in ("float32", "float64") or tensors[key].stored.shape[-1:] != (2,):
            raise BadFile(f"it is damaged: {key!r} is {tensors[key]}, but must hold pairs of floats")
        numbers = tensors[key].stored.view(np.promote_types(tensors[key].dtype, np.complex64))[..., 0]
        found[key] = Tensor(numbers.dtype.name, numbers)
    return found


def _parsed(metadata: dict[str, str], key: str, kind: type) -> Any:
    try:
        found = json.loads(metadata[key]) if key in metadata else kind()
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, kind):
        raise BadFile(f"it is damaged: its {key!r} is not a JSON {'object' if kind is dict else 'array'}")
    return found


def _is_sound(nodes: list[Any], index: int) -> bool:
    """Given that the nodes before it are."""
    node = nodes[index]
    members = _MEMBERS.get(node["kind"]) if isinstance(node, dict) and isinstance(node.get("kind"), str) else None
    if members is None or not all(isinstance(node.get(name), kind) for name, kind in members.items()):
        return False
    if any(name in node and name not in members for name in ("tensor", "items", "keys", "class")):
        return False
    if "same_as" in node:
        first = node["same_as"]
        return (
            _is_index(first, index)
            and node["kind"] == nodes[first]["kind"] == "array"
            and "same_as" not in nodes[first]
        )
    if not all(_is_index(item, len(nodes)) for item in node.get("items", ())):
        return False
    if "keys" not in node:
        return True
    keys_are_sound = all(is_key(key) if node["kind"] == "dict" else isinstance(key, str) for key in node["keys"])
    return keys_are_sound and len(node["keys"]) == len(node["items"]) == len(entries_of(node))


def _is_index(value: Any, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def is_key(key: Any, depth: int = 0) -> bool:
    """Whether JSON holds it exactly, with tuples as arrays."""
    if type(key) in (tuple, list):
        return depth < _MAX_KEY_DEPTH and all(is_key(each, depth + 1) for each in key)
    return key is None or type(key) in (str, int, bool) or (type(key) is float and bool(np.isfinite(key)))


def entries_of(node: Node) -> dict[Any, int]:
    """The nodes that a container holds, by key, name or position."""
    keys = map(_hashable, node["keys"]) if "keys" in node else range(len(node["items"]))
    return dict(zip(keys, node["items"], strict=True))


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def joined(path: str | None, key: Any) -> str:
    """The path of the root is None, since a dict's key can be empty."""
    return str(key) if path is None else f"{path}.{key}"


def place(path: str | None) -> str:
    """For messages."""
    return "the value" if path is None else repr(path if len(path) <= 120 else f"{path[:60]}...{path[-40:]}")
