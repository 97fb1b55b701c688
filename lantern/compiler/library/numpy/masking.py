"""Choosing and assigning elements by a mask or by an array of choices."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import setting, unsupported
from lantern.compiler.library.numpy.rows import flattened, shaped
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _marks(a: Any, mask: Any) -> Any:
    if not isinstance(a, np.ndarray):
        raise TypeError("the first argument must be an array")
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


@declare(np.putmask, compiled=True, split="arrays")
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    places, values = _marks(a, mask), flattened(values)
    if len(values):
        np.put(a, places, values[places if len(values) >= a.size else places % len(values)])


@declare(np.place, compiled=True, split="arrays")
def _place(arr: Any, mask: Any, vals: Any) -> None:
    places, vals = _marks(arr, mask), flattened(vals)
    if len(places) and not len(vals):
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, places, vals)


@declare(np.choose, method=(np.ndarray, "choose"), compiled=True, split="arrays")
def _choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    count, which = len(choices), np.asarray(a)
    if which.dtype.kind not in "iub":
        raise TypeError("the choices must be given by integers")
    if setting(mode, "`mode`") == "raise" and np.any((which < 0) | (which >= count)):
        raise ValueError("invalid entry in choice array")
    which = np.asarray(which % count if mode == "wrap" else np.clip(which, 0, count - 1))
    if not isinstance(choices, np.ndarray):
        return np.select([which == n for n in range(count)], choices)[()]
    which, places = np.broadcast_arrays(which, shaped(np.arange(choices[0].size), choices.shape[1:]))
    return choices.flatten()[which * choices[0].size + places]


@declare(np.trim_zeros, compiled=True, split="arrays")
def _trim_zeros(filt: Any, trim: Any = "fb") -> Any:
    if np.ndim(filt) != 1:
        unsupported("`trim_zeros` is supported only for one axis", "slice the array with the bounds of `np.nonzero`")
    kept, sides = np.flatnonzero(filt), setting(trim, "`trim`").lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {sides!r}")
    if len(kept) == 0:
        return filt[:0]
    return filt[kept[0] if "f" in sides else 0 : kept[-1] + 1 if "b" in sides else len(filt)]
