"""What a module's node lacks if it is not marked as whole: the first release did not look everywhere for arrays."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace
from typing import Any

from lantern import trees
from lantern.nn import states
from lantern.nn.module import Module


class _FirstRelease(trees.ReaderOfPatterns):
    """It saw only the fields of a dataclass, and no other slots, no deques, and no subclasses of list and dict."""

    def parts_of(self, x: Any) -> trees.Parts | None:
        cls, parts = type(x), super().parts_of(x)
        if parts is None or cls in (list, dict, SimpleNamespace) or isinstance(x, tuple):
            return parts
        if dataclasses.is_dataclass(cls):
            return {name: part for name, part in parts.items() if name in trees.declared_fields(cls)}
        is_plain = cls.__new__ is object.__new__
        return {name: part for name, part in parts.items() if is_plain and name not in trees.slots_of(cls)}


def never_saved(module: Module) -> set[str]:
    """The names of the arrays that it overlooked."""
    seen = {part.name for part in trees.parts_in(module, _FirstRelease(), by_every_path=True)}
    return states.arrays_of(module).keys() - seen


def had_other_parameters(module: Module) -> bool:
    """Whether an optimiser that it made had state for other arrays than one has now."""
    then, now = (
        {part.name for part in trees.parts_in(module, reader) if part.is_parameter}
        for reader in (_FirstRelease(), trees.PYTHON)
    )
    return then != now
