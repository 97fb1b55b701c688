"""Chooses a reader for one of Spark's relations on files."""

from __future__ import annotations

import contextlib
import json
import os

from pyspark.sql import SparkSession

from lantern.queries.kinds import Type
from lantern.queries.plans import Plan, Scan
from lantern.queries.problems import NotNative, Trouble
from lantern.queries.readers.csv import Csv, can_parse
from lantern.queries.readers.listings import FileSource
from lantern.queries.readers.parquet import Parquet
from lantern.spark._flare.expressions import name_of
from lantern.spark._flare.file_indexes import DATA_SOURCES, is_on_files
from lantern.spark._flare.file_options import csv_layout, parquet_rules
from lantern.spark._flare.java import Java, items, type_from
from lantern.spark._flare.listers import SparkLister

_SPECIAL_COLUMNS = {
    "__metadata_col": "the engine does not give the column _metadata",
    "EXISTS_DEFAULT": "the engine does not fill in a column's default",
    "__VARIANT_METADATA_KEY": "the engine does not read variants",
}


def file_scan(session: SparkSession, node: Java) -> Plan:
    if not is_on_files(node) or (make := _FORMATS.get(node.relation().fileFormat().getClass().getName())) is None:
        raise NotNative("the engine has no reader for this source")
    columns = _Columns(session, node)
    try:
        return Scan(make(session, node, columns), columns.fields)
    except Trouble as problem:
        raise NotNative(str(problem)) from problem


class _Columns:
    """Those whose types the engine has."""

    def __init__(self, session: SparkSession, node: Java) -> None:
        self.is_case_sensitive = session._jsparkSession.sessionState().conf().caseSensitiveAnalysis()
        self.fields: dict[str, str] = {}  # by the plan's names. The others are by these fields.
        self.types: dict[str, Type] = {}
        self.stored: dict[str, str] = {}  # the name in the files
        self.partitions: dict[str, tuple[int, Type]] = {}
        schema = node.schema().json()
        for mark, reason in _SPECIAL_COLUMNS.items():
            if f'"{mark}":' in schema:
                raise NotNative(reason)
        partitions = list(map(self.key, _names_in(node.relation().partitionSchema())))
        for place, (attribute, given) in enumerate(
            zip(items(node.output()), json.loads(schema)["fields"], strict=True)
        ):
            with contextlib.suppress(NotNative):
                field, name = f"c{place}", given["name"]
                self.types[field] = type_from(attribute.dataType().json())
                self.fields[name_of(attribute)] = field
                if self.key(name) in partitions:
                    self.partitions[field] = partitions.index(self.key(name)), self.types[field]
                else:
                    self.stored[field] = name

    def key(self, name: str) -> str:
        return name if self.is_case_sensitive else name.lower()


def _names_in(schema: Java) -> list[str]:
    return [field["name"] for field in json.loads(schema.json())["fields"]]


def _label_of(node: Java) -> str:
    if (table := node.catalogTable()).isDefined():
        return f"table {table.get().identifier().table()}"
    paths = node.relation().location().rootPaths()
    return "files" if paths.size() != 1 else os.path.basename(paths.head().toString())


def _parquet(session: SparkSession, node: Java, columns: _Columns) -> FileSource:
    rules = parquet_rules(session, node.relation(), columns.is_case_sensitive)
    lister = SparkLister(session, node, columns.partitions)
    return Parquet(f"Parquet {_label_of(node)}", columns.types, lister, columns.stored, rules)


def _csv(session: SparkSession, node: Java, columns: _Columns) -> FileSource:
    names, types = _names_in(node.relation().dataSchema()), [columns.types[field] for field in columns.stored]
    for type in types:
        if not can_parse(type):
            raise NotNative(f"the engine does not read {type} from CSV")
    layout = csv_layout(session, node.relation(), names, types)
    places = {field: names.index(name) for field, name in columns.stored.items()}
    return Csv(f"CSV {_label_of(node)}", columns.types, SparkLister(session, node, columns.partitions), places, layout)


_FORMATS = {f"{DATA_SOURCES}.parquet.ParquetFileFormat": _parquet, f"{DATA_SOURCES}.csv.CSVFileFormat": _csv}
