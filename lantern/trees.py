"""The one definition of a structure: what an object holds, what its leaves are, and how it is rebuilt.

Staging, gradients, `tree_map`, modules, optimisers, saving, export and `to_device` all ask here.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import gc
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from types import BuiltinFunctionType, FrameType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lantern.arrays import is_array
from lantern.model import BUFFERS, FROZEN, Code, Model, Sealed, live_models
from lantern.unallocated import Unallocated
from lantern.wrapper import Wrapper

T = TypeVar("T")
Parts = dict[Any, Any]

TYPE_ARGUMENTS = "__orig_class__"  # an attribute that calling a generic class leaves, and that is no part
_IMMUTABLE_TYPE = 1 << 8  # the flag of types written in C, such as ufuncs, whose state is not in their attributes
_MADE_EMPTY = (object.__new__, SimpleNamespace.__new__)
# What these reach belongs to the program, or to the whole process.
_SHARED_BY_ALL = (type, ModuleType, FrameType, Enum, logging.Logger, np.ufunc, Code)
_PATTERNS: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys(["csr", "csc"], ("indices", "indptr")),
    **{"coo": ("coords",), "dia": ("offsets",)},
}
UNLIKE_PATTERNS = "the sparse matrices differ in their format or pattern, so their values cannot be paired"


def _once_a_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return functools.lru_cache(1024)(function)


@_once_a_class
def is_record_class(cls: type) -> bool:
    """Whether its instances keep all their state in attributes, and that state is data."""
    if cls is SimpleNamespace:
        return True
    # Any other `__new__` may make a value, such as a path or a fraction, or an object of which there is only one.
    is_data = cls.__new__ in _MADE_EMPTY or dataclasses.is_dataclass(cls) or issubclass(cls, Model)
    return is_data and _has_only_attributes(cls)


@_once_a_class
def _has_only_attributes(cls: type) -> bool:
    return not (cls.__flags__ & _IMMUTABLE_TYPE or issubclass(cls, _SHARED_BY_ALL)) and _allocator(cls) in _MADE_EMPTY


def _is_record(x: Any) -> bool:
    """What its own `__new__` makes is one too if it holds arrays, unless it compares as a value does."""
    if is_record_class(cls := type(x)):
        return True
    is_plain = _has_only_attributes(cls) and cls.__eq__ is object.__eq__
    return is_plain and any(map(is_array, _reached(list(_held_by(x)), x)))


def _allocator(cls: type) -> Any:
    return next(base.__new__ for base in cls.__mro__ if isinstance(base.__new__, BuiltinFunctionType))


def is_named_tuple_class(cls: type) -> bool:
    """The compiler indexes and loops over these itself, so they must do that as tuples do."""
    is_named = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named and all(
        getattr(cls, name) is getattr(tuple, name) for name in ("__getitem__", "__iter__", "__len__")
    )


def compiles(cls: type) -> bool:
    """Whether compiled code can look into such a container."""
    return cls in (tuple, list, dict) or is_named_tuple_class(cls) or is_record_class(cls)


def pattern_names(cls: type) -> tuple[str, ...]:
    """The attributes that say where the entries of a sparse matrix lie, or none for another class.

    They belong to its structure, as keys do to a dict's. Its only part is its `data`.
    """
    is_scipys = str(cls.__module__).startswith("scipy.sparse.")
    return _PATTERNS.get(getattr(cls, "_format", None), ()) if is_scipys else ()


def require_same_pattern(x: Any, other: Any) -> None:
    """For two containers whose parts are to be paired."""
    if names := pattern_names(type(x)):
        is_alike = pattern_names(type(other)) and (x.format, x.shape) == (other.format, other.shape)
        if not (is_alike and all(np.array_equal(getattr(x, name), getattr(other, name)) for name in names)):
            raise ValueError(UNLIKE_PATTERNS)


def declared_fields(cls: type) -> list[str]:
    """The attributes that every instance has once it is made."""
    if dataclasses.is_dataclass(cls):
        return [each.name for each in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ()))


def further_attributes(cls: type, names: Iterable[Any]) -> tuple[Any, ...]:
    """Those that are no fields of a dataclass. As in a module, only the arrays there are leaves."""
    fields = declared_fields(cls) if dataclasses.is_dataclass(cls) and is_record_class(cls) else None
    return () if fields is None else tuple(name for name in names if name not in fields)


@_once_a_class
def slots_of(cls: type) -> dict[str, Any]:
    """The descriptor of each slot, those of base classes first."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    }


