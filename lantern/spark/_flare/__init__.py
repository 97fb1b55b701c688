"""Connects the query engine to Spark: reads Catalyst's plan, and hands rows each way."""
