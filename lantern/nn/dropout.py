"""Dropout, of elements and of whole channels."""

from __future__ import annotations

import numpy as np

from lantern.compiler.library.numpy.operands import setting
from lantern.nn.compiling import entry_point, require_floats
from lantern.nn.module import Module
from lantern.nn.options import real
from lantern.nn.randomness import RandomStream, shared_stream


def require_chance(name: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {p}")


def kept_scale(p: float) -> float:
    return 1 / (1 - float(p)) if p < 1 else 0.0


def thinned(x: np.ndarray, p: float, stream: RandomStream, shape: tuple[int, ...]) -> np.ndarray:
    """The mask has this shape, which broadcasts to that of `x`."""
    return np.where(stream.chances(shape, p), 0, x * kept_scale(p))


def _mask_shape(layer: str, x: np.ndarray, axes: int) -> tuple[int, ...]:
    """One draw covers a channel with so many axes. An input with one axis less is a single sample."""
    require_floats(layer, x)
    if axes and x.ndim not in (axes + 1, axes + 2):
        raise ValueError(f"{layer} needs {axes + 1} or {axes + 2} axes, but its input has the shape {x.shape}")
    kept = 2 if axes == 2 else np.ndim(x) - axes  # PyTorch takes three axes for a batch of sequences
    return (*np.shape(x)[:kept], *(1,) * (np.ndim(x) - kept))


def _dropout(name: str, x: np.ndarray, p: float, training: bool, axes: int) -> np.ndarray:
    shape = _mask_shape(name, x, axes)
    require_chance("p", p)
    return thinned(x, p, shared_stream(), shape) if setting(training, "training") else x


@entry_point
def dropout(input: np.ndarray, p: float = 0.5, training: bool = True) -> np.ndarray:
    """`Dropout` as a function. It does not know a module's mode, so pass `training=self.training`.

    It draws from one stream for the whole process, which follows `lantern.manual_seed` but which no checkpoint holds.
    Use the layer in a run that must resume exactly.
    """
    return _dropout("dropout", input, p, training, 0)


@entry_point
def dropout1d(input: np.ndarray, p: float = 0.5, training: bool = True) -> np.ndarray:
    """`Dropout1d` as a function: it zeroes whole channels of sequences. It shares the random stream of `dropout`."""
    return _dropout("dropout1d", input, p, training, 1)


@entry_point
def dropout2d(input: np.ndarray, p: float = 0.5, training: bool = True) -> np.ndarray:
    """`Dropout2d` as a function: it zeroes whole channels of images. It shares the random stream of `dropout`."""
    return _dropout("dropout2d", input, p, training, 2)


class Dropout(Module):
    """While training, zeroes each element with probability `p`, and divides the others by `1 - p`.

    In eval mode it returns its input. Each layer has a random stream of its own, which is saved with the model.
    """

    _axes = 0

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = real("p", p, most=1.0)
        self._stream = RandomStream()

    def forward(self, x: np.ndarray) -> np.ndarray:
        shape = _mask_shape(type(self).__name__, x, self._axes)
        return thinned(x, self.p, self._stream, shape) if self.training else x


class Dropout1d(Dropout):
    """Like `Dropout`, but zeroes whole channels of inputs shaped (batch, channels, length) or (channels, length)."""

    _axes = 1


class Dropout2d(Dropout):
    """Like `Dropout`, but zeroes whole channels of inputs shaped (batch, channels, height, width)."""

    _axes = 2
