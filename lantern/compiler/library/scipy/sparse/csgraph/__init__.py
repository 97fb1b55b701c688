"""Graphs that are given as matrices."""
