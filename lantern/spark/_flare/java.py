"""Scala's collections and Spark's types, from Python. Each call of a Java method costs a round trip."""

from __future__ import annotations

import functools
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql.pandas.types import to_arrow_type

from lantern.queries import kinds
from lantern.queries.problems import NotNative

Java = Any


def items(sequence: Java) -> list[Any]:
    return [sequence.apply(n) for n in range(sequence.size())]


def text_of(x: Any) -> str | None:
    """Of a value that a method gave, or of what an `Option` holds."""
    text = str(x).lower() if isinstance(x, bool) else str(x)
    return None if text == "None" else text[5:-1] if text.startswith("Some(") else text


def jvm_of(session: SparkSession) -> Java:
    return session._jvm


def frame_of(session: SparkSession, plan: Java) -> DataFrame:
    return DataFrame(
        getattr(jvm_of(session), "org.apache.spark.sql.classic.Dataset").ofRows(session._jsparkSession, plan), session
    )


def mapping_of(session: SparkSession, pairs: list[tuple[Java, Java]]) -> Java:
    """A Scala map, which is also the partial function that Catalyst's transformations take."""
    mapping = getattr(jvm_of(session), "scala.collection.mutable.HashMap")()
    for old, new in pairs:
        mapping.update(old, new)
    return mapping


def copy_of(session: SparkSession, node: Java, position: int, replacement: Java) -> Java:
    """With another argument of its constructor."""
    arguments = session.sparkContext._gateway.new_array(jvm_of(session).Object, node.productArity())  # type: ignore[union-attr]
    for n in range(len(arguments)):
        arguments[n] = replacement if n == position else node.productElement(n)
    return node.makeCopy(arguments)


@functools.lru_cache(maxsize=1024)
def type_from(json: str) -> pa.DataType:
    try:
        return engine_type(types._parse_datatype_json_string(json))
    except (TypeError, ValueError, ImportError, PySparkException) as error:
        raise NotNative(f"the type {json[:60]} is not supported") from error


def engine_type(given: types.DataType) -> pa.DataType:
    if isinstance(given, types.StringType) and given.collation != "UTF8_BINARY":
        raise NotNative(f"the collation {given.collation} is not supported")
    if isinstance(given, types.StringType | types.BinaryType):
        return kinds.STRING if isinstance(given, types.StringType) else pa.large_binary()
    if isinstance(given, types.DayTimeIntervalType) and (given.startField, given.endField) != (given.DAY, given.SECOND):
        return kinds.DURATION
    found = to_arrow_type(given._as_nullable(), timezone="UTC", error_on_duplicated_field_names_in_struct=True)
    if (
        pa.types.is_time(found)
        or isinstance(given, types.VariantType)
        or (pa.types.is_timestamp(found) and found.unit != "us")
    ):
        raise NotNative(f"the type {given.simpleString()} is not supported")
    return found
