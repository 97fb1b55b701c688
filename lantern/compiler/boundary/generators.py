"""The state of NumPy's random generators, as the arrays that compiled code works on."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np

# At `state_address` NumPy keeps a pointer to the words, and then the spare half.
_Words, _Spare = ctypes.c_uint64 * 4, ctypes.c_uint32 * 2


def words_in(bits: np.random.PCG64) -> np.ndarray:
    address = ctypes.c_size_t.from_address(bits.ctypes.state_address).value
    return np.frombuffer(_Words.from_address(address), np.uint64)  # type: ignore[call-overload]


def spare_in(bits: np.random.PCG64) -> np.ndarray:
    address = bits.ctypes.state_address + ctypes.sizeof(ctypes.c_void_p)
    return np.frombuffer(_Spare.from_address(address), np.uint32)  # type: ignore[call-overload]


def _published_state(bits: Any) -> tuple[np.ndarray, np.ndarray]:
    state = bits.state
    words = [half for name in ("state", "inc") for half in divmod(state["state"][name], 2**64)[::-1]]
    return np.array(words, np.uint64), np.array([state["has_uint32"], state["uinteger"]], np.uint32)


@cache
def layout_is_as_expected() -> bool:
    """NumPy publishes the address of the state, but not how it is laid out."""
    generator = np.random.Generator(bits := np.random.PCG64(0))
    generator.random(dtype=np.float32)
    words, spare = _published_state(bits)
    return np.array_equal(spare_in(bits), spare) and np.array_equal(words_in(bits), words)


def seeded(seed: Any) -> tuple[np.ndarray, np.ndarray]:
    return _published_state(np.random.PCG64(seed.tolist() if isinstance(seed, np.ndarray) else seed))
