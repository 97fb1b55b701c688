"""Spark lists a relation's files once. These list them again, and leave the user's DataFrame as it was."""

from __future__ import annotations

import uuid

from pyspark.sql import SparkSession

from lantern.spark._flare.java import Java, copy_of, items, jvm_of, mapping_of

DATA_SOURCES = "org.apache.spark.sql.execution.datasources"
INDEXES = "InMemoryFileIndex", "CatalogFileIndex"


def is_on_files(node: Java) -> bool:
    return node.relation().getClass().getName() == f"{DATA_SOURCES}.HadoopFsRelation"


def table_with_partitions(node: Java) -> Java | None:
    """The relation's table, if the catalog says which partitions it has."""
    table = node.catalogTable()
    is_tracked = table.isDefined() and table.get().tracksPartitionsInCatalog()
    return table.get() if is_tracked and node.relation().partitionSchema().nonEmpty() else None


def new_index(session: SparkSession, node: Java, paths: Java) -> Java:
    jvm, relation = jvm_of(session), node.relation()
    if (table := table_with_partitions(node)) is not None:
        whole = getattr(jvm, f"{DATA_SOURCES}.CatalogFileIndex")(session._jsparkSession, table, 0)
        return whole.filterPartitions(paths.take(0))
    option, no_cache = getattr(jvm, "scala.Option"), getattr(getattr(jvm, f"{DATA_SOURCES}.NoopCache$"), "MODULE$")
    schema, nothing = option.apply(relation.partitionSchema()), option.empty()
    return getattr(jvm, f"{DATA_SOURCES}.InMemoryFileIndex")(
        session._jsparkSession, paths, relation.options(), schema, no_cache, nothing, nothing
    )


def addresses_in(session: SparkSession, index: Java) -> list[str]:
    arrays = getattr(getattr(jvm_of(session), "scala.collection.immutable.ArraySeq$"), "MODULE$")
    return [x for x in arrays.unsafeWrapArray(index.inputFiles()).mkString("\n").split("\n") if x]


def with_current_files(session: SparkSession, plan: Java) -> Java:
    leaves = [x for each in (plan, *items(plan.subqueriesAll())) for x in items(each.collectLeaves())]
    relations = [x for x in leaves if x.nodeName() == "LogicalRelation" and is_on_files(x)]
    pairs = [(x, current) for x in relations if (current := _relisted(session, x))]
    return plan.transformUpWithSubqueries(mapping_of(session, pairs)) if pairs else plan


def _relisted(session: SparkSession, node: Java) -> Java | None:
    """None if nothing has changed. If all the files are gone, Spark should say so."""
    relation = node.relation()
    if (old := relation.location()).getClass().getSimpleName() not in INDEXES:
        return None
    new = new_index(session, node, old.rootPaths())
    is_same = old.sizeInBytes() == new.sizeInBytes() and addresses_in(session, old) == addresses_in(session, new)
    if is_same or not new.sizeInBytes():
        return None
    # Indexes of the same paths are equal, and Catalyst would keep the old node if the new one were equal to it.
    options = relation.options().updated("lantern.listing", uuid.uuid4().hex)
    kept = relation.partitionSchema(), relation.dataSchema(), relation.bucketSpec(), relation.fileFormat()
    return copy_of(session, node, 0, relation.copy(new, *kept, options, session._jsparkSession))
