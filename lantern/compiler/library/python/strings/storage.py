"""How a string is held: as a stretch of a vector of code points, which its slices share.

The helpers here take constant strings too, and check no position.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary import packing
from lantern.compiler.boundary.actions import Mailbox, only_result
from lantern.compiler.boundary.packing import CODE
from lantern.compiler.ir.nodes import literal
from lantern.compiler.ir.types import INT
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.stage.containers import observed
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.raising import Classes
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, Number, Packed, number

_constant_vectors = AttemptLocal(dict[tuple[np.dtype, bytes], NDArray])


def constant_vector(vector: np.ndarray) -> NDArray:
    """It is an input of the program, so its elements cost no code. A plan can store bytes, but not an array."""
    inputs, known, key = current_inputs(), _constant_vectors(), (vector.dtype, vector.tobytes())
    if key not in known:
        known[key] = inputs.bring(inputs.computed(inputs.constant(key, "constant", key), packing.vector_of))
    return observed(known[key])


@declare(split="none")
def picked(numbers: Sequence[Any], index: Any) -> Any:
    """One of some constants of one type."""
    kind = type(numbers[0])
    return number(read(constant_vector(np.array(numbers, kind)).value, as_int(index)), kind)


@declare(split="none")
def picked_word(words: Sequence[str], index: Any) -> Any:
    lengths = [len(word) for word in words]
    starts = np.cumsum([0, *lengths[:-1]]).tolist()
    return text_in(constant_vector(packing.codes_of("".join(words))), picked(starts, index), picked(lengths, index))


@declare(split="none")
def text_in(codes: Any, start: Any, length: Any) -> Any:
    """Nothing may write those code points afterwards."""
    frozen = NDArray(codes.value, writeable=False) if codes.writeable else codes
    return Packed(str, (frozen, number(as_int(start), int), number(as_int(length), int)))


def _fields_of(x: str | Packed) -> tuple[Any, ...]:
    return x.fields if isinstance(x, Packed) else (constant_vector(packing.codes_of(x)), 0, len(x))


@declare()
def length_of(x: Any) -> Any:
    return x.fields[2] if isinstance(x, Packed) else len(x)


@declare()
def stretch(x: Any, start: Any, length: Any) -> Any:
    codes, first, _ = _fields_of(x)
    return text_in(codes, number(ew.add(as_int(first), as_int(start)), int), length)


@declare()
def code_at(x: Any, index: Any, offset: Any = 0) -> Any:
    at = ew.add(as_int(index), as_int(offset))
    if isinstance(x, str) and (len(x) == 1 or literal(at) in range(len(x))):
        return ord(x if len(x) == 1 else x[literal(at)])
    codes, start, _ = _fields_of(x)
    return number(ew.cast(read(codes.value, ew.add(as_int(start), at)), dtype=INT), int)


@declare()
def room_for(count: Any) -> Any:
    return NDArray(alloc(as_int(count), dtype=CODE, zeroed=False))


@declare()
def put_code(room: Any, index: Any, code: Any) -> None:
    write(room.value, ew.cast(as_int(code), dtype=CODE), as_int(index))


@declare(compiled=True)
def put_text(room: Any, at: int, x: str) -> int:
    """Gives the position after it."""
    for index in range(length_of(x)):
        put_code(room, at + index, code_at(x, index))
    return at + length_of(x)


@declare(compiled=True)
def concatenated(*parts: str) -> str:
    room, used = room_for(sum([length_of(part) for part in parts])), 0
    for part in parts:
        used = put_text(room, used, part)
    return text_in(room, 0, used)


@declare(split="none")
def text_from_python(make: Callable[..., str], *arguments: Any) -> Any:
    """The program asks Python for the length, and then for the code points."""
    mailbox, length = Mailbox(), alloc(dtype=INT, zeroed=False)
    measure = partial(packing.measure_codes, mailbox, make)
    fill_from_python("text", measure, arguments, [NDArray(length)])
    room = room_for(count := Number(read(length), int))
    fill_from_python("text", partial(packing.hand_over_codes, mailbox), [], [room])
    return text_in(room, 0, count)


@declare(split="none")
def number_from_python(kind: type, function: Callable[..., Any], *arguments: Any, raises: Classes = ()) -> Any:
    found = alloc(dtype=np.dtype(kind), zeroed=False)
    fill_from_python("text", partial(only_result, function), arguments, [NDArray(found)], raises=raises)
    return Number(read(found), kind)
