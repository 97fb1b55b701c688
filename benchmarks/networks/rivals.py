"""What the races share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import lantern
from lantern import nn

Run = Callable[[], Any]
Prepare = Callable[[int], Run]  # is given the number of threads


def in_lantern(prepare: Callable[[], Run]) -> dict[str, Prepare]:
    def with_threads(threads: int) -> Run:
        lantern.set_num_threads(threads)
        return prepare()

    return {"Lantern": with_threads}


def in_torch(prepare: Callable[[Any, Callable[[Any], Any]], Run], eager: str = "PyTorch") -> dict[str, Prepare]:
    """`prepare` is given the module `torch`, and what to pass the model through."""

    def with_threads(compiles: bool, threads: int) -> Run:
        import torch

        torch.set_num_threads(threads)
        torch.optim.SGD([torch.zeros(1)]).step()  # it imports much, which should not count as the model's memory
        return prepare(torch, torch.compile if compiles else lambda model: model)

    return {eager: partial(with_threads, False), "torch.compile": partial(with_threads, True)}


def with_weights_of(ours: nn.Module, theirs: Any, torch: Any) -> Any:
    theirs.load_state_dict({name: torch.tensor(array) for name, array in ours.state_dict().items()})
    return theirs
