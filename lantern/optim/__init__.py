"""Optimisers, with PyTorch's names, defaults and arithmetic, and schedules for their learning rate."""

from lantern.compiler.stage.rules import declare as _declare
from lantern.optim.optimizers import SGD, Adagrad, Adam, AdamW
from lantern.optim.schedules import cosine_decay, step_decay, warmup

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "cosine_decay", "step_decay", "warmup"]

_declare(package=__name__, compiled=True)
