"""How dates and durations are held, and how they come into a program."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.packing import computed_time_fields, is_packable, time_fields
from lantern.compiler.ir.types import INT
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops.memory import alloc
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import fill_from_python, natively
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import NDArray, Opaque, Packed, describe, is_static, number

CLASSES = date, datetime, timedelta
LAST_ORDINAL = date.max.toordinal()


@declare(split="none")
def packed(cls: type, *fields: Any) -> Any:
    """The fields must be in range."""
    return Packed(cls, tuple(number(as_int(field), int) for field in fields))


@declare()
def fields_of(x: Any) -> tuple[Any, ...]:
    """A member of a set or a key of a dict is Python's own object."""
    if isinstance(x, Packed):
        return x.fields
    if type(x) not in CLASSES or (fields := time_fields(x)) is None:
        problem = f"{describe(x)} with a time zone, a fold or a class of its own is not supported in compiled code"
        refuse(problem, "use a plain `date`, or a `datetime` without `tzinfo`")
    return fields


@declare(compiled=True)
def checked_ordinal(ordinal: int) -> int:
    if not 1 <= ordinal <= LAST_ORDINAL:
        raise OverflowError("date value out of range")
    return ordinal


@declare(split="none")
def time_from_python(cls: type, function: Callable[..., Any], *arguments: Any) -> Any:
    if is_static(arguments):
        return packed(cls, *fields_of(natively(function, *arguments)))
    fields = [NDArray(alloc(dtype=INT, zeroed=False)) for _ in range(1 if cls is date else 2)]
    raises = ValueError, OverflowError, ZeroDivisionError
    fill_from_python("datetime", partial(computed_time_fields, function), arguments, fields, raises=raises)
    return packed(cls, *fields)


def _imported(fetched: Fetched) -> Any:
    """The fields are constants until they vary."""
    inputs, cls = current_inputs(), type(fetched.object)
    inputs.expect(fetched, Layout(Kind.INSTANCE, cls))
    if not inputs.guarded(fetched, is_packable):
        return Opaque(cls, fetched.register, born=0)
    return Packed(cls, inputs.bring(inputs.computed(fetched, time_fields)))


for _cls in CLASSES:
    declare(instances=_cls)(_imported)
