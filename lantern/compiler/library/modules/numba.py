"""A function under Numba's `jit` is its Python source."""

from __future__ import annotations

from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched


@declare(instances=CPUDispatcher)
def _source(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, CPUDispatcher))
    return inputs.bring(inputs.attribute(fetched, "py_func"))


declare(numba.prange, split="none")(lambda *bounds: call(range, *bounds))
