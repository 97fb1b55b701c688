"""Chooses a reader for one of Spark's relations on files."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping

from pyspark.sql import SparkSession

from lantern.queries.plans import Plan, Scan
from lantern.queries.problems import NotNative, Trouble
from lantern.queries.readers.conforming import Rules
from lantern.queries.readers.parquet import Parquet
from lantern.spark._flare.expressions import name_of
from lantern.spark._flare.java import Java, items, type_from
from lantern.spark._flare.listers import SparkLister

_PACKAGE = "org.apache.spark.sql.execution.datasources"
_FORMATS = {f"{_PACKAGE}.parquet.ParquetFileFormat": "Parquet"}
# Each has the only value that the engine honours.
_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoredPathSegmentRegex": "^[._]",
    "spark.sql.files.archive.reader.enabled": "false",
}
_PARQUET_SETTINGS = {
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.enableVectorizedReader": "true",
    "spark.sql.parquet.fieldId.read.enabled": "false",
    "spark.sql.parquet.int96AsTimestamp": "true",
    "spark.sql.parquet.int96TimestampConversion": "false",
}
# Spark's index of the files applies these, or they only bear on the schema or on writing.
_HARMLESS_OPTIONS = frozenset(
    """path paths basepath pathglobfilter recursivefilelookup modifiedbefore modifiedafter timezone mergeschema
    compression ignoreinvalidpartitionpaths serialization.format maxrecordsperfile partitionoverwritemode
    __partition_columns""".split()
)
_SPECIAL_COLUMNS = {
    "__metadata_col": "the engine does not give the column _metadata",
    "EXISTS_DEFAULT": "the engine does not fill in a column's default",
    "__VARIANT_METADATA_KEY": "the engine does not read variants",
}


def file_scan(session: SparkSession, node: Java) -> Plan:
    relation = node.relation()
    is_on_files = relation.getClass().getName() == f"{_PACKAGE}.HadoopFsRelation"
    if not is_on_files or (format := _FORMATS.get(relation.fileFormat().getClass().getName())) is None:
        raise NotNative("the engine has no reader for this source")
    _require_settings(session, _SETTINGS)
    columns = _Columns(session, node)
    try:
        lister = SparkLister(session, node, columns.partitions)
        label = f"{format} {_name_of(node)}"
        source = Parquet(label, columns.types, lister, columns.stored, _parquet_rules(session, relation, columns))
    except Trouble as problem:
        raise NotNative(str(problem)) from problem
    return Scan(source, columns.fields)


class _Columns:
    """Those whose types the engine has."""

    def __init__(self, session: SparkSession, node: Java) -> None:
        self.is_case_sensitive = session._jsparkSession.sessionState().conf().caseSensitiveAnalysis()
        key = str if self.is_case_sensitive else str.lower
        partitions = [key(name) for name in node.relation().partitionSchema().fieldNames()]
        schema = node.schema().json()
        for mark, reason in _SPECIAL_COLUMNS.items():
            if f'"{mark}":' in schema:
                raise NotNative(reason)
        self.fields, self.types, self.stored, self.partitions = {}, {}, {}, {}
        for place, (attribute, given) in enumerate(
            zip(items(node.output()), json.loads(schema)["fields"], strict=True)
        ):
            with contextlib.suppress(NotNative):
                field, name = f"c{place}", given["name"]
                if given["metadata"].get("__COLLATIONS"):
                    continue
                self.types[field] = type_from(json.dumps(given["type"]))
                self.fields[name_of(attribute)] = field
                if key(name) in partitions:
                    self.partitions[field] = partitions.index(key(name)), self.types[field]
                else:
                    self.stored[field] = name


def _name_of(node: Java) -> str:
    if (table := node.catalogTable()).isDefined():
        return f"table {table.get().identifier().table()}"
    paths = node.relation().location().rootPaths()
    return "files" if paths.size() != 1 else os.path.basename(paths.head().toString())


def _require_settings(session: SparkSession, honoured: Mapping[str, str]) -> None:
    for name, value in honoured.items():
        if session.conf.get(name, value).lower() != value:
            raise NotNative(f"the engine does not honour {name}")


def _options_of(relation: Java) -> dict[str, str]:
    pairs = items(relation.options().toIndexedSeq())
    options = {pair._1().lower(): pair._2() for pair in pairs}
    return {
        name: value
        for name, value in options.items()
        if not (name in ("ignorecorruptfiles", "ignoremissingfiles") and str(value).lower() == "false")
    }


def _parquet_rules(session: SparkSession, relation: Java, columns: _Columns) -> Rules:
    _require_settings(session, _PARQUET_SETTINGS)
    options = _options_of(relation)
    modes = [
        options.pop(f"{kind}rebasemode", None) or session.conf.get(f"spark.sql.parquet.{kind}RebaseModeInRead")
        for kind in ("datetime", "int96")
    ]
    for name in sorted(options.keys() - _HARMLESS_OPTIONS):
        raise NotNative(f"the engine does not honour the option {name}")
    return Rules(columns.is_case_sensitive, *(str(mode).upper() == "CORRECTED" for mode in modes))