def attributes_of(x: Any) -> dict[str, Any]:
    """Its slots that are set, and then its `__dict__`. No property or `__getattr__` runs."""
    found = {}
    for name, slot in slots_of(type(x)).items():
        try:
            found[name] = slot.__get__(x)
        except AttributeError:
            continue
    found.update(vars(x) if type(x).__dictoffset__ else ())
    found.pop(TYPE_ARGUMENTS, None)
    return found


def set_attributes(record: Any, attributes: dict[str, Any]) -> None:
    """Runs no property or `__setattr__`, since names may come from a file. Raises KeyError for one with no place."""
    if isinstance(record, Model):
        live_models[id(record)] = record
    slots = slots_of(type(record))
    for name, value in attributes.items():
        if name in slots or not type(record).__dictoffset__:
            slots[name].__set__(record, value)
        else:
            vars(record)[name] = value


def new_record(cls: type, attributes: dict[str, Any]) -> Any:
    """None of the class's own code runs."""
    made = _allocator(cls)(cls)
    set_attributes(made, attributes)
    return made


def parts_of(x: Any) -> Parts | None:
    """The items, entries or attributes of a container, or None for a leaf."""
    if isinstance(x, dict):
        return x if type(x) is dict else dict(x.items())
    if isinstance(x, list | tuple | deque):
        return dict(enumerate(x))
    if pattern_names(type(x)):
        return {"data": x.data}
    if not _is_record(x) or isinstance(x, Sealed | Unallocated | Wrapper) or hasattr(type(x), "__dlpack__"):
        return None
    attributes = attributes_of(x)
    is_function = "__wrapped__" in attributes and not isinstance(x, Model)
    return None if is_function else attributes


def rebuilt(x: Any, parts: Parts) -> Any:
    """A container like `x` with other parts under the same keys. What cannot be a sparse matrix's data replaces it."""
    if pattern_names(type(x)) and getattr(parts["data"], "ndim", None) != x.data.ndim:
        return parts["data"]
    if pattern_names(type(x)) and parts["data"] is x.data:
        return x
    if isinstance(x, tuple):
        made = tuple.__new__(type(x), parts.values())
        set_attributes(made, attributes_of(x) | _mirrors(x, parts))
        return made
    made = _shallow_copy(x)
    set_parts(made, parts)
    return made


def rebuild_all(containers: list[tuple[Any, Parts]], made: dict[int, Any]) -> None:
    """Adds a copy of each to `made`, which goes by identity. The copies hold what `made` has for their parts.

    Tuples are made after their items, and all else before, so cycles are kept.
    """
    tuples = {id(x): x for x, _ in containers if isinstance(x, tuple)}
    changeable = [(x, parts) for x, parts in containers if id(x) not in tuples]
    made.update({id(x): _shallow_copy(x) for x, _ in changeable})
    waiting = list(tuples.values())
    while waiting:
        if unmade := [item for item in waiting[-1] if id(item) in tuples and id(item) not in made]:
            waiting += unmade
        elif id(x := waiting.pop()) not in made:
            made[id(x)] = rebuilt(x, {key: made.get(id(item), item) for key, item in enumerate(x)})
    for x, parts in changeable:
        set_parts(made[id(x)], {key: made.get(id(part), part) for key, part in parts.items()})


def _shallow_copy(x: Any) -> Any:
    if names := pattern_names(type(x)):  # SciPy sorts a pattern in place, which would spoil a matrix that shared it
        return new_record(type(x), attributes_of(x) | {name: copy.deepcopy(getattr(x, name)) for name in names})
    if _is_record(x) and not isinstance(x, Sealed):  # its own way to copy might share, drop or renew parts
        return new_record(type(x), attributes_of(x))
    made = copy.copy(x)
    if isinstance(x, dict) and getattr(x, "__dict__", None) is x:  # its entries are also its attributes
        object.__setattr__(made, "__dict__", made)
    return made


def set_parts(x: Any, parts: Parts) -> None:
    """Of any container but a tuple."""
    if isinstance(x, dict | list | deque):
        set_attributes(x, _mirrors(x, parts))
        for key, part in parts.items():
            x[key] = part
    else:
        set_attributes(x, parts)


def at(tree: Any, path: tuple[Any, ...]) -> Any:
    """None if nothing is there."""
    for key in path:
        tree = (WITH_PATTERNS.parts_of(tree) or {}).get(key)
    return tree


def put(tree: Any, path: tuple[Any, ...], value: Any) -> Any:
    """Replaces a part in place, but makes tuples anew. Returns the tree."""
    for length in reversed(range(len(path))):
        holder, changed = at(tree, path[:length]), {path[length]: value}
        if not isinstance(holder, tuple):
            set_parts(holder, changed)
            return tree
        value = rebuilt(holder, dict(enumerate(holder)) | changed)
    return value


