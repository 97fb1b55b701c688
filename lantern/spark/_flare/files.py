"""Chooses a reader for one of Spark's relations on files."""

from __future__ import annotations

from pyspark.sql import SparkSession

from lantern.queries.plans import Plan
from lantern.queries.problems import NotNative
from lantern.spark._flare.java import Java


def file_scan(session: SparkSession, node: Java) -> Plan:
    raise NotNative("the engine has no reader for this source")
