"""Optimisers, with PyTorch's names, defaults and arithmetic, and schedules for their learning rate.

A schedule is any function from the number of the step, which counts from 0, to a rate. Pass it as an optimiser's `lr`.
"""

from lantern.compiler.stage.rules import declare as _declare
from lantern.hints import not_in_package as _not_in_package
from lantern.optim.optimizers import SGD, Adagrad, Adam, AdamW
from lantern.optim.schedules import cosine_decay, step_decay, warmup

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "cosine_decay", "step_decay", "warmup"]

_declare(package=__name__, compiled=True)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise _not_in_package(__name__, name)
