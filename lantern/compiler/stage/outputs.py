"""What compiled code hands to Python: results, exceptions, things to print, and changes to outside objects."""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any, NoReturn, cast

import numpy as np

from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.boundary.errstate import only_raising
from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.boundary.symbols import is_generated
from lantern.compiler.ir.builder import resolved
from lantern.compiler.ir.nodes import FALSE, TRUE, Value
from lantern.compiler.ir.types import INT, Array, is_complex, part_dtype, words
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import host
from lantern.compiler.ops.host import Meaning
from lantern.compiler.ops.memory import alloc, read
from lantern.compiler.stage.containers import (
    Container,
    Dict,
    LibraryObject,
    List,
    Object,
    Outside,
    Slot,
    current_journal,
)
from lantern.compiler.stage.error_modes import is_inside_library, raised_errors
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import Unreachable, speculation
from lantern.compiler.stage.positions import call_chain, refuse
from lantern.compiler.stage.raising import Classes, Raised, catcher_of, catchers, caught_classes, leaves_generator
from lantern.compiler.stage.representations import NumberRep
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.values import (
    UNBOUND,
    Bundle,
    Choice,
    Deferred,
    HeapGradient,
    NDArray,
    Number,
    Opaque,
    Reference,
    describe,
    is_static,
    usable,
)
from lantern.errors import CompileError

# Their answers depend on more than their arguments: on what is installed, or on the classes registered with an ABC.
_ASK_THE_PROCESS = (__import__, importlib.import_module, issubclass)


_slot_numbers = AttemptLocal(dict[Slot, int])


def number_layout(kind: type, at: int) -> Layout:
    return Layout(Kind.NUMBER, kind, at, part_dtype(np.dtype(kind)).itemsize, code=np.dtype(kind).kind)


def array_layout(type: Array, writeable: bool, at: int, sizes: Sequence[int] | None = None) -> Layout:
    sizes = [-1 if size is None else size for size in type.shape] if sizes is None else sizes
    dtype, sizes = type.dtype, [*sizes, *[2] * is_complex(type)]
    return Layout(Kind.ARRAY, dtype, at, part_dtype(dtype).itemsize, [], sizes, dtype.kind, type.contiguous, writeable)


class OutputWriter:
    """Lays values out as words. Containers that it meets are told to publish the `watcher` again when they change."""

    def __init__(self, watcher: Slot | None = None) -> None:
        self.watcher = watcher
        self.values: list[Value] = []
        self.word_count = 0
        self.containers: dict[Container, Layout | None] = {}

    def place(self, value: Value) -> int:
        self.values.append(value)
        self.word_count += words(value.type)
        return self.word_count - words(value.type)

    def final_layout(self, returned: Any) -> Layout:
        """Of what the whole program gives."""
        return self.layout(returned)

    def layout(self, x: Any) -> Layout:
        if is_static(x) and not (isinstance(x, tuple) and any(item is UNBOUND for item in x)):
            return Layout(Kind.CONSTANT, MISSING if x is UNBOUND else x)
        match usable(x):
            case Number():
                return number_layout(x.kind, [self.place(part) for part in NumberRep(x.kind).flatten(x)][0])
            case NDArray():
                return array_layout(x.value.layout, x.writeable, self.place(x.value))
            case Reference():
                return Layout(Kind.REFERENCE, at=self.place(x.value), index=x.heap_class.index)
            case tuple():
                return Layout(Kind.SEQUENCE, type(x), children=list(map(self.layout, x)))
            case slice():
                return self.call(slice, [x.start, x.stop, x.step])
            case Choice():
                children = [self.layout(x.alternatives.get(tag)) for tag in range(max(x.alternatives) + 1)]
                return Layout(Kind.CHOICE, at=self.place(x.tag), children=children)
            case Deferred():
                return self.call(x.function, x.arguments)
            case Bundle():
                return self.call(partial(x.make, x.cls), x.fields)
            case HeapGradient():
                return Layout(Kind.GRADIENT, None, self.place(x.epoch), x.level.number, [self.layout(x.snapshot)])
            case List() | Dict() | Object() | LibraryObject():
                return self.container(x)
        if (register := getattr(x, "register", None)) is None:
            refuse(f"{describe(x)} cannot leave compiled code", "return numbers, arrays and containers of them")
        return Layout(Kind.KNOWN, index=register)

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Layout:
        return Layout(Kind.CALL, function, children=list(map(self.layout, arguments)))

    def container(self, x: Container) -> Layout:
        if outside := next((each.outside for each in [x, *x.mirrors] if each.outside), None):
            current_journal().require_local(x)
            return Layout(Kind.KNOWN, index=outside.register)
        if x not in self.containers:
            index, self.containers[x] = len(self.containers), None
            if self.watcher:
                x.watchers[self.watcher] = None
            contents = {name: x.peek(name) for name in x.public_names} if isinstance(x, LibraryObject) else x.contents()
            children = list(map(self.layout, contents.values()))
            if isinstance(x, LibraryObject):
                built = Layout(Kind.CALL, x.maker(), children=children)
            elif isinstance(x, Object):
                built = Layout(Kind.CALL, partial(actions.make_object, x.cls, tuple(contents)), children=children)
            elif isinstance(x, Dict):
                built = Layout(Kind.DICT, tuple(contents), children=children)
                built = built if x.cls is dict else Layout(Kind.CALL, x.cls, children=[built])
            else:
                built = Layout(Kind.SEQUENCE, list, children=children)
            self.containers[x] = Layout(Kind.SHARED, index=index, children=[built])
        return self.containers[x] or x.move_to_heap("holds itself")


