"""Sends a call to another process, and brings back its result together with what it has changed.

Pickling numbers the objects that it meets, and unpickling numbers their copies alike. So a reply can refer to the
caller's own objects.
"""

from __future__ import annotations

import contextlib
import io
import pickle
import random
import sys
import sysconfig
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pyspark import cloudpickle

from lantern import arrays, trees
from lantern._runtime import MISSING
from lantern.compiler.boundary.actions import itself, update_attribute, update_cell, update_global
from lantern.distributed.matrix import Matrix
from lantern.spark._pickling import Pickler
from lantern.wrapper import Wrapper

Refer = Callable[[Any], Any]  # gives what stands for an object that does not travel, or None
_GENERATORS = np.random.BitGenerator, np.random.RandomState, random.Random
_registry_lock = threading.RLock()


def _is_users(module: str) -> bool:
    """An executor that imported it would not see the values that the driver has given its globals."""
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = not path or "-packages" in path or path.startswith(sysconfig.get_path("stdlib"))
    return module.partition(".")[0] != "lantern" and not is_installed


def _view(memory: np.ndarray, start: int, shape: Any, dtype: np.dtype, strides: Any, is_writeable: bool) -> np.ndarray:
    view = np.ndarray(shape, dtype, memory, start, strides)
    view.flags.writeable = is_writeable
    return view


@contextlib.contextmanager
def _by_value(module: ModuleType) -> Iterator[None]:
    with _registry_lock:
        is_new = module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            if is_new:
                cloudpickle.unregister_pickle_by_value(module)


class _Sender(Pickler):
    """Of a module of the user's, it sends only the attributes among the `names` that code mentions."""

    def __init__(self, refer: Refer, views: dict[int, tuple[Any, ...]], names: set[str]) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.refer, self.views, self.names, self.left_out = refer, views, names, set[str]()

    def persistent_id(self, obj: Any) -> Any:
        return self.refer(obj)

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self.views:
            return _view, self.views[id(obj)]
        if isinstance(obj, Matrix):  # what the driver holds goes whole to every worker
            return itself, (obj._own,)
        if isinstance(obj, CodeType):
            self.names.update(_names_in(obj))
        if isinstance(obj, ModuleType) and _is_users(obj.__name__):
            self.left_out |= vars(obj).keys() - self.names
            named = {name: x for name, x in vars(obj).items() if name in self.names and not name.startswith("__")}
            return ModuleType, (obj.__name__,), named
        if isinstance(obj, FunctionType | Wrapper | type) and _is_users(module := str(obj.__module__)):
            with _by_value(sys.modules[module]):
                return super().reducer_override(obj)
        return super().reducer_override(obj)

    def dumped(self, value: Any) -> tuple[bytes, dict[int, Any]]:
        """With the objects that it has met, by their numbers."""
        self.dump(value)
        if not self.names.isdisjoint(self.left_out):
            return _Sender(self.refer, self.views, self.names).dumped(value)
        return self.file.getvalue(), dict(self.memo.copy().values())


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(x) if isinstance(x, CodeType) else {x} for x in code.co_consts if isinstance(x, CodeType | str))
    return set(code.co_names).union(*inner)


