"""`np.emath`, whose results are complex if any operand lies outside the real function's domain."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _within(x: Any, low: float, high: float) -> Any:
    x = np.asarray(x)
    if not np.iscomplexobj(x) and np.any((x < low) | (x > high)):
        return x.astype(np.complex64 if x.dtype == np.float32 or x.itemsize < 4 else np.complex128)
    return x


@declare(np.emath.sqrt, compiled=True, split="arrays")
def _sqrt(x: Any) -> Any:
    return np.sqrt(_within(x, 0.0, np.inf))


@declare(np.emath.log, compiled=True, split="arrays")
def _log(x: Any) -> Any:
    return np.log(_within(x, 0.0, np.inf))


@declare(np.emath.log2, compiled=True, split="arrays")
def _log2(x: Any) -> Any:
    return np.log2(_within(x, 0.0, np.inf))


@declare(np.emath.log10, compiled=True, split="arrays")
def _log10(x: Any) -> Any:
    return np.log10(_within(x, 0.0, np.inf))


@declare(np.emath.logn, compiled=True, split="arrays")
def _logn(n: Any, x: Any) -> Any:
    return _log(x) / _log(n)


@declare(np.emath.power, compiled=True, split="arrays")
def _power(x: Any, p: Any) -> Any:
    p = np.asarray(p)
    return np.power(_within(x, 0.0, np.inf), p * 1.0 if p.dtype.kind == "i" and np.any(p < 0) else p)


@declare(np.emath.arcsin, compiled=True, split="arrays")
def _arcsin(x: Any) -> Any:
    return np.arcsin(_within(x, -1.0, 1.0))


@declare(np.emath.arccos, compiled=True, split="arrays")
def _arccos(x: Any) -> Any:
    return np.arccos(_within(x, -1.0, 1.0))


@declare(np.emath.arctanh, compiled=True, split="arrays")
def _arctanh(x: Any) -> Any:
    return np.arctanh(_within(x, -1.0, 1.0))


admit_complex(*(getattr(np.emath, name) for name in np.emath.__all__))
