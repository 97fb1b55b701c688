"""`sys.float_info`."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.values import Composite, stands_for


@dataclass(eq=False)
class FloatInfo(Composite):
    real_type = stands_for(type(sys.float_info))


@declare(instances=type(sys.float_info))
def _float_info(fetched: Fetched) -> FloatInfo:
    current_steps().expect(fetched, Layout(Kind.INSTANCE, type(sys.float_info)))  # there is no other
    return FloatInfo()


for _name in "dig", "epsilon", "mant_dig", "max", "max_10_exp", "max_exp", "min", "min_10_exp", "min_exp":
    declare(attribute=(FloatInfo, _name))(lambda _, name=_name: getattr(sys.float_info, name))