def _mirrors(x: Any, parts: Parts) -> dict[str, Any]:
    """What these parts make of the attributes by which a subclass of a built-in container also reaches its own."""
    if not (attributes := attributes_of(x)) or getattr(x, "__dict__", None) is x:
        return {}
    own = {key: part for key, part in (parts_of(x) or {}).items() if is_array(part) or parts_of(part) is not None}
    replaced = {id(own[key]): part for key, part in parts.items() if key in own}
    return {name: replaced[id(each)] for name, each in attributes.items() if id(each) in replaced}


class Reader:
    """How a walk sees Python's objects. The compiler has another, which sees staged values too."""

    def parts_of(self, x: Any) -> Parts | None:
        return parts_of(x)

    def type_of(self, x: Any) -> type:
        return type(x)

    def dtype_of(self, x: Any) -> np.dtype | None:
        """None for anything but an array."""
        return x.dtype if is_array(x) or isinstance(x, Unallocated) else None

    def memory_of(self, array: Any) -> Any:
        """A real array that lies where this one does, or None if this one shares its memory with no other."""
        return None if isinstance(array, Unallocated) else array


class ReaderOfPatterns(Reader):
    """Sees all the attributes of a sparse matrix, for what must store or copy the whole of it."""

    def parts_of(self, x: Any) -> Parts | None:
        return attributes_of(x) if pattern_names(type(x)) else parts_of(x)


PYTHON, WITH_PATTERNS = Reader(), ReaderOfPatterns()


class Part(NamedTuple):
    path: tuple[Any, ...]
    value: Any
    dtype: np.dtype | None  # of an array
    owner: Any  # the nearest model that holds it, or None
    is_buffer: bool
    is_frozen: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_array(self) -> bool:
        return self.dtype is not None

    @property
    def is_parameter(self) -> bool:
        return self.dtype is not None and self.dtype.kind in "fc" and not self.is_buffer


def parts_in(tree: Any, reader: Reader = PYTHON, *, by_every_path: bool = False) -> Iterator[Part]:
    """The tree and everything in it, each before what it holds.

    A container that is reached twice is entered once. With `by_every_path` it is entered again, unless from inside.
    """
    pending = [Part((), tree, reader.dtype_of(tree), None, False, False)]
    entered: dict[int, tuple[Any, ...]] = {}
    while pending:
        part = pending.pop()
        if (children := reader.parts_of(part.value)) is None:
            yield part
            continue
        if not isinstance(part.value, tuple):
            earlier = entered.get(id(part.value))
            if earlier is not None and (not by_every_path or part.path[: len(earlier)] == earlier):
                continue
            entered[id(part.value)] = part.path
        yield part
        owner, is_frozen, buffers = part.owner, part.is_frozen, ()
        if issubclass(reader.type_of(part.value), Model):
            owner, is_frozen, buffers = part.value, children.get(FROZEN) is True, children.get(BUFFERS) or ()
        for key, child in reversed(children.items()):
            is_buffer = part.is_buffer or key in buffers
            pending.append(Part((*part.path, key), child, reader.dtype_of(child), owner, is_buffer, is_frozen))


def behind(x: Any) -> Iterator[Any]:
    """All that an object holds which is not among its parts, such as the items of a set or what a function captured.

    Globals and the attributes of classes belong to the program. Only the layers on the class of a record count.
    """
    if (parts := parts_of(x)) is None:
        pending = list(_held_by(x))
    elif isinstance(x, Model) or _is_record(x):
        pending = list(_layers_on_class(x).values())
    elif type(x) is dict:
        pending = [key for key in x if not isinstance(key, str | int)]
    elif type(x) in (tuple, list):
        pending = []
    else:  # a subclass of a built-in container, whose attributes may mirror its entries
        own = set(map(id, parts.values()))
        pending = [each for each in attributes_of(x).values() if id(each) not in own]
    return _reached(pending, x)


def _reached(pending: list[Any], holder: Any) -> Iterator[Any]:
    seen = {id(holder), *map(id, pending)}
    for each in pending:
        yield each
        for held in _held_by(each):
            if id(held) not in seen:
                seen.add(id(held))
                pending.append(held)


def _layers_on_class(record: Any) -> dict[str, Any]:
    """The class attributes that hold parameters of another kind of model, which someone will expect to be trained."""
    found, hidden = {}, set(attributes_of(record))
    for base in type(record).__mro__[:-1]:
        for name, value in vars(base).items():
            layers = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            others = [each for each in layers if issubclass(type(each), Model) and not isinstance(each, base)]
            if others and name not in hidden and any(p.is_parameter and not p.is_frozen for p in parts_in(others)):
                found[name] = value
        hidden.update(vars(base))
    return found