class _Receiver(pickle.Unpickler):
    def __init__(self, data: bytes, find: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.find = find

    def persistent_load(self, reference: Any) -> Any:
        return self.find(reference)


class Sent:
    """The caller's side."""

    def __init__(self, value: Any, refer: Refer) -> None:
        self.data, self.objects = _Sender(refer, {}, set()).dumped(value)
        found = {id(x): x for x in self.objects.values() if type(x) is np.ndarray and not x.dtype.hasobject}
        if groups := [[found[key] for key in group] for group in arrays.overlapping(found) if len(group) > 1]:
            views = {key: view for group in groups for key, view in _as_views(group).items()}
            self.data, self.objects = _Sender(refer, views, set()).dumped(value)

    def take_reply(self, reply: bytes, find: Callable[[Any], Any]) -> Any:
        result, changes = _Receiver(reply, lambda x: self.objects[x] if type(x) is int else find(x)).load()
        for target, state in changes:
            _restore(target, state)
        return result


def _as_views(group: list[np.ndarray]) -> dict[int, tuple[Any, ...]]:
    """Arrays that share memory must do so on the other side too."""
    starts, ends = zip(*map(arrays.byte_bounds, group), strict=True)
    owner = max(group, key=lambda x: x.flags.writeable)
    memory = arrays.view_at(owner, min(starts), (max(ends) - min(starts),), np.dtype(np.uint8), (1,))
    return {
        id(x): (memory, arrays.address(x) - min(starts), x.shape, x.dtype, x.strides, x.flags.writeable) for x in group
    }


class Received:
    """The side that runs the call."""

    def __init__(self, data: bytes, find: Callable[[Any], Any]) -> None:
        receiver = _Receiver(data, find)
        self.value, self.objects = receiver.load(), receiver.memo.copy()
        self.states = {number: state for number, x in self.objects.items() if (state := _state_of(x)) is not None}

    def reply(self, result: Any, refer: Refer) -> bytes:
        changes = [(self.objects[n], _change(self.objects[n], before)) for n, before in self.states.items()]
        changed = [(target, change) for target, change in changes if change is not None]
        return self.pickled((result, changed), refer)

    def pickled(self, reply: tuple[Any, list[Any]], refer: Refer) -> bytes:
        numbers = {id(x): number for number, x in self.objects.items()}
        return _Sender(lambda x: numbers[id(x)] if id(x) in numbers else refer(x), {}, set()).dumped(reply)[0]


def _state_of(x: Any) -> Any:
    """Enough to tell later whether it has changed, or None if it cannot."""
    if isinstance(x, np.ndarray):
        return zlib.crc32(x.ravel("K").view(np.uint8).data) if x.flags.writeable and not x.dtype.hasobject else None
    if isinstance(x, _GENERATORS):
        return pickle.dumps(generator_state(x))
    if isinstance(x, list | deque | set | dict):
        return [part for pair in x.items() for part in pair] if isinstance(x, dict) else list(x)
    if isinstance(x, FunctionType):
        return _variables_of(x) if x.__module__ == "__main__" or x.__globals__ is not _globals_of(x) else None
    if isinstance(x, ModuleType):
        return None if sys.modules.get(x.__name__) is x else dict(vars(x))
    is_data = trees.is_record_class(type(x)) and not isinstance(x, Wrapper)
    return trees.attributes_of(x) if is_data or trees.pattern_names(type(x)) else None


def _globals_of(function: FunctionType) -> Any:
    return getattr(sys.modules.get(function.__module__), "__dict__", None)


def _variables_of(function: FunctionType) -> dict[Any, Any]:
    """Globals by name, and cells by number."""
    found: dict[Any, Any] = dict(function.__globals__)
    for number, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            found[number] = cell.cell_contents
    return found


def _change(x: Any, before: Any) -> Any:
    after = _state_of(x)
    if isinstance(before, dict):
        keys = [key for key in {**before, **after} if before.get(key, MISSING) is not after.get(key, MISSING)]
        return {key: (after[key],) if key in after else () for key in keys if key != "__warningregistry__"} or None
    if isinstance(before, list):
        return None if list(map(id, before)) == list(map(id, after)) else after
    return None if before == after else np.array(x) if isinstance(x, np.ndarray) else generator_state(x)


def _restore(target: Any, state: Any) -> None:
    if isinstance(target, np.ndarray):
        target[...] = state
    elif isinstance(target, _GENERATORS):
        set_generator_state(target, state)
    elif isinstance(target, list | deque | set | dict):
        target.clear()
        add = target.update if isinstance(target, set | dict) else target.extend
        add(dict(zip(state[::2], state[1::2], strict=True)) if isinstance(target, dict) else state)
    else:
        for key, held in state.items():
            value = held[0] if held else MISSING
            if not isinstance(target, FunctionType):
                update_attribute(key, target, value)
            elif isinstance(key, str):
                update_global(key, target.__globals__, value)
            else:
                update_cell("", (target.__closure__ or ())[key], value)


def generator_state(x: Any) -> Any:
    if isinstance(x, np.random.BitGenerator):
        return x.state
    return x.getstate() if isinstance(x, random.Random) else x.get_state(legacy=False)


def set_generator_state(x: Any, state: Any) -> None:
    if isinstance(x, np.random.BitGenerator):
        x.state = state
    else:
        (x.setstate if isinstance(x, random.Random) else x.set_state)(state)
