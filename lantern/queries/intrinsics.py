"""What a query's loop needs beyond NumPy. Each is plain Python, with a rule that gives the compiler its IR."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import Value, constant
from lantern.compiler.ir.types import BOOL, FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.searches import scale_wide as scale_wide_kernel
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number

_WIDEST = {"b": BOOL, "f": FLOAT, "i": INT, "u": INT}
_UNSIGNED = np.dtype(np.uint64)


def _number(value: Value) -> Any:
    return number(value, value.dtype.type)


def load(array: np.ndarray, index: Any) -> Any:
    """An element in 64 bits. The engine makes every index itself, so compiled code does not check them."""
    return array[index].astype(_WIDEST[array.dtype.kind])


@declare(load)
def _load(array: NDArray, index: Any) -> Any:
    return _number(ew.cast(read(array.value, scalar(index)), dtype=_WIDEST[array.value.dtype.kind]))


def store(array: np.ndarray, index: Any, x: Any) -> None:
    array[index] = x


@declare(store)
def _store(array: NDArray, index: Any, x: Any) -> None:
    write(array.value, ew.cast(scalar(x), dtype=array.value.dtype), scalar(index))


def where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b) if isinstance(condition, np.ndarray) else a if condition else b


@declare(where)
def _where(condition: Any, a: Any, b: Any) -> Any:
    return _number(ew.select(scalar(condition), scalar(a), scalar(b)))


def _overflow_test(exact: Callable[[int, int], int], primitive: ew.Elementwise) -> Callable[[Any, Any], Any]:
    @declare(exact)
    def rule(a: Any, b: Any) -> Any:
        return _number(primitive(scalar(a), scalar(b)))

    return rule


def _exceeds_a_word(exact: int) -> np.bool_:
    return np.bool_(not -(2**63) <= exact < 2**63)


def sum_overflows(a: Any, b: Any) -> Any:
    return _exceeds_a_word(int(a) + int(b))


def difference_overflows(a: Any, b: Any) -> Any:
    return _exceeds_a_word(int(a) - int(b))


def product_overflows(a: Any, b: Any) -> Any:
    return _exceeds_a_word(int(a) * int(b))


_overflow_test(sum_overflows, ew.add_overflows)
_overflow_test(difference_overflows, ew.subtract_overflows)
_overflow_test(product_overflows, ew.multiply_overflows)


def float_word(x: Any) -> Any:
    """Its bits, which are the same for both zeros and for all NaNs."""
    return np.where(x == x, x + 0.0, np.inf).view(np.int64)[()]


@declare(float_word)
def _float_word(x: Any) -> Any:
    value = ew.stop_gradient(scalar(x))
    return _number(ew.bits_of(ew.select(ew.equal(value, value), ew.add(value, 0.0), np.inf)))


def slot_of(total: Any, shift: Any, last: Any) -> Any:
    """As `Spread` in csrc/queries/columns.h."""
    return np.int64(min(int(total) % 2**64 >> int(shift), int(last)))


@declare(slot_of)
def _slot_of(total: Any, shift: Any, last: Any) -> Any:
    total, shift, last = (ew.cast(scalar(x), dtype=_UNSIGNED) for x in (total, shift, last))
    return _number(ew.cast(ew.minimum(ew.right_shift(total, ew.bitwise_and(shift, 63)), last), dtype=INT))


def words_of(integer: int) -> tuple[np.int64, np.int64]:
    """The high and the low 64 of its lowest 128 bits."""
    high, low = ((x + 2**63) % 2**64 - 2**63 for x in (integer >> 64, integer))
    return np.int64(high), np.int64(low)


def scale_wide(*operands: Any) -> tuple[Any, Any, Any]:
    """`ScaleWide` of csrc/runtime/search_kernels.h."""
    a, b, c = ((int(operands[n]) << 64) + int(operands[n + 1]) % 2**64 for n in (0, 2, 4))
    size = (2 * abs(a * b) + (abs(c) if operands[6] else 0)) // (2 * abs(c)) if c else 2**127
    return *words_of(-size if a * b * c < 0 else size), np.bool_(size >= 2**127)


@declare(scale_wide)
def _scale_wide(*operands: Any) -> tuple[Any, Any, Any]:
    found = scale_wide_kernel(constant(3, INT), *(ew.cast(scalar(x), dtype=INT) for x in operands))
    high, low, overflows = (read(found, constant(n, INT)) for n in range(3))
    return _number(high), _number(low), _number(ew.not_equal(overflows, 0))
