"""The state of NumPy's random generators, as the arrays that compiled code works on."""

from __future__ import annotations

import ctypes
import threading
from functools import cache
from typing import Any

import numpy as np

# At `state_address` NumPy keeps a pointer to the words, and then the spare half.
_Words, _Spare = ctypes.c_uint64 * 4, ctypes.c_uint32 * 2
TWISTER_WORDS = 624
_Twister, _Flag, _Normal = ctypes.c_uint32 * (TWISTER_WORDS + 1), ctypes.c_uint32 * 1, ctypes.c_double * 1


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


def twister_in(generator: Any) -> np.ndarray:
    address = generator._bit_generator.ctypes.state_address
    return np.frombuffer(_Twister.from_address(address), np.uint32)  # type: ignore[call-overload]


def has_normal_in(generator: np.random.RandomState) -> np.ndarray:
    address = id(generator) + _offset_of_normal() - ctypes.sizeof(_Normal)
    return np.frombuffer(_Flag.from_address(address), np.uint32)  # type: ignore[call-overload]


def normal_in(generator: np.random.RandomState) -> np.ndarray:
    return np.frombuffer(_Normal.from_address(id(generator) + _offset_of_normal()))  # type: ignore[call-overload]


LEGACY_PARTS = twister_in, has_normal_in, normal_in


@cache
def _offset_of_normal() -> int:
    """Where in the object a `RandomState` keeps the second of a pair of normal numbers, or -1."""
    generator = np.random.RandomState(0)
    generator.standard_normal()
    contents = ctypes.string_at(id(generator), type(generator).__basicsize__)
    return contents.find(np.float64(generator.get_state(legacy=False)["gauss"]).tobytes())


def _legacy_layout_is_as_expected() -> bool:
    generator = np.random.RandomState(1)
    for _ in range(2):  # with a number kept, and without
        generator.standard_normal()
        state: Any = generator.get_state()
        published = [*state[1], state[2]], [state[3]], [state[4]]
        if _offset_of_normal() < 0 or not all(map(np.array_equal, _parts_of(generator), published)):
            return False
    return True


@cache
def layout_is_as_expected(is_legacy: bool = False) -> bool:
    """NumPy publishes the address of a bit generator's state, but not how it is laid out."""
    if is_legacy:
        return _legacy_layout_is_as_expected()
    generator = np.random.Generator(bits := np.random.PCG64(0))
    generator.random(dtype=np.float32)
    words, spare = _published_state(bits)
    return np.array_equal(spare_in(bits), spare) and np.array_equal(words_in(bits), words)


def _parts_of(generator: Any) -> list[np.ndarray]:
    if isinstance(generator, np.random.RandomState):
        return [part(generator) for part in LEGACY_PARTS]
    return [words_in(generator.bit_generator), spare_in(generator.bit_generator)]


def global_generator(_: None) -> np.random.RandomState:
    return np.random.mtrand._rand


@cache
def _stand_in(is_legacy: bool) -> tuple[Any, list[np.ndarray], threading.Lock]:
    """One is kept, since making a generator costs more than most draws."""
    generator = np.random.RandomState(0) if is_legacy else np.random.default_rng(0)
    return generator, _parts_of(generator), threading.Lock()


def drawn_by_numpy(is_legacy: bool, method: str, state: tuple[np.ndarray, ...], arguments: Any) -> list[Any]:
    """What a generator in this state draws, and then the parts of its state."""
    generator, parts, lock = _stand_in(is_legacy)
    with lock:
        for part, given in zip(parts, state, strict=True):
            part[:] = given
        return [getattr(generator, method)(*arguments), *(part.copy() for part in parts)]


def seeded_twister(is_list: bool, seed: Any) -> list[np.ndarray]:
    """A list of one integer gives another state than an array of one."""
    state: Any = np.random.RandomState(seed.tolist() if is_list else seed).get_state()
    return [np.append(state[1], state[2])]


def seeded(seed: Any) -> tuple[np.ndarray, np.ndarray]:
    return _published_state(np.random.PCG64(seed.tolist() if isinstance(seed, np.ndarray) else seed))