def send(
    label: str,
    receive: Callable[..., Any],
    arguments: tuple[Any, ...],
    slot: Slot | None = None,
    is_pure: bool = False,
    meaning: Meaning | None = None,
    raises: Classes = (),
) -> None:
    """Have Python call `receive`: at once, or with a slot, when the call ends. Only what it `raises` can be caught."""
    writer, slots = OutputWriter(slot), _slot_numbers()
    layout = Layout(Kind.SEQUENCE, tuple, children=list(map(writer.layout, arguments)))
    number = None if slot is None else slots.setdefault(slot, len(slots))
    mailbox, caught = actions.Mailbox(), tuple(filter(catcher_of, raises))
    if caught:
        receive = partial(actions.attempt, mailbox, caught, receive)
    if slot is None and catchers():
        receive = partial(actions.unless_caught, caught_classes(), receive)
    message = host.Message(label, layout, partial(actions.spread, receive), call_chain(), number, is_pure, meaning)
    host.send(*writer.values, message=message)
    if caught:
        _fill(label, failure := alloc(dtype=INT, zeroed=False), mailbox, 0)
        for position, kind in enumerate(caught, 1):
            require(ew.not_equal(read(failure), position), partial(actions.latest_failure, mailbox), kind=kind)


def fill_from_python(
    label: str,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    outputs: Sequence[NDArray],
    meaning: Meaning | None = None,
    raises: Classes = (),
) -> None:
    """At run time, copy the arrays that `function(*inputs)` returns into new arrays, which have no derivative."""
    mailbox = actions.Mailbox()
    compute = partial(actions.compute, mailbox, function)
    send(label, compute, tuple(inputs), is_pure=True, meaning=meaning, raises=raises)
    for position, output in enumerate(outputs):
        _fill(label, output.value, mailbox, position)


def _fill(label: str, array: Value, mailbox: actions.Mailbox, position: int) -> None:
    layout = array_layout(array.layout, True, 0)
    layout.is_filled = True
    receive = partial(actions.fill, mailbox, position)
    host.fill(array, message=host.Message(label, layout, receive, call_chain(), meaning=Meaning("fill", position)))


def tied_to(place: Fetched, fetch: Callable[[Any], Any], update: Callable[..., None]) -> Outside:
    """`update(key, object, value)` applies a write when the call ends."""

    def publish(slot: Slot) -> None:
        if isinstance(slot.container, LibraryObject) and slot.key not in slot.container.public_names:
            return
        slot.container.must_be_distinct()
        arguments, meaning = (Opaque(object, place.register), slot.peek()), Meaning("store", slot.key)
        send("a change to an outside object", partial(update, slot.key), arguments, slot, meaning=meaning)

    return Outside(place.register, fetch, publish)


def require(
    condition: Value,
    make: Callable[..., BaseException],
    *arguments: Any,
    kind: type | None = None,
    template: str | None = None,
) -> None:
    """Unless the condition holds at run time, raise what `make` gives, which is of that class or else of `kind`."""
    if resolved(condition) is not TRUE:
        raise_unless(condition, Raised(cast(type, kind or make), make, arguments, template, call_chain()))


