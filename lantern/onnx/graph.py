"""A graph as plain data, which the compiler takes as one constant."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.model import Code


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int | str, ...] | None  # a size that may vary is a name

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return f"{self.name}: {self.dtype}[{sizes}]"


class Literal(NamedTuple):
    """An array that is part of the program."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    data: bytes

    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Node(NamedTuple):
    """As in ONNX, the name of an input or output that is left out is empty."""

    label: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: tuple[np.dtype | None, ...]  # of the outputs
    attributes: dict[str, Any]


class Graph(Code):
    __slots__ = ("inputs", "literals", "nodes", "opset", "outputs")

    def __init__(
        self,
        opset: int,
        inputs: tuple[Input, ...],
        literals: tuple[Literal, ...],
        nodes: tuple[Node, ...],
        outputs: tuple[str, ...],
    ) -> None:
        self.opset, self.inputs, self.literals, self.nodes, self.outputs = opset, inputs, literals, nodes, outputs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and all(getattr(self, name) == getattr(other, name) for name in self.__slots__)

    def contents(self) -> tuple[object, ...]:
        nodes = tuple((*node[:-1], *node.attributes.items()) for node in self.nodes)
        return self.opset, self.inputs, self.literals, nodes, self.outputs

    def __deepcopy__(self, memo: Any) -> Graph:
        """It never changes, and a compiled version recognises the same object at once."""
        return self


@declare(instances=Graph)
def _import_graph(fetched: Fetched) -> Graph:
    current_inputs().expect(fetched, Layout(Kind.EQUAL, fetched.object))
    return fetched.object
