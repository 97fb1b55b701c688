"""Reads Catalyst's generators."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import pyarrow as pa

from lantern.queries.exploding import Explosion, replicated
from lantern.queries.plans import Plan, Project, Transform, columns_of, extended
from lantern.queries.problems import NotNative
from lantern.spark._flare.expressions import ExpressionReader, name_of, type_of
from lantern.spark._flare.java import Java, items


def generated(node: Java, child: Plan, reader: ExpressionReader, names: Iterator[str]) -> Plan:
    generator, name = node.generator(), next(names)
    outputs = {name_of(x): type_of(x) for x in items(node.generatorOutput())}
    if (kind := generator.nodeName()) == "ReplicateRows":
        count, *values = map(reader.read, items(generator.children()))
        added, run = {name: count, **dict(zip(outputs, values, strict=True))}, functools.partial(replicated, name)
        plan = Transform(extended(child, added), "Repeat rows", frozenset([name]), {}, run, is_by_batch=True)
    elif kind in ("Explode", "PosExplode", "Inline"):
        source = reader.read(generator.child())
        has_fields = kind == "Inline" or pa.types.is_map(source.type)
        explode = Explosion(name, outputs, kind == "PosExplode", has_fields, node.outer())
        plan = Transform(extended(child, {name: source}), kind, frozenset([name]), outputs, explode, is_by_batch=True)
    else:
        raise NotNative(f"the generator `{generator.prettyName()}` is not supported")
    columns = columns_of(plan)
    return Project(plan, {x: columns[x] for x in map(name_of, items(node.output())) if x in columns})
