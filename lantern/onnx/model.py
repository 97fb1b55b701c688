"""The module that `load` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lantern import ties, trees
from lantern.nn import states
from lantern.nn.module import Module
from lantern.nn.randomness import RandomStream
from lantern.onnx.graph import Graph
from lantern.onnx.interpreter import in_order, interpret


class ImportedModel(Module):
    """Its arrays keep their ONNX names, as keys of flat dicts, so no two of them can have the same path."""

    untrained: dict[str, np.ndarray]
    _origins: tuple[tuple[str, str], ...] = ()  # the arrays that the first release held otherwise, and their names then

    def __init__(
        self,
        graph: Graph,
        weights: dict[str, np.ndarray],
        untrained: dict[str, np.ndarray],
        origins: dict[str, str],
        numbers: tuple[str, ...],
    ) -> None:
        super().__init__()
        self._graph, self._origins, self.weights = graph, tuple(origins.items()), weights
        self.untrained, self._buffers = untrained, ("untrained",)
        self._optional = numbers  # the first release took them for constants
        self._stream = RandomStream() if any(node.operator == "Dropout" for node in graph.nodes) else None

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        return interpret(
            self._graph, in_order(self._graph, inputs, named), self.weights, self.untrained, self.training, self._stream
        )

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> states.IncompatibleKeys:
        """A weight and its transpose are untied if the state has them apart, as the first release trained them."""
        found = super().load_state_dict(state, strict)
        for view, source, recipe in ties.ties_among(trees.parts_in(self)).values():
            if recipe and view.name in state and source.name in state:
                given = [states.converted(state[part.name], part.value) for part in (view, source)]
                if not ties.have_equal_elements(given[0], ties.view_of(given[1], recipe)):
                    trees.put(self, view.path, view.value.copy())
                    super().load_state_dict(state, strict)
        return found

    def _former_names(self) -> Iterator[tuple[str, str]]:
        """The first release kept only the initialiser, which a user may have frozen."""
        for name, origin in self._origins:
            for then in "weights", "untrained":
                yield f"{'weights' if name in self.weights else 'untrained'}.{name}", f"{then}.{origin}"

    def __repr__(self) -> str:
        return f"ImportedModel({', '.join(map(str, self._graph.inputs))}) -> {', '.join(self._graph.outputs)}"
