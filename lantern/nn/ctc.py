"""Connectionist temporal classification."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.api.transformations import prange
from lantern.compiler.library import sequences
from lantern.compiler.library.slopes import detached, with_slope
from lantern.nn.compiling import entry_point, require_floats
from lantern.nn.lengths import checked_lengths, integers
from lantern.nn.losses import reduced


def _log_add(a: Any, b: Any) -> Any:
    """`np.logaddexp`, in functions that vector lanes can compute. The shift is finite even if both are `-inf`."""
    shift = np.maximum(np.maximum(detached(a), detached(b)), np.finfo(a.dtype).min)
    return shift + np.log(np.exp(a - shift) + np.exp(b - shift))


def _log_likelihood(frames: np.ndarray, labels: np.ndarray, blank: int) -> Any:
    """Of all the alignments of the labels with the frames.

    Entry `i` of each state is for the paths that have spelt `i` labels so far, and now stand on a blank or on the last
    of those labels. The states are updated in place, so the compiler sees that all sizes agree and nothing broadcasts.
    """
    size, dtype = len(labels) + 1, frames.dtype
    last_spelt, next_label = np.full(size, blank), np.full(size, blank)
    last_spelt[1:], next_label[:-1] = labels, labels
    needs_blank = last_spelt == next_label
    emitted = frames[:, last_spelt]
    on_blank, on_label = np.full(size, -np.inf, dtype), np.full(size, -np.inf, dtype)
    arriving = np.full(size, -np.inf, dtype)
    on_blank[0] = 0
    for time in range(len(frames)):
        on_either = _log_add(on_blank, on_label)
        arriving[1:] = np.where(needs_blank, on_blank, on_either)[:-1]
        on_label[...] = _log_add(on_label, arriving) + emitted[time]
        on_blank[...] = on_either + frames[time, blank]
    return _log_add(on_blank[-1], on_label[-1])


def _located(targets: np.ndarray, target_lengths: Any, batch: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each sequence's labels start in the flattened targets, and how many it has."""
    if targets.ndim not in (1, 2) or (targets.ndim == 2 and len(targets) != batch):
        raise ValueError(f"ctc_loss needs targets in {batch} padded rows, or joined in one, not {targets.shape}")
    counts = checked_lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    if targets.ndim == 2:
        return np.arange(batch) * targets.shape[1], counts
    if np.sum(counts) != len(targets):
        raise ValueError(f"target_lengths add up to {np.sum(counts)}, but there are {len(targets)} joined targets")
    return np.cumsum(counts) - counts, counts


def _normalized(frames: np.ndarray, durations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which frames are not padding; their log-softmax; and what that takes from each."""
    is_inside = (np.arange(len(frames))[:, None] < durations)[:, :, None]
    inside = np.where(is_inside, detached(frames), 0)
    greatest = np.max(inside, 2, keepdims=True)
    shift = greatest + np.log(np.sum(np.exp(inside - greatest), 2, keepdims=True))
    return is_inside, inside - shift, shift


def _suits_routine(
    frames: np.ndarray, durations: np.ndarray, joined: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> Any:
    """Whether every loss is finite and within its limits. It gives a loss of zero where there is no alignment."""
    most_labels, least_log = sequences.alignment_limits()
    suits = np.all(_normalized(frames, durations)[1] > least_log) & (len(counts) > 0)
    for n in range(len(counts)):
        needed = counts[n]
        for place in range(starts[n] + 1, starts[n] + counts[n]):
            needed += joined[place] == joined[place - 1]
        suits &= (0 < counts[n]) & (counts[n] <= most_labels) & (needed <= durations[n])
    return suits


def _losses_by_routine(frames: np.ndarray, durations: np.ndarray, targets: np.ndarray) -> Any:
    """It takes a softmax first, which is undone here: the frames need not be normalised, nor their changes."""
    is_inside, logs, shift = _normalized(frames, durations)
    losses, gradient = sequences.align(logs, targets)
    slopes = np.where(is_inside, gradient - np.exp(logs), 0)
    return with_slope(losses - np.sum(np.where(is_inside, shift, 0), (0, 2)), np.sum(slopes * frames, (0, 2)))


@entry_point
def ctc_loss(
    log_probs: np.ndarray,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:
    """The connectionist temporal classification loss: minus the log-probability of all alignments of each target.

    `log_probs` is shaped (time, batch, classes) or (time, classes). `targets` holds the labels in padded rows, or
    joined in one. The mean divides each loss by the length of its target. A target that no alignment can spell has a
    gradient of zero, and its loss is infinite, or zero with `zero_infinity`. Unlike PyTorch's, the gradient is the true
    one even if the input did not come from `log_softmax`.
    """
    require_floats("ctc_loss", log_probs)
    if log_probs.ndim not in (2, 3):
        raise ValueError(f"ctc_loss needs the shape (time, batch, classes) or (time, classes), not {log_probs.shape}")
    given, is_batched = integers("targets", targets), log_probs.ndim == 3
    frames, rows = (log_probs, given) if is_batched else (log_probs[:, None], np.atleast_2d(given))
    steps, batch, classes = frames.shape
    if not 0 <= blank < classes:
        raise ValueError(f"ctc_loss has {classes} classes, but blank is {blank}")
    durations = checked_lengths("input_lengths", input_lengths, batch, steps)
    (starts, counts), joined = _located(rows, target_lengths, batch), rows.ravel()
    for n in range(batch):
        for label in joined[starts[n] : starts[n] + counts[n]]:
            if label == blank or not 0 <= label < classes:
                raise ValueError(f"ctc_loss has {classes} classes with {blank} as blank, but target {n} holds {label}")
    may_align = sequences.alignment_limits()[0] > 0 and frames.dtype == np.float32 and blank == 0
    if may_align and _suits_routine(frames, durations, joined, starts, counts):
        losses = _losses_by_routine(frames, durations, np.concatenate((durations, counts, starts, joined)))
    else:
        losses = np.empty(batch, frames.dtype)
        # The gradient of a parallel loop replays each iteration, so it keeps the states of only one sequence at a time.
        for n in prange(batch):
            loss = -_log_likelihood(frames[:, n][: durations[n]], joined[starts[n] : starts[n] + counts[n]], blank)
            losses[n] = np.where(loss == np.inf, 0.0 if zero_infinity else np.inf, loss)
    if reduction == "mean":
        return np.mean(losses / np.maximum(counts, 1).astype(losses.dtype))
    return reduced(losses if is_batched else losses[0], reduction)
