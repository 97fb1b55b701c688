"""Which of Spark's SQL functions `flare` runs natively. Run it to update docs/reference/sql.md.

The engine knows functions by Catalyst's classes, and Spark's registry gives a class for each name. Where that class
only stands for others, the name is judged by planning the examples with which Spark documents it.
"""

import contextlib
import re
import textwrap
from collections import defaultdict
from pathlib import Path

from pyspark.errors import AnalysisException

from lantern.queries.lowering import OPTIONS
from lantern.spark import flare
from lantern.spark._flare.java import items
from lantern.spark._flare.rewrites import REWRITES
from models.spark_digits import local_cluster

PAGE = Path(__file__).parents[3] / "docs" / "reference" / "sql.md"
CATALYST = "org.apache.spark.sql.catalyst"
# The examples have constant arguments, so these rules would leave no call to judge.
FOLDING = "ConstantFolding NullPropagation ConvertToLocalRelation SimplifyConditionals OptimizeOneRowPlan".split()
TITLES = {
    "agg": "Aggregates",
    "array": "Arrays",
    "bitwise": "Bits",
    "collection": "Collections",
    "conditional": "Conditionals",
    "conversion": "Conversions",
    "datetime": "Dates and times",
    "generator": "Generators",
    "hash": "Hashes",
    "map": "Maps",
    "math": "Mathematics",
    "misc": "Others",
    "predicate": "Predicates",
    "string": "Strings",
    "struct": "Structs",
    "window": "Windows",
}


def session_without(spark, rules):
    session = spark.newSession()
    session.conf.set("spark.sql.optimizer.excludedRules", ",".join(f"{CATALYST}.optimizer.{rule}" for rule in rules))
    session.conf.set("spark.sql.session.timeZone", "UTC")
    return session


def stands_for_others(spark, class_name):
    """A builder, or an expression that Spark replaces while it plans. The engine reads generators as operators."""
    load = spark._jvm.java.lang.Class.forName
    kind = load(class_name)
    expression, *replaced = (
        load(f"{CATALYST}.expressions.{name}").isAssignableFrom(kind)
        for name in ("Expression", "RuntimeReplaceable", "Unevaluable", "LeafExpression", "Generator")
    )
    return not expression or any(replaced)


def has_native_example(session, examples):
    for query in re.findall(r"^\s*> (SELECT.*?);\s*$", examples, re.M | re.S):
        with contextlib.suppress(AnalysisException):  # such as a feature that is off by default
            if flare(session.sql(query)).native:
                return True
    return False


def native_names(spark):
    """By the title of their group."""
    # An aggregate is never folded, and its parameters must be.
    for_aggregates, for_others = session_without(spark, FOLDING[1:]), session_without(spark, FOLDING)
    registry, found = spark._jvm.org.apache.spark.sql.catalyst.analysis.FunctionRegistry.builtin(), defaultdict(list)
    for identifier in items(registry.listFunction()):
        name, info = identifier.funcName(), registry.lookupFunction(identifier).get()
        kind, group = info.getClassName(), info.getGroup().removesuffix("_funcs")
        session = for_aggregates if group == "agg" else for_others
        if kind.endswith(".Cast") and name != "cast":  # such as `int`, which has no example
            is_native = has_native_example(session, f"> SELECT {name}('1');")
        elif {name, kind.rpartition(".")[2]} & {*OPTIONS, *REWRITES}:
            is_native = True
        else:
            is_native = stands_for_others(spark, kind) and has_native_example(session, info.getExamples())
        if is_native:
            found[TITLES.get(group, group.title())].append(name)
    return found


def release_of(spark):
    return "Spark " + ".".join(spark.version.split(".")[:2])


def current_page(spark):
    found = native_names(spark)
    parts = [f"These are the names of {release_of(spark)}.\n"]
    for title in sorted(found, key=lambda title: (title == "Others", title)):
        listing = textwrap.fill(", ".join(f"`{name}`" for name in sorted(found[title])), 120)
        parts.append(f"## {title} ({len(found[title])})\n\n{listing}\n")
    before, marker, _ = PAGE.read_text().partition(" -->\n")
    return "\n".join([before + marker, *parts])


if __name__ == "__main__":
    with local_cluster() as cluster:
        PAGE.write_text(current_page(cluster))
