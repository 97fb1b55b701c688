"""Finds the Python function behind one of Catalyst's, and gives Spark its model as it is now."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import _parse_datatype_json_string
from pyspark.sql.udf import _wrap_function

from lantern.spark._flare.java import Java, copy_of, items, mapping_of
from lantern.spark._tasks import Shipped, label_in, shipped_in
from lantern.spark._udf import OverBatch

_HEAD = 1 << 12  # bytes of a pickle, which hold its label


def _head_of(node: Java) -> tuple[bytes, str | None]:
    """The start of its pickle, or nothing unless Lantern made the function. Also the file of a large pickle."""
    function = node.func()
    if label_in(head := bytes(function.command().take(_HEAD).unsafeArray())):
        return head, None
    for broadcast in function.broadcastVars():
        with open(path := broadcast.value().path(), "rb") as file:
            if label_in(head := file.read(_HEAD)):
                return head, path
    return b"", None


def _shipped_of(node: Java) -> Shipped | None:
    return shipped_in(_head_of(node)[0])


def lantern_udf_of(node: Java) -> Any:
    """A fitted stage's function is the copy that its `transform` gave to Spark. A udf's is the user's own."""
    head, path = _head_of(node)
    if not head:
        return None
    if (shipped := shipped_in(head)) and isinstance(shipped.function, OverBatch):
        return shipped.function
    # The file holds a pickle of the pickle's bytes.
    pickled = pickle.loads(Path(path).read_bytes()) if path else bytes(node.func().command().unsafeArray())
    function = pickle.loads(pickled)[0].function
    return None if isinstance(function, OverBatch) else function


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
