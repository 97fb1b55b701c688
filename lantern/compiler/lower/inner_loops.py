"""The order of the passes that only a program with the user's own loops needs. Each makes way for the next."""

from __future__ import annotations

from lantern.compiler.lower.collect_factors import collect_factors
from lantern.compiler.lower.columns import lay_out_columns
from lantern.compiler.lower.forward_stores import forward_stores
from lantern.compiler.lower.handed_on import carry_stored_elements
from lantern.compiler.lower.lanes import use_lanes
from lantern.compiler.lower.powers import carry_successive_powers
from lantern.compiler.lower.versioning import version_loops
from lantern.compiler.optimise.dead_code import remove_dead_code
from lantern.compiler.optimise.registers import hold_ahead_of_differentiating, hold_in_registers
from lantern.compiler.optimise.reread_regions import copy_reread_regions
from lantern.compiler.optimise.scratch_arrays import privatise_scratch_arrays
from lantern.compiler.optimise.simplify import simplify

BEFORE_DIFFERENTIATING = (privatise_scratch_arrays, copy_reread_regions, hold_ahead_of_differentiating)

AFTER_LOWERING = (
    *(version_loops, simplify, forward_stores, remove_dead_code),
    *(hold_in_registers, simplify, carry_successive_powers, remove_dead_code, use_lanes),
    *(lay_out_columns, carry_stored_elements, collect_factors, remove_dead_code),
)
