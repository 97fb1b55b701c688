"""What staging may ask about the machine that a program is for. The back ends give the answers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from lantern.compiler.boundary.devices import Device
from lantern.compiler.stage.local import AttemptLocal


@dataclass(frozen=True)
class Target:
    """A choice belongs here only if it must be made before differentiation, and otherwise in a back end's pass."""

    # Whether a pass over a whole array costs less than a test that could skip it, or a loop over some of its rows.
    prefers_whole_arrays: bool = False
    inlines_every_call: bool = False  # whether no subroutine is to stay a function
    multiplies_batches: bool = False  # whether it has `ops.batches`
    transforms_signals: bool = True  # whether it has `ops.fourier`
    settings: str = ""  # the dict in `lantern.settings` that gives its precision, if it has a choice
    has_lapack: bool = True  # whether it has `ops.lapack`
    has_search_kernels: bool = True  # whether it has `ops.searches`
    has_sparse_kernels: bool = True  # whether it has `ops.sparse`
    has_attention: bool = True  # whether it has `ops.attention`
    is_distributed: bool = False  # whether the rows of some inputs are divided among workers
    most_recurrent_steps: int = 0  # for `ops.sequences.recur`, or zero if it lacks that
    most_aligned_labels: int = 0  # likewise for `ops.sequences.align`
    least_aligned_log: float = 0.0  # the smallest log-probability that `align` takes

    def on_workers(self) -> Target:
        """`compiler.distribute` follows splits within one function, and has no rules for these kernels."""
        changed: dict[str, Any] = {"multiplies_batches": False, "most_recurrent_steps": 0, "most_aligned_labels": 0}
        return replace(self, is_distributed=True, inlines_every_call=True, **changed)


current_target, current_device = AttemptLocal[Target](), AttemptLocal[Device]()
current_precision = AttemptLocal[str]()  # of the products of float32 numbers
is_only_inspected = AttemptLocal[bool]()  # whether the program is for `explain` or `profile`