def raise_unless(condition: Value, error: Raised, can_be_caught: bool = True) -> None:
    if (condition := resolved(condition)) is TRUE:
        return
    if issubclass(error.result_type, StopIteration) and (generator := leaves_generator(error.result_type)):
        if generator.is_library:
            return refuse_unless(
                condition, "a `StopIteration` passes through `map` or the like", "give `next` a default"
            )
        return require_that(condition, RuntimeError, "generator raised StopIteration")
    checked = ew.bitwise_or(ew.invert(speculation().guard), condition)
    catcher = catcher_of(error.result_type) if can_be_caught and error.result_type is not CompileError else None
    if catcher and catcher.is_in_reach:
        catcher.exit_unless(checked, error)
    else:
        writer = OutputWriter()
        layout = Layout(Kind.SEQUENCE, tuple, children=list(map(writer.layout, error.arguments)))
        make = partial(actions.spread, partial(actions.out_of_reach, error.function) if catcher else error.function)
        label, meaning = (CompileError if catcher else error.result_type).__name__, Meaning("raise", error.template)
        host.check(checked, *writer.values, message=host.Message(label, layout, make, error.calls, meaning=meaning))
    if condition is FALSE:
        raise Unreachable


def require_that(condition: Value, kind: type[BaseException], template: str, *arguments: Any) -> None:
    require(condition, partial(actions.formatted_error, kind, template), *arguments, kind=kind, template=template)


def require_within_limits(condition: Value, complaint: str) -> None:
    """An overflow that Python's own integers would not have. A handler that caught it would give another result."""
    if resolved(condition) is not TRUE:
        error = Raised(OverflowError, partial(OverflowError, complaint), (), complaint, call_chain())
        raise_unless(condition, error, can_be_caught=False)


def refuse_unless(condition: Value, problem: str, remedy: str) -> None:
    """A refusal that only the running program can decide on."""
    require(condition, partial(CompileError, problem, remedy), kind=CompileError)


def late_refusal(error: CompileError) -> Callable[[Value], None]:
    """The same for after staging: what emits the refusal, given the condition under which it applies."""
    make = partial(actions.spread, partial(CompileError, *error.args[:2]))
    message = host.Message("CompileError", OutputWriter().layout(()), make, call_chain(), meaning=Meaning("raise"))
    return lambda applies: host.check(ew.invert(applies), message=message)


def throw(kind: type[BaseException], template: str, *arguments: Any) -> NoReturn:
    """The program raises here. Arguments go into the template as in `str.format`."""
    require_that(FALSE, kind, template, *arguments)
    raise Unreachable


def rethrow(error: BaseException) -> NoReturn:
    error = error.with_traceback(None)
    require(FALSE, partial(actions.copy_of, error), kind=type(error))
    raise Unreachable


def _may_run_user_code(x: Any) -> bool:
    """Through a special method or a property. Of the user's objects, only enums and named tuples are constants."""
    if isinstance(x, BuiltinMethodType):
        return _may_run_user_code(x.__self__)
    kinds = set(map(type, x)) if isinstance(x, tuple | list | frozenset) else ()  # most long lists end here, quickly
    if any(issubclass(kind, enum.Enum | tuple | frozenset) for kind in kinds) and any(map(_may_run_user_code, x)):
        return True
    cls = x if isinstance(x, enum.EnumMeta) else type(x)
    return issubclass(cls, enum.Enum | tuple) and any(
        (name.endswith("_") or isinstance(member, property)) and _is_user_function(member)
        for base in cls.__mro__
        if base not in (tuple, object)
        for name, member in vars(base).items()
    )


def _is_user_function(member: Any) -> bool:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return isinstance(function, FunctionType) and not is_generated(function) and not is_foreign(function)


def natively(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Compute with constants now. If that raises, the program does when it gets here."""
    if function in _ASK_THE_PROCESS or any(isinstance(x, ModuleType) for x in arguments):
        arguments = (function, tuple(keywords), *arguments, *keywords.values())
        function, keywords = partial(current_steps().assume, actions.with_keywords), {}
    if any(map(_may_run_user_code, (*arguments, *keywords.values()))):
        current_steps().obstacle = "a method of a constant has run outside the compiler, which cannot see what it reads"
    met: list[str] = []
    try:
        with np.errstate(all="call", call=lambda error, _: met.append(error)):
            result = function(*arguments, **keywords)
        if met and not is_inside_library() and (errors := raised_errors()):
            with only_raising(errors):
                function(*arguments, **keywords)
        return result
    except Exception as error:
        failure = error
    rethrow(failure)
