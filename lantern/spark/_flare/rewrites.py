"""Catalyst's expressions that the engine knows by another name, or in terms of others."""

from __future__ import annotations

from collections.abc import Callable

from lantern.queries import kinds
from lantern.queries.expressions import Expression, call, literal, test, when
from lantern.queries.plans import Plan, Project
from lantern.queries.problems import NotNative
from lantern.spark._flare.java import Java, items

_ML_FUNCTIONS = "org.apache.spark.sql.ml.InternalFunctionRegistration$"  # its only udfs convert vectors


def kind_of(node: Java) -> str:
    """A call of a static method goes by its class and name, such as `Base64.encode`."""
    kind = node.nodeName()
    if kind == "StaticInvoke":
        return f"{node.objectName().rpartition('.')[2]}.{node.functionName()}"
    if kind == "ScalaUDF" and node.function().getClass().getName().startswith(_ML_FUNCTIONS):
        takes, gives = (x.dataType().typeName() for x in (node.children().head(), node))
        return {("vector", "array"): "VectorToArray", ("array", "vector"): "ArrayToVector"}.get((takes, gives), kind)
    return kind


def _likes(node: Java, x: Expression) -> Expression:
    tests = [
        call("Like", kinds.BOOLEAN, x.arguments[0], literal(_text(pattern), kinds.STRING), escapeChar="\\")
        for pattern in items(node.patterns())
    ]
    if x.kind.startswith("Not"):
        tests = [test("Not", each) for each in tests]
    return test("And" if x.kind.endswith("All") else "Or", *tests)


def _text(given: Java) -> str | None:
    return None if given is None else given.toString()


def _size(node: Java, x: Expression) -> Expression:
    return call("Coalesce", x.type, x, literal(-1, x.type)) if node.legacySizeOfNull() else x


def _locate(node: Java, x: Expression) -> Expression:
    start = x.arguments[2]
    is_known = start.kind == "Literal" and start.value is not None
    return x if is_known else when(test("IsNull", start), literal(0, x.type), x)


def _element_at(node: Java, x: Expression) -> Expression:
    """Only `split_part` has a default. No part is null, so a null among given arguments means that there is none."""
    if node.defaultValueOutOfBound().isEmpty():
        return x
    if x.type != kinds.STRING or x.arguments[0].kind not in ("StringSplitSQL", "Literal"):
        raise NotNative("`element_at` with a default is not supported")
    default = literal(_text(node.defaultValueOutOfBound().get().value()), x.type)
    return call("Coalesce", x.type, x, when(test("And", *(test("IsNotNull", each) for each in x.arguments)), default))


def _struct_field(node: Java, x: Expression) -> Expression:
    """The optimiser merges scalar subqueries into one struct. Each field is then as cheap as a literal, once apart."""
    struct = x.arguments[0]
    plan = _with_field(struct.option("plan"), None, node.ordinal()) if struct.kind == "Subquery" else None
    return x if plan is None else call("Subquery", x.type, plan=plan)


def _with_field(plan: Plan, name: str | None, ordinal: int) -> Plan | None:
    """With a field of the struct in this column, or in its only one, in place of all columns."""
    if not isinstance(plan, Project):
        return None
    name = name or next(iter(plan.columns))
    struct = plan.columns[name]
    if struct.kind == "CreateNamedStruct":
        return Project(plan.child, {name: struct.arguments[2 * ordinal + 1]})
    return _with_field(plan.child, struct.name, ordinal) if struct.kind == "Column" else None


REWRITES: dict[str, Callable[[Java, Expression], Expression]] = {
    **dict.fromkeys(["LikeAll", "LikeAny", "NotLikeAll", "NotLikeAny"], _likes),
    "Size": _size,
    "StringLocate": _locate,
    "ElementAt": _element_at,
    "GetStructField": _struct_field,
}
