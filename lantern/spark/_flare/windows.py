"""Reads Catalyst's windows."""

from __future__ import annotations

from collections.abc import Iterator

from lantern.queries.plans import Plan
from lantern.queries.problems import NotNative
from lantern.spark._flare.expressions import ExpressionReader
from lantern.spark._flare.java import Java


def windowed(node: Java, child: Plan, reader: ExpressionReader, names: Iterator[str]) -> Plan:
    raise NotNative("windows are not supported")
