"""Strings that Python would make at run time, as calls of the host's: literal pieces, and single values in a format."""

from __future__ import annotations

import dataclasses
import operator
import re
import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.actions import concatenate, decode, filled, formatted, make_object
from lantern.errors import CompileError
from lantern.exporting.specs import HostPlan, NodeSpec, amended

_MAKERS = (str, repr, format, operator.add, operator.mod, concatenate, formatted, filled, decode)
# What csrc/host/formats.cpp implements.
_FORMAT = re.compile(
    r"(?!(0[<>^=]|(.?[<>^=])?[-+ ]?0).*[,_])(?!.*[,_][xXob]$)(.?[<>^=])?[-+ ]?\d*[,_]?(\.\d+)?[sdxXobeEfFgG%]?"
)
_PERCENT = re.compile(r"%([-+ 0]*)(\d*)(\.\d+)?(.?)", re.S)
_PLAIN = (type(None), bool, int, float, str)


class NeedsPython(Exception):
    """Its argument says what for."""


class IsNotConstant(Exception):
    pass


def _call(function: str, children: Sequence[Layout] = (), text: str = "") -> Layout:
    return Layout(Kind.CALL, NodeSpec(function=function, text=text), children=children)


def joined(*pieces: Layout | str) -> Layout:
    children = [_call("join", text=each) if isinstance(each, str) else each for each in pieces if each]
    return children[0] if len(children) == 1 else _call("join", children)


def separated(pieces: Iterable[Layout], separator: Layout | str) -> Layout:
    return joined(*[each for piece in pieces for each in (separator, piece)][1:])


def makes_text(layout: Layout) -> bool:
    return layout.kind == Kind.CALL and layout.object in _MAKERS


def made_object(layout: Layout) -> tuple[type, dict[str, Layout]] | None:
    """The class and attributes, if the layout makes an instance."""
    if layout.kind != Kind.CALL or getattr(layout.object, "func", None) is not make_object:
        return None
    cls, names = layout.object.args
    return cls, dict(zip(names, layout.children, strict=True))


def constant_of(layout: Layout) -> Any:
    if layout.kind == Kind.CONSTANT:
        return layout.object
    if layout.kind == Kind.CALL:
        return layout.object(*map(constant_of, layout.children))
    if layout.kind == Kind.SEQUENCE and layout.object is tuple:
        return tuple(map(constant_of, layout.children))
    raise IsNotConstant


def _known(layout: Layout) -> Any:
    if layout.kind != Kind.CONSTANT:
        raise NeedsPython("a template that is made at run time")
    return layout.object


