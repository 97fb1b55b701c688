"""Learning rates as functions of the step, which counts from 0."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from lantern.nn.options import real, whole

Schedule = Callable[[int], float]


class _Named:
    @property
    def __name__(self) -> str:
        """Files hold a schedule by its name, so with the numbers in it an exported program tells two apart."""
        parts = (
            getattr(each, "__name__", type(each).__name__) if callable(each) else repr(each)
            for each in vars(self).values()
        )
        return f"{type(self).__qualname__.strip('_').lower()}({', '.join(parts)})"


@dataclass(frozen=True)
class _Cosine(_Named):
    first: float
    steps: int
    last: float

    def __call__(self, step: int) -> float:
        return self.last + (self.first - self.last) * (1 + math.cos(math.pi * min(step / self.steps, 1.0))) / 2


@dataclass(frozen=True)
class _Stairs(_Named):
    first: float
    step_size: int
    gamma: float

    def __call__(self, step: int) -> float:
        return self.first * self.gamma ** (step // self.step_size)


@dataclass(frozen=True)
class _Warmup(_Named):
    then: Schedule
    steps: int

    def __call__(self, step: int) -> float:
        return self.then(max(step - self.steps, 0)) * min((step + 1) / max(self.steps, 1), 1.0)


def cosine_decay(lr: float, steps: int, final_lr: float = 0.0) -> Schedule:
    """A schedule that falls along half a cosine wave from `lr` to `final_lr`, reached at step `steps` and then kept."""
    return _Cosine(real("lr", lr), whole("steps", steps), real("final_lr", final_lr))


def step_decay(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """A schedule that starts at `lr`, and is multiplied by `gamma` every `step_size` steps."""
    return _Stairs(real("lr", lr), whole("step_size", step_size), real("gamma", gamma))


def warmup(lr: float | Schedule, steps: int) -> Schedule:
    """A schedule that rises evenly to `lr` over the first `steps` steps.

    If `lr` is itself a schedule, the rise is to its first value, and it starts when the warm-up ends.
    """
    return _Warmup(lr if callable(lr) else step_decay(lr, 1, 1.0), whole("steps", steps, least=0))