def _held_by(x: Any) -> Iterable[Any]:
    if isinstance(x, (*_SHARED_BY_ALL, Sealed, Unallocated)) or type(x).__module__.startswith("numpy.random."):
        return ()
    if isinstance(x, FunctionType):
        return x.__defaults__, x.__kwdefaults__, x.__closure__, vars(x)
    if isinstance(x, Wrapper):
        return [attributes_of(x).get("__wrapped__")]
    if is_array(x):
        return x.flat if x.dtype.kind == "O" else ()
    return gc.get_referents(x)


def hides_arrays(x: Any, only_floats: bool = False) -> bool:
    """Whether there are arrays in it that a walk over its parts would miss. Another library's tensor is one."""
    for each in behind(x) if is_array(x) else [x, *behind(x)]:
        if not is_array(each):
            if hasattr(type(each), "__dlpack__"):
                return True
        elif each.size and each.dtype.kind in ("fc" if only_floats else "biufc"):
            return True
    return False


def hidden_arrays(tree: Any) -> str | None:
    """The complaint about the first part of a model that holds arrays which could not be saved, mapped or moved."""
    found = (part for part in parts_in(tree) if _is_in_model(part) and hides_arrays(part.value))
    return next(map(complaint_about, found), None)


def _is_in_model(part: Part) -> bool:
    return part.owner is not None or isinstance(part.value, Model)


def unmappable_arrays(tree: Any) -> str | None:
    """As `hidden_arrays`, for any structure. A leaf that is mapped as a whole may hold what it likes."""
    among_settings: set[int] = set()
    for part in parts_in(tree):
        parts = parts_of(part.value)
        is_mapped_whole = parts is None and part.owner is None and id(part.value) not in among_settings
        if not is_mapped_whole and hides_arrays(part.value):
            return complaint_about(part)
        if parts and part.owner is None:
            further = [parts[name] for name in further_attributes(type(part.value), parts)]
            among_settings.update(id(each.value) for each in parts_in(further) if each.path)
    return None


def unreachable_arrays(tree: Any) -> str | None:
    """As `hidden_arrays`, for compiled code, which cannot look into a deque or an ordered dict either."""
    return next((complaint_about(part) for part in parts_in(tree) if is_out_of_reach(part.value, False)), None)


def untrainable_arrays(tree: Any, is_exempt: Callable[[Any], bool] = lambda _: False) -> str | None:
    """As `unreachable_arrays`, for only the floats that are neither buffers nor frozen."""
    trained = (part for part in parts_in(tree) if not (part.is_buffer or part.is_frozen))
    found = (part for part in trained if is_out_of_reach(part.value, True) and not is_exempt(part.value))
    return next(map(complaint_about, found), None)


def is_out_of_reach(x: Any, only_floats: bool) -> bool:
    """Whether it is or holds an array that compiled code would not find."""
    if only_floats and _is_of_array_subclass(x) and x.dtype.kind in "fc":
        return True
    if parts_of(x) is not None and not compiles(type(x)):
        if any(each.is_parameter if only_floats else each.is_array for each in parts_in(x)):
            return True
    return hides_arrays(x, only_floats)


def is_within_reach(tree: Any) -> bool:
    """Whether none of the tests above has anything to complain of."""
    return not any(is_out_of_reach(part.value, floats) for part in parts_in(tree) for floats in (False, True))


def _is_of_array_subclass(x: Any) -> bool:
    return isinstance(x, np.ndarray) and type(x) is not np.ndarray


def complaint_about(part: Part) -> str:
    kind = type(part.value).__name__
    what = f"the {kind} at {part.name!r}" if part.path else f"this {kind}"
    if hasattr(type(part.value), "__dlpack__") and not is_array(part.value):
        return f"{what} would be left out; convert it to a NumPy array"
    if _is_of_array_subclass(part.value):
        return f"{what} would be left out; convert it with `np.asarray`"
    if _is_record(part.value) and (names := ", ".join(map(repr, _layers_on_class(part.value)))):
        return f"{names} on the class of {what} would be left out; set it in `__init__`, or freeze it"
    if type(part.value) is dict:
        return f"the arrays in the keys of {what} would be left out; make them its values"
    if parts_of(part.value) is not None and hides_arrays(part.value):
        return f"the arrays in the attributes of {what} would be left out; make them its items, or use a dataclass"
    if callable(part.value):
        return f"the arrays that {what} holds would be left out; make it a module, with them as parameters or buffers"
    return f"the arrays in {what} would be left out; hold them in a plain list, tuple or dict"
