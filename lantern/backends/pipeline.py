"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lantern.ad.expand import differentiate_innermost
from lantern.ad.replays import dissolve_hints
from lantern.backends.frames import place_in_frames
from lantern.backends.lower import lower_tensors
from lantern.backends.refcounts import count_references
from lantern.ir.checker import check_program
from lantern.ir.nodes import Program
from lantern.passes.dead_code import remove_dead_code
from lantern.passes.independence import refuse_dependent_iterations, serialise_shared_shadows
from lantern.passes.promote import promote_arrays
from lantern.passes.simplify import simplify

Pass = Callable[[Program], object]

check_every_pass = False  # the tests turn this on, to name the pass that broke the IR

# Dead joins go first, because they unite arrays that never really meet. What `promote_arrays` wraps in new arrays,
# `simplify` then sees through.
CLEAN_UP: Sequence[Pass] = (remove_dead_code, promote_arrays, simplify, remove_dead_code)

# These come after all differentiation: their output cannot be differentiated again.
LOWERING: Sequence[Pass] = (lower_tensors, remove_dead_code, place_in_frames, count_references)


def optimise(program: Program) -> None:
    """Leaves tensors, but nothing to differentiate."""
    _run((*CLEAN_UP, refuse_dependent_iterations), program)
    while differentiate_innermost(program):
        if check_every_pass:
            check_program(program, "differentiation")
        _run(CLEAN_UP, program)
    _run((dissolve_hints, serialise_shared_shadows, simplify, remove_dead_code), program)


def lower_to_loops(program: Program) -> None:
    _run(LOWERING, program)
    check_program(program, "lowering")


def _run(passes: Sequence[Pass], program: Program) -> None:
    for run_pass in passes:
        run_pass(program)
        if check_every_pass:
            check_program(program, run_pass.__name__)
