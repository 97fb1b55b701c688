"""`Linear` and `Embedding`, and the layers that only pass their input on."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from lantern.compiler.library.numpy.operands import axis_of
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.nn.compiling import entry_point, require_dtype, stored_values
from lantern.nn.module import Module
from lantern.nn.options import float_dtype, whole
from lantern.nn.randomness import generator, normal, weight_and_bias
from lantern.unallocated import Unallocated


class Linear(Module):
    """`x @ weight.T + bias`, from inputs shaped (..., in_features) to (..., out_features).

    `weight` is shaped (out_features, in_features). `x` may be a SciPy sparse matrix, and the result is dense.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = np.float32) -> None:
        super().__init__()
        self.in_features, self.out_features = whole("in_features", in_features), whole("out_features", out_features)
        self.weight, self.bias = weight_and_bias((self.out_features, self.in_features), bias, dtype)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return linear(x, self.weight, self.bias)


@entry_point
def linear(input: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`input @ weight.T + bias`, for a `weight` shaped (outputs, inputs). `input` may be a sparse matrix."""
    values = stored_values(input)
    require_dtype("Linear", values, weight.dtype)
    if bias is not None:
        require_dtype("Linear's bias", values, bias.dtype)
    if input.ndim == 0 or input.shape[-1] != weight.shape[-1]:
        raise ValueError(f"Linear needs {weight.shape[-1]} features last, but its input has the shape {input.shape}")
    return affine(input, weight, bias)


def affine(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    y = weight @ x if x.ndim == 1 else x @ weight.T
    return y if bias is None else y + bias


class Table(Module):
    """A layer whose `weight` is read a few rows at a time, and so can be updated by rows."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        dtype: Any = np.float32,
        device: str | None = None,
    ) -> None:
        super().__init__()
        if device not in (None, "cpu", "meta"):
            raise ValueError(f'device must be "cpu" or "meta", not {device!r}; `lantern.to_device` moves a model')
        self.num_embeddings = whole("num_embeddings", num_embeddings)
        self.embedding_dim = whole("embedding_dim", embedding_dim)
        if padding_idx is not None and whole("padding_idx", padding_idx, -num_embeddings) >= num_embeddings:
            raise ValueError(f"padding_idx must be less than {num_embeddings}, not {padding_idx}")
        self.padding_idx = None if padding_idx is None else int(padding_idx) % self.num_embeddings
        self.sparse = bool(sparse)
        shape = self.num_embeddings, self.embedding_dim
        if device == "meta":
            seed = int(generator().integers(2**63))
            self.weight: Any = Unallocated(shape, float_dtype(dtype), seed=seed, zero_row=self.padding_idx)
            return
        self.weight = normal(shape, 1.0, dtype)
        if padding_idx is not None:
            self.weight[padding_idx] = 0


@declare(instances=Unallocated)
def _refuse_unallocated(fetched: Fetched) -> NoReturn:
    problem = (
        f'{current_inputs().name_of(fetched)} was declared with `device="meta"`, and has no values in this process'
    )
    refuse(problem, 'train and score it with `lantern.spark`, or allocate it with `lantern.to_device(model, "cpu")`')


class Embedding(Table):
    """Looks up rows of a table: integers of any shape give that shape with a last axis of `embedding_dim`.

    The row at `padding_idx` starts as zeros and has no gradient. With `sparse`, optimisers skip the rows whose gradient
    is zero, even if momentum or decay would have moved them. With `device="meta"` the table is only declared, for the
    workers of `lantern.spark` to draw in parts. There is no `max_norm` or `scale_grad_by_freq`.
    """

    def forward(self, indices: Any) -> np.ndarray:
        return embedding(indices, self.weight, self.padding_idx)


def checked_indices(layer: str, given: Any, weight: np.ndarray, padding_idx: int | None) -> tuple[np.ndarray, Any]:
    """Also gives the row of the padding, counted from the start."""
    indices = np.asarray(given)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{layer} takes integers, not {indices.dtype}")
    if weight.ndim != 2:
        raise ValueError(f"{layer} needs a table with 2 axes, not of the shape {weight.shape}")
    if np.any(indices < 0):
        raise IndexError(f"{layer} got the negative index {np.min(indices)}")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise ValueError(f"padding_idx must be less than {len(weight)}, not {padding_idx}")
    return indices, None if padding_idx is None else padding_idx % len(weight)


@entry_point
def embedding(input: Any, weight: np.ndarray, padding_idx: int | None = None) -> np.ndarray:
    """The rows of `weight` at integers of any shape, none negative. The row at `padding_idx` has no gradient."""
    indices, skipped = checked_indices("Embedding", input, weight, padding_idx)
    rows = weight[indices]
    return rows if skipped is None else np.where((indices == skipped)[..., None], detached(rows), rows)


@entry_point
def one_hot(input: Any, num_classes: int = -1) -> np.ndarray:
    """Classes as int64 ones and zeros along a new last axis. By default it is just long enough for the largest."""
    classes = np.asarray(input)
    if classes.dtype.kind not in "iu":
        raise TypeError(f"one_hot takes integers, not {classes.dtype}")
    count = int(np.max(classes)) + 1 if num_classes == -1 else num_classes
    if np.any(classes < 0) or np.any(classes >= count):
        raise IndexError(f"one_hot has {count} classes, but got some from {np.min(classes)} to {np.max(classes)}")
    return (classes[..., None] == np.arange(count)).astype(np.int64)


class Identity(Module):
    """Returns its input, to stand in for a layer. Unlike PyTorch's, it is made without arguments."""

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, both included. Unlike PyTorch's, it always gives a copy."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: np.ndarray) -> np.ndarray:
        start, stop = axis_of(self.start_dim, x.ndim), axis_of(self.end_dim, x.ndim) + 1
        if start >= stop:
            raise ValueError("Flatten's start_dim comes after its end_dim")
        return x.copy().reshape((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))
