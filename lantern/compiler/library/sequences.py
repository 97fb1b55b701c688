"""The routines for sequences that a target may offer. `lantern.nn` has checked their shapes and dtypes."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.nodes import constant
from lantern.compiler.ir.types import INT
from lantern.compiler.library.numpy.operands import array_rule, result, tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import sequences
from lantern.compiler.ops.device import measure
from lantern.compiler.ops.routines import cut, precision_setting, total_size
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import absent
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.target import current_precision, current_target
from lantern.compiler.stage.values import NDArray


@array_rule
def alignment_limits() -> tuple[int, float]:
    """The most labels that `align` takes, which is zero if it cannot be used here, and the least log-probability."""
    target = current_target()
    return target.most_aligned_labels if nesting().levels <= 1 else 0, target.least_aligned_log


@array_rule
def most_steps() -> int:
    """For `recur`, or zero if it cannot be used here."""
    return current_target().most_recurrent_steps if nesting().levels <= 1 and not nesting().forward_levels else 0


@array_rule
def recur(cell: str, x: NDArray, state: NDArray, weights: NDArray, lengths: NDArray | None) -> tuple[Any, Any]:
    """One layer's outputs and final state. The state has the axes: hidden or cell, direction, sequence, feature."""
    given = tensor(x), tensor(state), tensor(weights), absent(INT, 1) if lengths is None else tensor(lengths)
    (steps, batch, inputs), (_, directions, _, hidden) = map(shape_of, given[:2])
    settings = constant(sequences.CELLS.index(cell)), precision_setting(current_precision())
    shapes = [steps, batch, ew.multiply(directions, hidden)], shape_of(given[1])
    size = total_size(*shapes)
    if nesting().levels:
        whole = measure(steps, batch, inputs, hidden, directions, *settings, routine="recur", dtype=given[0].dtype)
        joined = sequences.outcome(sequences.recur(*given, whole, *settings), *given, size, *settings)
    else:
        joined = sequences.recur(*given, size, *settings)
    outputs, final = cut(joined, *shapes)
    return result(outputs), result(final)


@array_rule
def align(frames: NDArray, targets: NDArray) -> tuple[Any, Any]:
    """The CTC loss of the softmax of each sequence's frames, and its gradient. Neither has a derivative."""
    activations = ew.stop_gradient(tensor(frames))
    shapes = shape_of(activations), shape_of(activations)[1:2]
    gradient, losses = cut(sequences.align(activations, tensor(targets), total_size(*shapes)), *shapes)
    return result(losses), result(gradient)
