"""The hashes of keys in run-time dicts and sets. They are not Python's, and no program can see them."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Any

import numpy as np

from lantern.compiler.boundary.packing import time_fields
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.library.python.strings.keys import hash_of_text
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.operators import and_
from lantern.compiler.stage.outputs import natively, refuse_unless, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import binary, compare, truth
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Packed, describe, is_number, is_static, number, plain_number, python_type

_ODD = 0x5851F42D4C957F2D  # multiplying by it carries every bit into the high ones, which choose the bucket
_LARGEST = 2.0**62


@declare()
def require_hashable(key: Any) -> None:
    if python_type(key).__hash__ is None:
        throw(TypeError, "unhashable type: {!r}", python_type(key).__name__)


@declare()
def hash_of(key: Any) -> Any:
    """Not negative. A number is hashed as a float, so that those which are equal agree."""
    require_hashable(key)
    if isinstance(key, tuple) and not _has_own_hash(key):
        found = scalar(len(key))
        for item in key:
            found = ew.add(ew.multiply(found, 2**31 - 1), scalar(call(hash_of, item)))
    elif is_number(plain_number(key)):
        x = ew.stop_gradient(ew.cast(scalar(plain_number(key)), dtype=FLOAT))
        problem = "a NaN is used as a key, and Python would ask whether it is the same object as another"
        refuse_unless(ew.equal(x, x), problem, "test for it with `math.isnan` first")
        x = ew.maximum(ew.minimum(x, _LARGEST), -_LARGEST)
        whole = ew.cast(x, dtype=INT)
        fraction = ew.multiply(ew.subtract(x, ew.cast(whole, dtype=FLOAT)), _LARGEST)
        found = ew.add(whole, ew.cast(fraction, dtype=INT))
        found = ew.bitwise_xor(found, ew.right_shift(found, 32))
    elif isinstance(key, str) or python_type(key) is str:
        found = scalar(hash_of_text(key))
    elif isinstance(key, Packed | date | timedelta):
        return hash_of(key.fields if isinstance(key, Packed) else time_fields(key))
    elif is_static(key) and not isinstance(key, tuple):
        natively(hash, key)
        found = scalar(0)
    else:
        problem = f"{describe(key)} that is made at run time cannot be a key of a dict or a member of a set"
        refuse(problem, "use numbers, strings, dates, and tuples of those")
    return number(ew.bitwise_and(ew.right_shift(ew.multiply(found, _ODD), 24), 2**40 - 1), int)


def _has_own_hash(key: Any) -> bool:
    return has_user_class(key) and special_method(key, "__hash__") is not None


@declare()
def are_one_key(a: Any, b: Any) -> Any:
    """Unlike `==`, it never takes a tuple for an array."""
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        a, b = plain_number(a), plain_number(b)
        if is_number(a) and is_number(b):
            return _are_one_number(a, b)
        is_comparable = is_number(a) == is_number(b) and not isinstance(a, tuple) and not isinstance(b, tuple)
        return is_comparable and truth(compare("==", a, b))
    if len(a) != len(b) or not a:
        return len(a) == len(b)
    return and_(call(are_one_key, a[0], b[0]), lambda: are_one_key(a[1:], b[1:]))


def _are_one_number(a: Any, b: Any) -> Any:
    """NumPy's `==` rounds both to one type, but numbers that only then agree have different hashes."""
    kinds = [np.dtype(python_type(x)).kind for x in (a, b)]
    if "f" not in kinds or not set(kinds) <= set("fiu"):
        return truth(compare("==", a, b))
    exact, other = (call(float, a), b) if kinds[0] == "f" else (call(float, b), a)
    if python_type(other) not in (np.uint64, np.ulonglong):
        return compare("==", exact, call(float if kinds[0] == kinds[1] else int, other))
    # It may not fit an `int`, but each of its halves fits a float.
    high, low = (call(float, binary("&", other, np.uint64(mask))) for mask in (2**64 - 2**32, 2**32 - 1))
    return and_(compare("==", exact, call(float, other)), lambda: compare("==", binary("-", exact, high), low))
