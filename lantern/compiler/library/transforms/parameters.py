"""Which arrays of a model are trained. This works alike on Python's objects and on their staged values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lantern import arrays, ties, trees
from lantern.compiler.library.transforms import structures
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Container, Object
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import is_staging
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.values import Choice, NDArray, Opaque, Poison, Reference, Staged, python_type
from lantern.model import Model
from lantern.ties import Recipe, Tie
from lantern.trees import Part


class StagedReader(trees.Reader):
    def parts_of(self, x: Any) -> trees.Parts | None:
        return structures.parts_of(x) if isinstance(x, Staged) else trees.parts_of(x)

    def type_of(self, x: Any) -> type:
        return python_type(x)

    def dtype_of(self, x: Any) -> np.dtype | None:
        return x.value.dtype if isinstance(x, NDArray) else super().dtype_of(x)

    def memory_of(self, array: Any) -> Any:
        return current_inputs().memory.of(array) if isinstance(array, NDArray) else super().memory_of(array)


class _SurfaceReader(StagedReader):
    """Leaves closed what lives at run time or cannot be used, where looking into it would be refused."""

    def parts_of(self, x: Any) -> trees.Parts | None:
        return None if isinstance(x, Reference | Poison | Choice) else super().parts_of(x)


STAGED, SURFACE = StagedReader(), _SurfaceReader()


def is_model(x: Any) -> bool:
    return issubclass(python_type(x), Model)


def complain(problem: str) -> NoReturn:
    if is_staging():
        throw(TypeError, "{}", problem)
    raise TypeError(problem)


def check_models(parts: list[Part], problem_with: Callable[[Any], str | None]) -> None:
    """Only the object behind a staged value shows what it holds beyond the reach of compiled code."""
    for part in parts:
        x = part.value
        if part.owner is None and is_model(x) and isinstance(x, Container) and x.outside:
            if problem := problem_with(current_inputs().example_of(x.outside.register)):
                complain(problem)


def outer_records(parts: list[Part]) -> list[Any]:
    """The objects behind the staged values for records that are in no model."""
    found = (part.value for part in parts if part.owner is None and isinstance(part.value, Object))
    return [current_inputs().example_of(x.outside.register) for x in found if x.outside and not is_model(x)]


def opaque_parts(parts: list[Part]) -> list[Part]:
    """Those outside models that compiled code only passes along, with the objects that they stand for."""
    found = (part for part in parts if part.owner is None and isinstance(part.value, Opaque))
    return [part._replace(value=current_inputs().example_of(part.value.register)) for part in found]


def require_trainable(parts: list[Part]) -> None:
    if is_staging():
        check_models(parts, trees.untrainable_arrays)
    elif problem := trees.untrainable_arrays(parts[0].value):
        complain(problem)


def require_differentiable(parts: list[Part]) -> None:
    """An array that a function has captured is a constant, as a global is, unless it is also a parameter."""
    own = [x for part in parts if part.is_parameter and (x := STAGED.memory_of(part.value)) is not None]

    def holds_only_constants(x: Any) -> bool:
        if not callable(x) or trees.parts_of(x) is not None:
            return False
        held = [each for each in trees.behind(x) if arrays.is_array(each)]
        return not any(arrays.share_elements(each, parameter) for each in held for parameter in own)

    check_models(parts, lambda model: trees.untrainable_arrays(model, holds_only_constants))


def tied_parameters(parts: list[Part]) -> dict[int, Tie]:
    """The parameters that are views of another, by identity."""
    return ties.ties_among((part for part in parts if part.is_parameter), STAGED)


def untrained(parts: list[Part]) -> set[int]:
    """The identities of buffers and frozen arrays. One that is frozen in one place, or in one view, is so in all."""
    found = {id(part.value) for part in parts if part.is_array and (part.is_buffer or part.is_frozen)}
    sources = {key: id(tie.source.value) for key, tie in tied_parameters(parts).items()}
    found |= {source for view, source in sources.items() if view in found}
    return found | {view for view, source in sources.items() if source in found}


def trained_views(parts: list[Part]) -> dict[int, tuple[Any, Recipe]]:
    """The source and the recipe of each view that is trained, by identity."""
    fixed, found = untrained(parts), {}
    for key, (view, source, recipe) in tied_parameters(parts).items():
        if key in fixed:
            continue
        if recipe is None:
            complain(
                f"the parameters {source.name!r} and {view.name!r} share memory, but neither is a slice, transpose or"
                " reshape of the other; hold one array, and take the views in `forward`"
            )
        found[key] = source.value, recipe
    return found


def distinct(parts: list[Part]) -> list[Part]:
    """What a model holds in several places goes by the first of its paths, and a view goes by its source."""
    views = {key for key, tie in tied_parameters(parts).items() if tie.recipe is not None}
    first: dict[object, Part] = {}
    for part in parts:
        if part.owner is None or id(part.value) not in views:
            first.setdefault(part.path if part.owner is None else id(part.value), part)
    return list(first.values())


def staged_view(source: NDArray, recipe: Recipe) -> NDArray:
    view = source
    for method, argument in ties.calls_of(recipe):
        view = call(get_attribute(view, method), argument)
    return view
