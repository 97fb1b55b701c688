"""Finds the Python function behind one of Catalyst's, and gives Spark its model as it is now."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import _parse_datatype_json_string
from pyspark.sql.udf import _wrap_function

from lantern.spark._flare.java import Java, copy_of, items, mapping_of
from lantern.spark._tasks import Shipped, shipped_in
from lantern.spark._udf import OverBatch

_HEAD = 1 << 12  # bytes of a pickle, which hold its label


def _shipped_of(node: Java) -> Shipped | None:
    function = node.func()
    if found := shipped_in(bytes(function.command().take(_HEAD).unsafeArray())):
        return found
    for broadcast in function.broadcastVars():  # Spark moves a large pickle into a file
        with open(broadcast.value().path(), "rb") as file:
            if found := shipped_in(file.read(_HEAD)):
                return found
    return None


def lantern_udf_of(node: Java) -> Any:
    shipped = _shipped_of(node)
    return shipped.function if shipped and isinstance(shipped.function, OverBatch) else None


def _python_calls(node: Java) -> Iterator[Java]:
    if node.nodeName() == "PythonUDF":
        yield node
    for child in items(node.children()):
        yield from _python_calls(child)


def udfs_in(plan: Java) -> list[tuple[Java, Shipped]]:
    """Those of Lantern's, in an optimised plan. What is under a cached table has been computed already."""
    if "ArrowEvalPython" not in plan.treeString():
        return []
    found = [each for x in (*items(plan.children()), *items(plan.subqueries())) for each in udfs_in(x)]
    if plan.nodeName() == "ArrowEvalPython":
        calls = (x for udf in items(plan.udfs()) for x in _python_calls(udf))
        found += [
            (x, shipped) for x in calls if (shipped := _shipped_of(x)) and isinstance(shipped.function, OverBatch)
        ]
    return found


def with_current_models(session: SparkSession, plan: Java) -> Java:
    """Spark pickled each function, with all that it reads, when it was first used."""
    pairs = []
    for node, shipped in udfs_in(plan):
        returned = _parse_datatype_json_string(node.dataType().json())
        pairs.append((node, copy_of(session, node, 1, _wrap_function(session.sparkContext, shipped, returned))))
    return plan.transformAllExpressionsWithSubqueries(mapping_of(session, pairs)) if pairs else plan
