"""`typing.cast`, and annotations such as `float | None`, which code that checks its arguments takes apart."""

import types
import typing
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched, current_steps

declare(typing.cast, split="none")(lambda typ, val: val)


def _import_annotation(fetched: Fetched) -> Any:
    current_steps().expect(fetched, Layout(Kind.CONSTANT, fetched.object))
    current_steps().obstacle = "an annotation is compiled in"
    return fetched.object


_OLD_SPELLINGS: Any = vars(typing)["Union"], vars(typing)["Union"][int, str], vars(typing)["List"][int]
for _class in {types.UnionType, types.GenericAlias, *map(type, _OLD_SPELLINGS)}:
    declare(instances=_class)(_import_annotation)
