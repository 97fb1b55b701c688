"""A function under Numba's `jit` or `vectorize` is its Python source."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from lantern._runtime import Kind, Layout
from lantern.compiler.library.numpy.operands import dtype_of, laid_out_like, operand, supported
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Composite, Poison, python_type, stands_for


@declare(instances=CPUDispatcher)
def _source(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, CPUDispatcher))
    return inputs.bring(inputs.attribute(fetched, "py_func"))


declare(numba.prange, split="none")(lambda *bounds: call(range, *bounds))


@dataclass(eq=False)
class Ufunc(Composite):
    function: Any
    loops: tuple[str, ...]  # such as "dl->d"

    real_type = stands_for(DUFunc)


@declare(instances=DUFunc)
def _import_ufunc(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, DUFunc))
    if not inputs.guarded(inputs.attribute(fetched, "_frozen"), bool):
        problem = "is under `numba.vectorize` with no signatures, so its dtypes depend on earlier calls"
        return Poison(problem, "give it signatures", born=0)
    function = inputs.bring(inputs.attribute(inputs.attribute(fetched, "_dispatcher"), "py_func"))
    return Ufunc(function, inputs.guarded(inputs.attribute(fetched, "types"), tuple))


@declare(method=(Ufunc, "__call__"))
def _call_ufunc(ufunc: Ufunc, /, *arguments: Any) -> Any:
    """As in NumPy, the loop is the one with just these dtypes, or else the first that they can safely be cast to."""
    operands = tuple(map(operand, arguments))
    given = [dtype_of(x) for x in operands]
    loops = [[np.dtype(code) for code in loop.replace("->", "")] for loop in ufunc.loops]
    fitting = [loop for loop in loops if len(loop) == len(given) + 1 and all(map(np.can_cast, given, loop))]
    # Python's numbers adapt to a narrower loop, by rules that are NumPy's own.
    weak = [n for n, x in enumerate(operands) if python_type(x) in (int, float, complex)]
    may_adapt = any(loop[n].itemsize < 8 and loop[n].kind != "b" for loop in loops for n in weak if n < len(loop) - 1)
    if not fitting or (may_adapt and len(loops) > 1):
        refuse("it is not clear which signature of this `numba.vectorize` applies", "pass operands of its own dtypes")
    *taken, made = next((loop for loop in fitting if loop[:-1] == given), fitting[0])
    arrays = tuple(call(np.asarray, x, dtype) for x, dtype in zip(operands, taken, strict=True))
    return call(_for_each_element, ufunc.function, supported(made), arrays)


@declare(compiled=True)
def _for_each_element(function: Any, dtype: Any, arrays: Any) -> Any:
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    made, stretched = np.empty(shape, dtype), tuple([np.broadcast_to(x, shape) for x in arrays])
    for index in np.ndindex(shape):
        made[index] = function(*[x[index] for x in stretched])
    return laid_out_like(made, *arrays) if shape else made[()]
