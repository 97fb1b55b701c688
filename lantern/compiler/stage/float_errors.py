"""Honours `np.errstate` where it says to raise.

NumPy is the judge. After a call of one of its functions that may have met a floating-point error, the program hands
the same operands to NumPy itself, which raises or does not. So the error and its message are NumPy's, whatever formula
Lantern uses. A program that is compiled while no error is set to raise has none of this in it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern.compiler.boundary import actions, errstate
from lantern.compiler.ir.builder import current
from lantern.compiler.ir.nodes import FALSE, TRUE, Block, Effect, Op, Value, walk
from lantern.compiler.ir.types import FLOAT, Array, Tensor, is_complex
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.host import fill
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.containers import List
from lantern.compiler.stage.error_modes import inside_library, raised_errors
from lantern.compiler.stage.nesting import speculation
from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.values import Choice, NDArray, Number, Reference, Staged, python_type

_EXACT = (ew.select, ew.negative, ew.absolute, ew.sign, ew.copysign, ew.maximum, ew.minimum, ew.stop_gradient)
_COMPUTING = (ew.Elementwise, type(reduce), type(matmul))
_DIVISIONS = (ew.floor_divide, ew.remainder, ew.fmod)
_MAY_WRAP = (ew.add, ew.subtract, ew.multiply, ew.negative, ew.absolute)


def watched(
    declared: rules.Declaration,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    stage: Callable[[], Any],
) -> Any:
    """Stage the user's call of NumPy or SciPy, and what is needed to raise the errors that NumPy would."""
    has_state = declared.home.startswith(("numpy.random.", "numpy.errstate"))  # so NumPy cannot repeat it
    original = None if has_state else _original(declared, function, arguments)
    if original is None or not _is_data((arguments, *keywords.values())) or not (errors := raised_errors()):
        with inside_library():
            return stage()

    name = (declared.method_name or "") if function is declared.implementation else ""
    if name == "__setitem__":  # only the conversion can fail, and the array may be large
        original, operands = errstate.convert, (arguments[0].value.dtype, arguments[2])
    else:
        operands = (*arguments, *keywords.values())
    before = _operands(operands, lambda array: read(array.value))
    ops = current().block.ops
    start = len(ops)
    with inside_library():
        result = stage()
    emitted = ops[start:]

    is_operator = name.startswith("__") and name not in ("__getitem__", "__setitem__")
    suspect = _may_have_failed(emitted, "under" in errors, is_operator or isinstance(function, np.ufunc))
    if any(op.primitive.effect is Effect.WRITES for op in walk(Block(ops=emitted))):
        to_send = before
    else:
        to_send = _operands(operands, lambda array: array)
    repeat = functools.partial(errstate.repeat, original, tuple(keywords), errors)

    def ask_numpy() -> None:
        send("floating-point errors", repeat, _materialised(to_send), is_pure=True, raises=(FloatingPointError,))

    branch(ew.bitwise_and(speculation().guard, suspect), ask_numpy, lambda: None)
    return result


def _original(declared: rules.Declaration, function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    """What CPython would have called, if that is NumPy's."""
    if function is not declared.implementation:
        return None if (getattr(function, "__module__", None) or "").startswith("lantern") else function
    name = declared.method_name
    if name and arguments and issubclass(python_type(arguments[0]), np.ndarray | np.generic | np.ufunc):
        return functools.partial(actions.call_method, name)
    return None


def _is_data(x: Any) -> bool:
    if isinstance(x, Choice):
        return all(map(_is_data, x.alternatives.values()))
    if isinstance(x, tuple | List):
        return all(map(_is_data, x if isinstance(x, tuple) else x.items))
    if isinstance(x, Staged):
        return isinstance(x, Number | NDArray | Reference)
    return not callable(x) or isinstance(x, type | np.ufunc)


def _operands(x: Any, of_array: Callable[[NDArray], Any]) -> Any:
    """Lists become tuples of what they hold now, since Python sees a change to a list only when the call ends."""
    if isinstance(x, NDArray):
        return of_array(x)
    if isinstance(x, tuple | List):
        return tuple(_operands(item, of_array) for item in (x if isinstance(x, tuple) else x.items))
    return x


def _materialised(x: Any) -> Any:
    if isinstance(x, Value):
        return NDArray(new(x))
    return tuple(map(_materialised, x)) if isinstance(x, tuple) else x


def _may_have_failed(ops: Sequence[Op], underflow_counts: bool, integers_count: bool) -> Value:
    """A cheap test that is true whenever NumPy would report an error. Integers are mostly sizes and indices."""
    suspect, outermost = FALSE, set(ops)
    for op in walk(Block(ops=list(ops))):
        if any(is_complex(x.type) for x in op.operands) and isinstance(op.primitive, _COMPUTING):
            return TRUE
        if _rounds(op):
            if op not in outermost or not isinstance(op.primitive, ew.Elementwise):
                return TRUE
            found = _is_out_of_range(op, underflow_counts)
        elif integers_count and op.primitive in _DIVISIONS + _MAY_WRAP and op.result.dtype.kind in "iu":
            if op not in outermost:
                return TRUE
            found = _is_undefined(op)
        else:
            continue
        found = reduce(found, combine=ew.maximum, axes=tuple(range(found.rank))) if found.rank else found
        suspect = ew.bitwise_or(suspect, found)
    return suspect


def _rounds(op: Op) -> bool:
    primitive = op.primitive
    if not any(isinstance(x.type, Tensor | Array) and x.dtype.kind == "f" for x in op.operands):
        return False
    if primitive is ew.cast:
        return op.result.dtype.kind != "b" and not np.can_cast(op.operands[0].dtype, op.result.dtype)
    if isinstance(primitive, ew.Elementwise):
        return not primitive.predicate and primitive not in _EXACT
    return primitive in (matmul, fill, run_kernel) or (primitive is reduce and reduce.attrs(op).combine not in _EXACT)


def _is_out_of_range(op: Op, underflow_counts: bool) -> Value:
    if op.result.dtype.kind != "f":
        return _is_beyond(op.operands[0], op.result.dtype)
    size = ew.absolute(op.result)
    is_ordinary = ew.less(size, math.inf)
    if underflow_counts:
        is_ordinary = ew.bitwise_and(is_ordinary, ew.greater(size, float(np.finfo(size.dtype).tiny)))
    return ew.invert(is_ordinary)


def _is_beyond(x: Value, dtype: np.dtype) -> Value:
    """Whether a float is near or past the limits of an integer type."""
    limits = np.iinfo(dtype)
    return ew.invert(ew.bitwise_and(ew.greater_equal(x, 0.99 * limits.min), ew.less(x, 0.99 * limits.max)))


def _is_undefined(op: Op) -> Value:
    """NumPy reports an integer that wraps only for scalars."""
    if op.primitive in _DIVISIONS:
        divisor = ew.cast(op.operands[1], dtype=FLOAT)
        return ew.bitwise_or(ew.equal(divisor, 0), ew.equal(divisor, -1))
    if op.result.rank:
        return FALSE
    return _is_beyond(emit_like(op, *(ew.cast(x, dtype=FLOAT) for x in op.operands)), op.result.dtype)
