"""Lists a relation's files through Spark, whenever they have changed."""

from __future__ import annotations

import collections
import os
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lantern.queries import kinds
from lantern.queries.arrow import column_of
from lantern.queries.columns import Table
from lantern.queries.problems import NotNative, Trouble
from lantern.queries.readers.listings import File, Lister, Listing, Splitting, files_under
from lantern.spark._flare.file_indexes import INDEXES, addresses_in, new_index, table_with_partitions
from lantern.spark._flare.java import Java, items, jvm_of


class SparkLister(Lister):
    """It makes indexes of its own, so the user's DataFrame keeps the files that it had."""

    def __init__(self, session: SparkSession, node: Java, columns: dict[str, tuple[int, kinds.Type]]) -> None:
        """`columns` gives the place of each partition column that the engine has, and its type."""
        self._session, self._node, self._columns = session, node, columns
        index = node.relation().location()
        if (kind := index.getClass().getSimpleName()) not in INDEXES:
            raise NotNative(f"the engine does not list files as a {kind} does")
        self._paths, self._schema = index.rootPaths(), node.relation().partitionSchema()
        self._table = table_with_partitions(node)
        self._roots = _local_paths(self._paths) if self._table is None else []
        self._registered = ""  # the catalog's partitions
        self._latest: tuple[dict[str, File], Listing] | None = None
        self.splitting = _splitting_of(session)

    def current(self) -> Listing:
        try:
            if self._table is not None:
                self._follow_catalog(self._table)
            files, latest = files_under(self._roots), self._latest
            if latest is None or latest[0] != files:
                latest = self._latest = files, self._listed(files)
        except (Py4JJavaError, PySparkException) as error:
            raise Trouble("Spark cannot list the files as they are now") from error
        return latest[1]

    def _class(self, name: str) -> Java:
        return getattr(jvm_of(self._session), name)

    def _follow_catalog(self, table: Java) -> None:
        catalog = self._session._jsparkSession.sessionState().catalog()
        partitions = catalog.listPartitions(table.identifier(), self._class("scala.Option").empty())
        if (registered := partitions.mkString()) != self._registered:
            self._roots = [_local_path(x.location().toString()) for x in items(partitions.toIndexedSeq())]
            self._registered, self._latest = registered, None

    def _index(self) -> Java:
        paths = self._paths
        if self._table is None and not all(there := list(map(os.path.exists, self._roots))):
            if not any(there):
                raise Trouble(f"{self._roots[0]} does not exist")
            kept = [path for path, exists in zip(items(paths), there, strict=True) if exists]
            paths = jvm_of(self._session).PythonUtils.toSeq(kept)
        return new_index(self._session, self._node, paths)

    def _listed(self, known: dict[str, File]) -> Listing:
        index = self._index()
        paths = map(_local_path, addresses_in(self._session, index))
        files = [known[path] for path in paths if path in known and known[path].size]
        layout = index.partitionSpec()
        if files and list(layout.partitionColumns().fieldNames()) != list(self._schema.fieldNames()):
            raise Trouble("the folders no longer have the table's partition columns")
        if self._schema.isEmpty():
            return Listing([(file, 0) for file in files], Table({}, 1))
        folders = collections.defaultdict(list)
        for file in files:
            folders[os.path.dirname(file.path)].append(file)
        partitions = items(layout.partitions().toIndexedSeq())
        paths = map(_local_path, (x.path().toUri().toString() for x in partitions))
        placed = [(file, n) for n, path in enumerate(paths) for file in folders[path]]
        return Listing(placed, self._values([x.values() for x in partitions]))

    def _values(self, rows: list[Java]) -> Table:
        columns = {}
        for name, (place, type) in self._columns.items():
            given = self._schema.apply(place).dataType()
            columns[name] = column_of(_array([row.get(place, given) for row in rows], type), type)
        return Table(columns, len(rows))


def _array(values: list[Any], type: kinds.Type) -> pa.Array:
    """Of Catalyst's own values."""
    if type == kinds.STRING or kinds.is_decimal(type):
        values = [x if x is None else x.toString() if type == kinds.STRING else x.toJavaBigDecimal() for x in values]
    if kinds.is_decimal(type) and any(x and x.as_tuple().exponent != -type.scale for x in values):
        raise Trouble("Spark does not rescale a decimal in the name of a folder")
    return pa.array(values, type)


def _local_paths(paths: Java) -> list[str]:
    return [_local_path(path.toUri().toString()) for path in items(paths.toIndexedSeq())]


def _local_path(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme != "file" or parts.netloc:
        raise Trouble(f"the engine reads only local files, and not those at {parts.scheme}://")
    return os.path.normpath(unquote(parts.path))


def _splitting_of(session: SparkSession) -> Splitting:
    conf = session._jsparkSession.sessionState().conf()
    given = conf.filesMinPartitionNum()
    tasks = given.get() if given.isDefined() else session._jsparkSession.leafNodeDefaultParallelism()
    return Splitting(conf.filesMaxPartitionBytes(), conf.filesOpenCostInBytes(), tasks)
