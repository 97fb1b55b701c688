"""Matrices whose rows are divided among workers, as each worker sees them. It knows nothing of Spark."""

import importlib

from lantern.compiler.stage import rules

rules.declare_after(__name__, lambda: importlib.import_module(f"{__name__}.staging"))
