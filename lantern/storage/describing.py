"""Takes a value apart into tensors and a table of nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lantern import arrays, trees
from lantern.errors import with_article
from lantern.nn.sparse_states import matrices_in
from lantern.storage import generators, matrices, modules, objects
from lantern.storage.files import MAX_HEADER, METADATA_KEY, TOO_MANY_PARTS
from lantern.storage.layout import NUMBERS, ROOT_KEY, Node, is_key, joined, place
from lantern.storage.nesting import MAX_DEPTH, Descent, finish
from lantern.unallocated import Unallocated

_SHARED_KINDS = ("array", "list", "tuple", "dict", "record", "module", "generator", "stream")
_LEAST_NODE_BYTES, _LEAST_TENSOR_BYTES = 18, 75  # of the header, without the three mentions of a tensor's key
_LEAST_NUMBER_BYTES = 125  # with them, in a list of that many


class Description:
    def __init__(self, value: Any, is_separate: Callable[[str], bool] = lambda path: False) -> None:
        """What is reached again is one node, unless `is_separate` says otherwise of its later path."""
        self.nodes: list[Node] = []
        self.values: list[Any] = []  # of each node; holding them also keeps their identities apart
        self.tensors: dict[str, np.ndarray] = {}
        self._paths: list[str | None] = []
        self._schedules: set[int] = set()
        self._is_separate = is_separate
        self._first: dict[int, int] = {}
        self._clashes = Counter[str]()
        self._header_bytes = 0
        too_deep = ValueError(f"the structure is nested more than {MAX_DEPTH} levels deep; hold long chains in lists")
        finish(self._visit(value, None), too_deep)

    def modules(self) -> list[Any]:
        return [value for node, value in zip(self.nodes, self.values, strict=True) if node["kind"] == "module"]

    def require_every_array(self) -> None:
        """Code is not written, so it may hold only arrays that are written anyway. A schedule is all code."""
        written = set(map(id, self.values))
        for node, value, path in zip(self.nodes, self.values, self._paths, strict=True):
            if node["kind"] == "module" and (problem := trees.hidden_arrays(value)):
                raise TypeError(f"{place(path)} cannot be saved: {problem}")
            if node["kind"] == "record" and trees.hides_arrays(value):
                raise TypeError(f"{place(path)} cannot be saved: {trees.complaint_about(next(trees.parts_in(value)))}")
            if node["kind"] == "code" and id(value) not in self._schedules:
                if any(arrays.is_array(each) and id(each) not in written for each in trees.behind(value)):
                    raise TypeError(
                        f"{place(path)} is {with_article(type(value).__name__)} that holds arrays, which would be left"
                        " out; save them beside it, or hold them in an object of your own class"
                    )
                if isinstance(value, tuple) and not all(map(callable, value)):  # Spark's `Row` can be called
                    raise _refusal(value, path)

    def _visit(self, value: Any, path: str | None, needs_key: bool = False, kind: str | None = None) -> Descent:
        """With `needs_key`, an array gets a tensor even if it has one already, as other programs expect."""
        if isinstance(value, Unallocated):
            raise TypeError(
                f'{place(path)} has no values in this process; `lantern.to_device(model, "cpu")` gives it them, or save'
                " the Spark stage that holds it"
            )
        kind = kind or objects.kind_of(value)
        if kind is None or (kind == "record" and _has_own_format(type(value))):
            raise _refusal(value, path)
        node: Node = {"kind": kind}
        if kind in _SHARED_KINDS and not _is_constant(value):
            first = self._first.get(id(value))
            if first is None:
                self._first[id(value)] = len(self.nodes)
            elif kind == "array" and needs_key:
                node["same_as"] = first
            elif not self._is_separate(path or ""):
                return first
            elif kind == "module":
                for part in modules.state_of(value).values():
                    self._first.pop(id(part), None)
        index = len(self.nodes)
        self.nodes.append(node)
        self.values.append(value)
        self._paths.append(path)
        self._spend(_LEAST_NODE_BYTES)
        if kind in ("list", "tuple", "dict", "record", "module"):
            yield from self._fill(node, value, path)
        else:
            node.update(self._leaf(kind, value, path))
        return index

    def _fill(self, node: Node, value: Any, path: str | None) -> Descent:
        kind, node["items"] = node["kind"], []
        if kind in ("list", "tuple") and len(value) * _LEAST_NUMBER_BYTES > MAX_HEADER:
            # Visiting them to find this out would take seconds.
            if sum(type(each) in (int, float) for each in value) * _LEAST_NUMBER_BYTES > MAX_HEADER:
                raise ValueError(TOO_MANY_PARTS)
        contents = modules.state_of(value) if kind == "module" else objects.contents_of(value)
        if kind in ("record", "module"):
            node["class"] = type(value).__name__
        if kind == "module":
            node["whole"] = True
            if forms := {held.name: matrices.form_of(held.matrix) for held in matrices_in(value)}:
                node["matrices"] = forms
        if kind not in ("list", "tuple"):
            node["keys"] = [_key(key, path) for key in contents]
        is_optimizer = kind == "record" and objects.is_optimizer(type(value))
        for key, part in zip(node.get("keys", contents), contents.values(), strict=True):
            needs_key = kind == "module" or (kind == "dict" and path is None and not self._is_separate(str(key)))
            is_schedule = is_optimizer and key == "schedule" and part is not None
            if is_schedule:
                self._schedules.add(id(part))
            node["items"].append(
                (yield self._visit(part, joined(path, key), needs_key, "code" if is_schedule else None))
            )

    def _leaf(self, kind: str, value: Any, path: str | None) -> Node:
        if kind == "array" or kind in NUMBERS:
            array = arrays.on_cpu(objects.array_of(value))
            return {"tensor": self._add_tensor(array, path)} | ({"complex": True} if array.dtype.kind == "c" else {})
        if kind in ("generator", "stream"):
            return generators.node_of(value)
        if kind == "enum":
            if value.name not in type(value).__members__:
                raise TypeError(f"{place(path)} is {value!r}, which has no name of its own; save its `.value`")
            return {"class": type(value).__name__, "name": value.name}
        if kind == "code":
            return {"name": objects.name_of_code(value)}
        return {"text": str(value)} if kind == "str" else {"digits": str(value)} if kind == "bigint" else {}

    def _add_tensor(self, array: np.ndarray, path: str | None) -> str:
        if array.dtype.kind not in "biufc" or array.real.dtype.itemsize > 8:
            raise TypeError(
                f"{place(path)} has the dtype {array.dtype}; only bools, integers, floats and complex numbers can be"
                " saved, with up to 64 bits in each part"
                + ". If its items are arrays, join them with `np.stack`"
                * (array.dtype == object)
            )
        key = wanted = ROOT_KEY if path is None else path.encode(errors="backslashreplace").decode()
        while key in self.tensors or key == METADATA_KEY:
            self._clashes[wanted] += 1
            key = f"{wanted}~{self._clashes[wanted] + 1}"
        self._spend(_LEAST_TENSOR_BYTES + 3 * len(key))
        self.tensors[key] = array
        return key

    def _spend(self, header_bytes: int) -> None:
        self._header_bytes += header_bytes
        if self._header_bytes > MAX_HEADER:
            raise ValueError(TOO_MANY_PARTS)


def _has_own_format(cls: type) -> bool:
    """These look like records, but a walk through their attributes ends in a complaint about something private."""
    return cls.__module__.partition(".")[0] == "pandas" or cls.__module__ == "lantern.spark"


def _refusal(value: Any, path: str | None) -> TypeError:
    if isinstance(value, Mapping):
        remedy = "convert it with `dict(...)`"
    elif isinstance(value, tuple):
        remedy = "convert it with `tuple(...)`"
    elif hasattr(type(value), "to_numpy"):
        remedy = "convert it with `.to_numpy()`"
    elif type(value).__module__ == "lantern.spark":
        remedy = "a stage of Spark ML has a `save` method of its own"
    else:
        remedy = "use arrays, numbers, strings, tuples, lists, dicts and records"
    return TypeError(f"{place(path)} is {with_article(type(value).__name__)}, which cannot be saved; {remedy}")


def _is_constant(value: Any) -> bool:
    """Whether it is an accident of Python that two of these are one object."""
    return isinstance(value, tuple) and all(
        each is None or isinstance(each, int | float | complex | str) for each in value
    )


def _key(key: Any, path: str | None) -> Any:
    def plain(part: Any) -> Any:
        return part.item() if isinstance(part, np.number | np.bool_ | np.str_) else part

    key = tuple(map(plain, key)) if type(key) is tuple else plain(key)
    if not is_key(key):
        raise TypeError(
            f"{place(path)} has a key of type {type(key).__name__} that cannot be saved; use strings, numbers and"
            " tuples of them"
        )
    return key
