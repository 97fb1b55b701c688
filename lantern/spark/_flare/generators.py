"""Reads Catalyst's generators."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from lantern.queries.exploding import Explosion
from lantern.queries.plans import Plan, Project, Transform, columns_of, extended
from lantern.queries.problems import NotNative
from lantern.spark._flare.expressions import ExpressionReader, name_of, type_of
from lantern.spark._flare.java import Java, items


def generated(node: Java, child: Plan, reader: ExpressionReader, names: Iterator[str]) -> Plan:
    generator = node.generator()
    if (kind := generator.nodeName()) not in ("Explode", "PosExplode", "Inline"):
        raise NotNative(f"the generator `{generator.prettyName()}` is not supported")
    source, name = reader.read(generator.child()), next(names)
    outputs = {name_of(x): type_of(x) for x in items(node.generatorOutput())}
    has_fields = kind == "Inline" or pa.types.is_map(source.type)
    run = Explosion(name, outputs, kind == "PosExplode", has_fields, node.outer())
    plan = Transform(extended(child, {name: source}), kind.lower(), frozenset([name]), outputs, run, is_by_batch=True)
    columns = columns_of(plan)
    return Project(plan, {x: columns[x] for x in map(name_of, items(node.output())) if x in columns})
