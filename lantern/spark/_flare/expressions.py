"""Reads Catalyst's expressions."""

from __future__ import annotations

import contextlib
import decimal
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from py4j.java_gateway import get_field
from py4j.protocol import Py4JError

from lantern.queries import execution, kinds  # noqa: F401  (it declares the functions)
from lantern.queries.expressions import Expression, call, column, literal, test
from lantern.queries.functions.udfs import udf_call
from lantern.queries.kinds import Type, Types
from lantern.queries.lowering import OPTIONS
from lantern.queries.plans import Plan
from lantern.queries.problems import NotNative
from lantern.spark._flare.java import Java, items, text_of, type_from
from lantern.spark._flare.rewrites import REWRITES, kind_of
from lantern.spark._flare.udfs import lantern_udf_of
from lantern.spark._flare.zones import with_zones

_TRANSPARENT = {"Alias", "KnownFloatingPointNormalized", "KnownNotNull", "KnownNullable", "KnownNotContainsNull"}
_HINTS = {"BloomFilterMightContain", "DynamicPruningSubquery", "DynamicPruningExpression"}  # a join drops those rows
MOST_NESTED = 200


def name_of(named: Java) -> str:
    return str(named.exprId().id())


def type_of(node: Java) -> Type:
    return type_from(node.dataType().json())


def options_of(node: Java, paths: tuple[str, ...]) -> dict[str, str | None]:
    """Each path is a chain of methods, and the last names the option. One that older versions lack ends in "?"."""
    found = {}
    for path in paths:
        names = path.removesuffix("?").split(".")
        with contextlib.suppress(*([Py4JError] if path.endswith("?") else [])):
            found[names[-1]] = text_of(functools.reduce(lambda x, name: getattr(x, name)(), names, node))
    return found


class ExpressionReader:
    """`columns` are those of an operator's inputs."""

    def __init__(self, columns: Types, read_plan: Callable[[Java], Plan]) -> None:
        self.columns, self.read_plan = columns, read_plan

    def read(self, node: Java, depth: int = 0) -> Expression:
        kind = kind_of(node)
        if depth > MOST_NESTED:
            raise NotNative(f"an expression is nested more than {MOST_NESTED} deep")
        if kind == "AttributeReference":
            if (name := name_of(node)) not in self.columns:
                raise NotNative(f"the type {node.dataType().simpleString()} is not supported")
            return column(name, self.columns[name])
        if kind in _TRANSPARENT:
            return self.read(node.child(), depth)
        if kind == "Literal":
            return _literal(node)
        if kind in _HINTS:
            return test("And")
        if kind in ("And", "Or"):
            return _balanced(kind, [self.read(x, depth + 1) for x in _operands_of(node, kind)])
        if kind == "ScalarSubquery":
            return call("Subquery", type_of(node), plan=self.read_plan(node.plan()))
        if kind == "PythonUDF":
            return self._udf(node, depth)
        if kind not in (*OPTIONS, *REWRITES, "InSet", "AggregateExpression"):
            raise NotNative(f"the function `{node.prettyName()}` is not supported")
        arguments = [self.read(x, depth + 1) for x in items(node.children())]
        if kind == "PivotFirst":
            of = arguments[0].type
            arguments += [literal(_value(x, of), of) for x in items(node.pivotColumnValues())]
        if kind == "InSet":
            of = arguments[0].type
            kind, arguments = "In", [*arguments, *(literal(_value(x, of), of) for x in items(node.hset().toVector()))]
        if kind == "In" and len(arguments) > 2 and (null := literal(None, arguments[0].type)) in arguments[1:]:
            given = [x for x in arguments[1:] if x != null] or [null]
            return test("Or", _in([arguments[0], *given]), literal(None, kinds.BOOLEAN))
        if kind == "In":
            return _in(arguments)
        names = ("isDistinct",) if kind == "AggregateExpression" else OPTIONS.get(kind, ())
        found = with_zones(call(kind, type_of(node), *arguments, **options_of(node, names)))
        is_between_intervals = kind == "Cast" and found.type == arguments[0].type == kinds.DURATION
        if is_between_intervals and node.dataType().endField() < node.child().dataType().endField():
            raise NotNative("an interval is cast to a coarser one")
        return REWRITES[kind](node, found) if kind in REWRITES else found

    def _udf(self, node: Java, depth: int) -> Expression:
        if (udf := lantern_udf_of(node)) is None:
            raise NotNative(f"`{node.name()}` is a Python function that `lantern.spark.udf` did not make")
        if not node.udfDeterministic():
            raise NotNative(f"`{node.name()}` is marked as not deterministic")
        if not (given := items(node.children())):
            raise NotNative(f"`{node.name()}` is given no column")
        named = [x for x in given if x.nodeName() == "NamedArgumentExpression"]
        values = [*given[: len(given) - len(named)], *(x.value() for x in named)]
        return udf_call(udf, type_of(node), [self.read(x, depth + 1) for x in values], tuple(x.key() for x in named))