class Texts:
    def __init__(self, plan: HostPlan, in_file: Callable[[Layout], Layout]) -> None:
        self.plan, self.in_file = plan, in_file
        self.is_lenient = False

    def strictly(self, make: Callable[..., Layout], *arguments: Any) -> Layout:
        try:
            return make(*arguments)
        except NeedsPython as missing:
            remedy = "show numbers, strings, arrays, and tuples or lists of numbers, in the usual formats"
            raise CompileError(f"an exported program cannot write {missing} as text", remedy, self.plan.calls) from None

    def leniently(self, make: Callable[..., Layout], *arguments: Any) -> Layout:
        """For the message of an error, which is better with a gap than a reason to refuse the program."""
        self.is_lenient = True
        try:
            return make(*arguments)
        except NeedsPython:
            return joined("...")
        finally:
            self.is_lenient = False

    def made(self, function: Callable[..., str], given: Sequence[Layout]) -> Layout:
        if function in (operator.add, concatenate):
            return joined(*map(self.shown, given))
        if function is decode:
            return _call("decode", [self.in_file(given[0])])
        if function is formatted:
            conversion = _known(given[1])
            return self.shown(given[0], chr(conversion) if conversion > 0 else "", given[2])
        if function is format:
            return self.shown(given[0], "", *given[1:])
        if function in (str, repr) and len(given) == 1:
            return self.shown(given[0], "s" if function is str else "r")
        if function in (filled, operator.mod) and given[0].kind == Kind.CHOICE:
            made = (self.made(function, [each, *given[1:]]) if each.object else joined() for each in given[0].children)
            return amended(given[0], made)
        if function is filled:
            return self.filled(_known(given[0]), given[2:], _known(given[1]))
        if function is operator.mod:
            return self._percent(_known(given[0]), given[1])
        raise NeedsPython(f"what `{function.__name__}` makes")

    def filled(self, template: str, values: Sequence[Layout], names: Sequence[str] = ()) -> Layout:
        """As `str.format`. The last values are those of the names."""
        count = len(values) - len(names)
        fields = dict(zip([*map(str, range(count)), *names], values, strict=True))
        pieces: list[Layout | str] = []
        try:
            parsed = list(string.Formatter().parse(template))
        except ValueError:
            raise NeedsPython(f"the template {template!r}") from None
        automatic = map(str, range(len(parsed)))
        for literal, field, specification, conversion in parsed:
            pieces.append(literal)
            if field is not None:
                if (field := field or next(automatic)) not in fields:
                    raise NeedsPython(f"the field {{{field}}}")
                pieces.append(self.shown(fields[field], conversion or "", specification or ""))
        return joined(*pieces)

    def _percent(self, template: str, operand: Layout) -> Layout:
        is_tuple = operand.kind == Kind.SEQUENCE and operand.object is not list
        values, pieces, end = list(operand.children if is_tuple else [operand]), list[Layout | str](), 0
        for match in _PERCENT.finditer(template):
            flags, width, precision, code = match.groups("")
            pieces.append(template[end : match.start()])
            end = match.end()
            if match[0] == "%%":
                pieces.append("%")
                continue
            if not values or not code or code not in ("srfFeEgG" if precision else "srfFeEgGdixXo"):
                raise NeedsPython(f"the format {match[0]!r}")
            side = "<" if "-" in flags else "0=" if "0" in flags and code not in "sr" else ">"
            sign = "" if code in "sr" else "+" if "+" in flags else " " * (" " in flags)
            conversion = code if code in "sr" else "d" * (code in "di")
            pieces.append(
                self.shown(values.pop(0), conversion, side + sign + width + precision + code * (not conversion))
            )
        if values:
            raise NeedsPython(f"the template {template!r} with more values than it has places")
        return joined(*pieces, template[end:])

    def shown(self, layout: Layout, conversion: str = "", specification: Layout | str = "") -> Layout:
        """As a field of an f-string. The conversion "d" is `int`."""
        if isinstance(specification, Layout) and specification.kind == Kind.CONSTANT:
            specification = specification.object
        try:
            return self._shown(layout, conversion, specification)
        except NeedsPython:
            if not self.is_lenient:
                raise
            return self.shown(layout) if conversion or specification else joined("...")

    def _shown(self, layout: Layout, conversion: str, specification: Layout | str) -> Layout:
        if layout.kind == Kind.SHARED:
            return self.shown(layout.children[0], conversion, specification)
        if layout.kind == Kind.CHOICE:
            return amended(layout, (self.shown(each, conversion, specification) for each in layout.children))
        if layout.kind == Kind.CONSTANT and isinstance(specification, str):
            convert: Any = {"": lambda x: x, "s": str, "r": repr, "a": ascii, "d": int}[conversion]
            try:
                return joined(format(convert(layout.object), specification))
            except (TypeError, ValueError, OverflowError):
                pass  # the program may never get here, and raises if it does
        if conversion == "a" or (isinstance(specification, str) and not _FORMAT.fullmatch(specification)):
            raise NeedsPython("a value in the format " + ("!a" if conversion == "a" else repr(specification)))
        if makes_text(layout):
            value = self.made(layout.object, layout.children)
        elif layout.kind in (Kind.SEQUENCE, Kind.DICT, Kind.CALL):
            if specification and conversion not in ("s", "r"):
                raise NeedsPython("a container in a format")
            value, conversion = self._container(layout), ""
        else:
            self._require_plain(layout, conversion == "r", set())
            value = self.in_file(layout)
        pattern = joined(specification) if isinstance(specification, str) else self.shown(specification)
        return _call("format", [value, pattern], conversion)

    def _container(self, layout: Layout) -> Layout:
        items = [self.shown(each, "r") for each in layout.children]
        cls, attributes = made_object(layout) or (layout.object, {})
        if layout.kind == Kind.DICT:
            entries = (joined(f"{key!r}: ", item) for key, item in zip(layout.object, items, strict=True))
            return joined("{", separated(entries, ", "), "}")
        if cls is list:
            return joined("[", separated(items, ", "), "]")
        if cls is tuple:
            return joined("(", separated(items, ", "), ",)" if len(items) == 1 else ")")
        is_plain = isinstance(cls, type) and cls.__str__ is object.__str__ and cls.__format__ is object.__format__
        if is_plain and cls.__repr__.__module__ == "collections":
            name, fields = cls.__name__, dict(zip(layout.object._fields, items, strict=True))
        elif is_plain and dataclasses.is_dataclass(cls) and hasattr(cls.__repr__, "__wrapped__"):
            name, by_name = cls.__qualname__, dict(zip(attributes, items, strict=True))
            fields = {each.name: by_name[each.name] for each in dataclasses.fields(cls) if each.repr}
        else:
            raise NeedsPython(
                f"a {cls.__name__}" if made_object(layout) or layout.kind == Kind.SEQUENCE else "an object"
            )
        return joined(f"{name}(", separated((joined(f"{key}=", item) for key, item in fields.items()), ", "), ")")

    def _require_plain(self, layout: Layout, is_inside: bool, seen: set[int]) -> None:
        """The host writes numbers, strings, lists and tuples, and arrays that are inside nothing."""
        children = layout.children
        if layout.kind == Kind.REFERENCE:
            heap_class = self.plan.heap_classes[layout.index]
            if heap_class.type is not list:
                raise NeedsPython(f"a {heap_class.type.__name__}")
            children = [] if layout.index in seen else heap_class.fields
            seen.add(layout.index)
        elif layout.kind == Kind.ARRAY and is_inside:
            raise NeedsPython("the `repr` of an array")
        elif layout.kind == Kind.KNOWN:
            raise NeedsPython(f"a {type(self.plan.objects[layout.index]).__name__} from outside")
        elif layout.kind == Kind.SEQUENCE and layout.object is not tuple:
            raise NeedsPython(f"a {layout.object.__name__}")
        elif layout.kind == Kind.CONSTANT and type(layout.object) not in (*_PLAIN, object):
            raise NeedsPython(f"a {type(layout.object).__name__}")
        elif layout.kind in (Kind.ANY, Kind.GRADIENT):
            raise NeedsPython("an object")
        for child in children:
            self._require_plain(child, True, seen)
