"""Losses. Each has the dtype of its input, to which targets and weights are converted."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import detached
from lantern.nn.activations import log_softmax, logsigmoid
from lantern.nn.compiling import entry_point, require_floats


def reduced(losses: Any, reduction: str) -> Any:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "none":
        return losses
    return np.mean(losses) if reduction == "mean" else np.sum(losses)


def _paired(loss: str, input: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """Broadcasting a column against a row would give a plausible number, and train nothing."""
    require_floats(loss, input)
    given, wanted = np.asarray(input), np.asarray(target)
    if given.shape != wanted.shape:
        raise ValueError(f"{loss} needs a target shaped like its input, {given.shape}, not {wanted.shape}")
    return given, np.asarray(wanted, given.dtype)


@entry_point
def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Any:
    """The squared error. `reduction` is `"mean"`, `"sum"` or `"none"`.

    The target must have the shape of the input: unlike in PyTorch, it does not broadcast.
    """
    given, wanted = _paired("mse_loss", input, target)
    return reduced(np.square(given - wanted), reduction)


@entry_point
def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Any:
    """The absolute error. `reduction` is `"mean"`, `"sum"` or `"none"`.

    The target must have the shape of the input: unlike in PyTorch, it does not broadcast.
    """
    given, wanted = _paired("l1_loss", input, target)
    return reduced(np.abs(given - wanted), reduction)


@entry_point
def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Any:
    """The terms of the Kullback-Leibler divergence, `target * (log(target) - input)`.

    `input` holds log-probabilities. `target` has the same shape, and holds probabilities, or with `log_target` their
    logarithms. As in PyTorch, `"mean"` averages over all elements; `reduction="batchmean"` gives the mean divergence of
    a row.
    """
    given, wanted = _paired("kl_div", input, target)
    if setting(log_target, "log_target"):
        chances, logs = np.exp(wanted), wanted
    else:
        chances, logs = wanted, np.log(np.where(wanted == 0, 1, wanted))
    is_ruled_out = (chances == 0) & ((given == -np.inf) | (logs == -np.inf))
    losses = chances * np.where(is_ruled_out, 0, logs - given)
    if reduction == "batchmean":
        return np.sum(losses) / (len(losses) if np.ndim(losses) else 1)
    return reduced(losses, reduction)


def _spread_over(logits: np.ndarray, weight: Any) -> np.ndarray:
    return np.broadcast_to(np.asarray(weight, logits.dtype), logits.shape)


@entry_point
def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    """The cross entropy of `sigmoid(input)` against a target of probabilities with the same shape, without overflow.

    `weight` scales each loss, and `pos_weight` only its term for a true target. Both broadcast to the input.
    `reduction` is `"mean"`, `"sum"` or `"none"`.
    """
    logits, chances = _paired("binary_cross_entropy_with_logits", input, target)
    log_chances = logsigmoid(logits)
    if pos_weight is not None:
        log_chances = log_chances * (1 + (_spread_over(logits, pos_weight) - 1) * chances)
    losses = (1 - chances) * logits - log_chances
    return reduced(losses if weight is None else losses * _spread_over(logits, weight), reduction)


def _classes_last(loss: str, input: np.ndarray) -> np.ndarray:
    require_floats(loss, input)
    if not isinstance(input, np.ndarray) or input.ndim == 0:
        raise ValueError(f"{loss} needs an array of the shape (classes,) or (batch, classes, ...)")
    return input if input.ndim <= 2 else np.moveaxis(input, 1, -1)


def _class_weights(loss: str, weight: Any, scores: np.ndarray) -> np.ndarray | None:
    if weight is None:
        return None
    weights = np.asarray(weight, scores.dtype)
    if weights.shape != scores.shape[-1:]:
        raise ValueError(f"{loss} needs a weight for each of {scores.shape[-1]} classes, not the shape {weights.shape}")
    return weights


def _classes(loss: str, target: Any, scores: np.ndarray, ignore_index: int) -> tuple[Any, Any]:
    """The targets, with class 0 for those that are ignored, and which of them count."""
    given, count = np.asarray(target), scores.shape[-1]
    if given.dtype.kind not in "iu":
        raise TypeError(f"{loss} needs classes that are integers, not {given.dtype}")
    if given.shape != scores.shape[:-1]:
        raise ValueError(f"{loss} needs a target of the shape {scores.shape[:-1]}, not {given.shape}")
    wide = given.astype(np.int64)
    is_counted = wide != ignore_index
    classes = wide * is_counted
    lowest, highest = np.min(classes, initial=0), np.max(classes, initial=-1)
    if lowest < 0 or highest >= count:
        culprit = lowest if lowest < 0 else highest
        raise IndexError(f"{loss} has {count} classes, but got the target {culprit}")
    return classes, is_counted


def _pick(scores: np.ndarray, classes: Any) -> Any:
    return scores[classes] if scores.ndim == 1 else np.take_along_axis(scores, classes[..., None], -1)[..., 0]


def _reduced_by_class(losses: Any, classes: Any, is_counted: Any, weights: np.ndarray | None, reduction: str) -> Any:
    """The mean is over the weights of the targets that count."""
    counted = np.where(is_counted, losses, 0)[()]
    if reduction != "mean":
        return reduced(counted, reduction)
    shares = is_counted if weights is None else np.where(is_counted, weights[classes], 0)
    return np.sum(counted) / np.sum(shares).astype(counted.dtype)


@entry_point
def nll_loss(
    input: np.ndarray, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Any:
    """Minus the log-probability of each target class.

    `input` holds log-probabilities shaped (classes,) or (batch, classes, ...), and `target` integers of that shape
    without the classes. `weight`, `ignore_index` and `reduction` are as in `cross_entropy`.
    """
    scores = _classes_last("nll_loss", input)
    weights = _class_weights("nll_loss", weight, scores)
    classes, is_counted = _classes("nll_loss", target, scores, ignore_index)
    losses = -_pick(scores, classes)
    losses = losses if weights is None else losses * weights[classes]
    return _reduced_by_class(losses, classes, is_counted, weights, reduction)


@entry_point
def cross_entropy(
    input: np.ndarray,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The cross entropy of logits, which are shaped (classes,) or (batch, classes, ...).

    `target` holds integer classes, in that shape without the classes, or probabilities shaped like the input. `weight`
    has a factor for each class. `reduction` is `"mean"`, `"sum"` or `"none"`; with integer classes, the mean is
    weighted, and leaves out targets equal to `ignore_index`. Any other class out of range raises `IndexError`.
    `label_smoothing` spreads that share of each target evenly over all classes.
    """
    scores, smoothing = _classes_last("cross_entropy", input), float(label_smoothing)
    weights = _class_weights("cross_entropy", weight, scores)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {smoothing}")
    given = np.asarray(target)
    if given.dtype.kind == "f":
        if given.shape != input.shape:
            raise ValueError(
                f"cross_entropy takes a target of floats as probabilities, which need the shape {input.shape}, not"
                f" {given.shape}; classes must be integers"
            )
        if ignore_index >= 0:
            raise ValueError("cross_entropy cannot apply ignore_index to a target of probabilities")
        chances = _classes_last("cross_entropy", np.asarray(given, input.dtype))
        return reduced(_surprise(scores, chances * (1 - smoothing) + smoothing / scores.shape[-1], weights), reduction)
    classes, is_counted = _classes("cross_entropy", given, scores, ignore_index)
    # Only the target's log-probability is needed, so the whole table of them is never made.
    top = np.max(detached(scores), -1)
    shifted = scores - (top if scores.ndim == 1 else top[..., None])
    log_total = np.log(np.sum(np.exp(shifted), -1))
    losses = log_total - (_pick(scores, classes) - top)
    losses = losses if weights is None else losses * weights[classes]
    if smoothing > 0:
        evenly = np.ones(scores.shape[-1], scores.dtype) if weights is None else weights
        spread = log_total * np.mean(evenly) - np.mean(shifted * evenly, -1)
        losses = (1 - smoothing) * losses + smoothing * spread
    return _reduced_by_class(losses, classes, is_counted, weights, reduction)


def _surprise(scores: np.ndarray, chances: np.ndarray, weights: np.ndarray | None) -> Any:
    """A class that both sides rule out adds nothing."""
    logs = log_softmax(scores)
    terms = chances * np.where((chances == 0) & (logs == -np.inf), 0, logs)
    return -np.sum(terms if weights is None else terms * weights, -1)