def _operands_of(node: Java, kind: str) -> Iterator[Java]:
    """Of a chain of ANDs or of ORs, in order."""
    waiting = [node]
    while waiting:
        if (x := waiting.pop()).nodeName() == kind:
            waiting += x.right(), x.left()
        else:
            yield x


def _balanced(kind: str, operands: list[Expression]) -> Expression:
    """So that a long chain does not nest deeply."""
    half = len(operands) // 2
    return test(kind, _balanced(kind, operands[:half]), _balanced(kind, operands[half:])) if half else operands[0]


def _in(arguments: list[Expression]) -> Expression:
    x, *given = arguments
    are_texts = kinds.is_text(x.type) and all(each.kind == "Literal" and each.value is not None for each in given)
    return test("InTexts" if are_texts and given and x.kind != "Literal" else "In", *arguments)


def _literal(node: Java) -> Expression:
    json, value = node.dataType().json(), node.value()
    if value is not None and json.startswith(('"interval year', '"interval month')):
        return literal((value, 0, 0), kinds.INTERVAL)
    if value is not None and json == '"interval"':
        return literal(tuple(get_field(value, name) for name in ("months", "days", "microseconds")), kinds.INTERVAL)
    type = type_from(json)
    if value is not None and pa.types.is_nested(type):
        return literal(pa.scalar(_for_arrow(value, node.dataType(), type), type), type)
    return literal(_value(value, type), type)


def _for_arrow(value: Any, declared: Java, type: Type) -> Any:
    """A nested literal, or a part of one."""

    def elements(array: Java, of: Java, element: Type) -> list[Any]:
        return [_for_arrow(x, of, element) for x in array.toObjectArray(of)]

    if value is None:
        return None
    if pa.types.is_list(type):
        return elements(value, declared.elementType(), type.value_type)
    if pa.types.is_map(type):
        keys = elements(value.keyArray(), declared.keyType(), type.key_type)
        return list(zip(keys, elements(value.valueArray(), declared.valueType(), type.item_type), strict=True))
    if pa.types.is_struct(type) and declared.typeName() == "struct":
        fields = [x.dataType() for x in declared.fields()]
        return tuple(_for_arrow(value.get(n, of), of, type[n].type) for n, of in enumerate(fields))
    return decimal.Decimal(f"{_value(value, type)}e{-type.scale}") if kinds.is_decimal(type) else _value(value, type)


def _value(value: Any, type: Type) -> Any:
    if value is None or pa.types.is_large_binary(type):
        return value if value is None else bytes(value)
    if pa.types.is_string(type) or type == kinds.STRING:
        try:
            return bytes(value.getBytes()).decode()
        except UnicodeError as error:
            raise NotNative("a literal is not valid UTF-8") from error
    if kinds.is_decimal(type):
        return int(value.toJavaBigDecimal().scaleb(type.scale, decimal.Context(prec=80)))
    if kinds.is_coded(type):
        raise NotNative(f"a literal of the type {type} is not supported")
    return float(np.float32(value)) if type == pa.float32() else value
