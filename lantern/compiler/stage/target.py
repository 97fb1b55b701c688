"""What staging may ask about the machine that a program is for. The back ends give the answers."""

from __future__ import annotations

from dataclasses import dataclass, field

from lantern.compiler.stage.local import AttemptLocal


@dataclass(frozen=True)
class Target:
    """A choice belongs here only if it must be made before differentiation, and otherwise in a back end's pass."""

    # Whether a pass over a whole array costs less than a test that could skip it, or a loop over some of its rows.
    prefers_whole_arrays: bool = False
    inlines_every_call: bool = False  # whether no subroutine is to stay a function
    multiplies_batches: bool = False  # whether it has `ops.batches`
    most_recurrent_steps: int = 0  # for `ops.sequences.recur`, or zero if it lacks that
    most_aligned_labels: int = 0  # likewise for `ops.sequences.align`
    least_aligned_log: float = 0.0  # the smallest log-probability that `align` takes


@dataclass
class Placement:
    """Where the program's arrays are."""

    device: str
    precision: str = "float32"  # of the products of float32 numbers
    takes_examples: bool = False  # whether NumPy's arrays stand for those of the device
    gpus: set[int] = field(default_factory=set)  # the numbers of those on which it has met arrays


class NeedsGpu(Exception):
    """An array is on a GPU, so the whole program will be."""


current_target, placement = AttemptLocal[Target](), AttemptLocal[Placement]()
