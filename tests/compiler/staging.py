"""Stages a function in the state that many unlike calls would leave it in, without compiling it."""

from lantern.api import dispatch, versions
from lantern.api.compiled import Compiled
from lantern.compiler.stage.decisions import Decisions, FreeInputs


def stage_with_free_sizes(f, *arguments):
    """Every size, weights' included, and every setting is a run-time value, unless it is needed as a constant."""
    free_inputs = FreeInputs(lambda x: False, frozenset(range(len(arguments))), structure=True, variants={})
    decisions = Decisions(sizes_are_independent=True, free_inputs=free_inputs)
    with dispatch.compiling():
        staged = versions.stage_call(Compiled(f), arguments, {}, decisions)
    assert staged.program.body.outputs, "the example raises on every path, so part of it was not staged"
