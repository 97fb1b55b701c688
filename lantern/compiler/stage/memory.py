"""Which arrays of models share memory. A program that has asked is used only for arrays that share it alike."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import arrays, ties
from lantern._runtime import Layout
from lantern.compiler.ir.types import Array, in_pairs
from lantern.compiler.stage.values import NDArray


class Memory:
    def __init__(self) -> None:
        self._examples: dict[NDArray, Any] = {}
        self._layouts: dict[NDArray, Layout] = {}
        self._asked: dict[NDArray, Any] = {}
        self.questions = 0

    def __contains__(self, x: object) -> bool:
        return x in self._examples

    def note_input(self, array: NDArray, example: Any, layout: Layout) -> None:
        self._examples[array], self._layouts[array] = example, layout

    def of(self, array: NDArray) -> Any:
        """A real array that lies among the others as this one does, or None."""
        self.questions += 1
        if array in self._layouts:
            self._asked[array] = self._examples[array]
        return self._examples.get(array)

    def note_view(self, view: NDArray, source: NDArray, recipe: ties.Recipe, shape: tuple[int, ...]) -> None:
        """For a view that the program makes of a source of this shape."""
        if source not in self._examples:
            self._examples[source] = np.empty(shape, source.value.dtype)  # never touched, so it takes no memory
        self._examples[view] = ties.view_of(self._examples[source], recipe)

    def add_guards(self) -> None:
        for group in arrays.overlapping(self._asked):
            anchor, origin = self._layouts[group[0]].at, arrays.address(self._asked[group[0]])
            for array in group:
                x = self._asked[array]
                held: Any = in_pairs(Array(x.dtype, x.shape, tuple(n // x.itemsize for n in x.strides), False))
                place = arrays.address(x) - origin, *held.shape, *held.strides
                self._layouts[array].placement = [anchor, *place] if len(group) > 1 else [anchor]
