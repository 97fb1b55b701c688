"""What all optimisers share: state keyed by path, the learning rate, and the walk over the parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.arrays import library_of
from lantern.compiler.library.networks import touched_rows
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.library.vectors import as_floats, as_vectors
from lantern.nn.compiling import entry_point
from lantern.nn.gradients import named_arrays, trained_arrays, view_names
from lantern.nn.options import real
from lantern.nn.randomness import set_apart
from lantern.nn.states import former_names
from lantern.optim.schedules import Schedule

State = dict[str, np.ndarray]


class Optimizer:
    """Keeps no reference to the model, so it fits any other of the same shapes, such as one that was loaded later."""

    weight_decay: float

    def __init__(self, model: Any, lr: float | Schedule, slots: dict[str, float]) -> None:
        """`slots` names the arrays to keep for each parameter, with their first values."""
        if not (parameters := named_arrays(model)):
            raise ValueError(f"an optimiser needs float arrays to train, but this {type(model).__name__} holds none")
        set_apart(model)  # whatever holds the layers, they are trained as one model
        # As arrays these are never compiled in as constants, wherever a program finds the optimiser.
        library = library_of(parameters[0][1])
        self.rate, self.steps = library.zeros(()), library.zeros((), np.int64)
        self.lr = lr
        self.state = {name: _new_state(parameter, slots) for name, parameter in parameters}
        # A view moves with its source. Its empty entry takes the state from a checkpoint in which the two are apart.
        self.state |= {name: {} for name in view_names(model)}
        if former := former_names(model):  # a checkpoint without this has its state under those names
            self.former_names = former

    @property
    def lr(self) -> float:
        """The rate of the next step. It can be set to a number, or to a function of the step."""
        return float(self.rate if self.schedule is None else self.schedule(int(self.steps)))

    @lr.setter
    def lr(self, lr: float | Schedule) -> None:
        self.rate[...] = 0.0 if callable(lr) else real("lr", lr)
        self.schedule = lr if callable(lr) else None

    @entry_point
    def update(self, model: Any, grads: Any) -> None:
        """Take one step, in place. Parameters that are frozen, or whose gradient is `None`, are left alone."""
        trained, lr = trained_arrays(model, grads), self.lr
        for name, parameter, gradient, _ in trained:
            self._check(name, parameter, gradient)
        for name, parameter, gradient, table in trained:
            self._update(parameter, gradient, self.state[name], lr, table)
        self.steps[...] += 1

    def _check(self, name: str, parameter: np.ndarray, gradient: np.ndarray) -> None:
        if name not in self.state or not self.state[name]:
            raise ValueError(
                f"the optimiser was made for a model without {name!r}; make a new one for this model, or if that array"
                " is not to be trained, set it with `register_buffer`"
            )
        for key, array in (("gradient", gradient), *self.state[name].items()):
            if key != "step" and array.shape != parameter.shape:
                raise ValueError(f"{name!r} has the shape {parameter.shape}, but its {key} has {array.shape}")

    def _update(self, parameter: np.ndarray, gradient: np.ndarray, state: State, lr: float, table: Any) -> None:
        state["step"][...] += 1
        # As in PyTorch, the two parts of a complex parameter are two parameters.
        parameter, gradient, state = as_floats(parameter), as_floats(gradient), {k: as_floats(state[k]) for k in state}
        if table is not None and (
            table.sparse or (self._only_decays_without_gradient(state) and not prefers_whole_arrays())
        ):
            self._update_rows(parameter, gradient, state, lr, table.sparse)
            return
        # As vectors, all the parameters of one dtype share the code of `_step`.
        keys = [key for key in state if key != "step"]
        parameter, gradient, *slots = as_vectors(parameter, gradient, *[state[key] for key in keys])
        self._step(parameter, gradient, {"step": state["step"], **dict(zip(keys, slots, strict=True))}, lr)

    def _update_rows(self, table: np.ndarray, gradient: np.ndarray, state: State, lr: float, skips_zeros: bool) -> None:
        for row in touched_rows(gradient) if skips_zeros or self.weight_decay == 0 else np.arange(len(table)):
            if not skips_zeros or np.any(gradient[row] != 0):
                part = {key: array if key == "step" else array[row] for key, array in state.items()}
                self._step(table[row], gradient[row], part, lr)

    def _only_decays_without_gradient(self, state: State) -> bool:
        """Whether nothing but weight decay acts where the gradient is zero. It must be known at compile time."""
        return False

    def _step(self, parameter: np.ndarray, gradient: np.ndarray, state: State, lr: float) -> None:
        raise NotImplementedError


def _new_state(parameter: np.ndarray, slots: dict[str, float]) -> State:
    library, shape, dtype = library_of(parameter), parameter.shape, parameter.dtype
    state = {"step": library.zeros((), np.int64)}
    for key, first in slots.items():  # zeros take no memory until they are written, as a frozen parameter's never are
        state[key] = library.full(shape, first, dtype) if first else library.zeros(shape, dtype)
    return state
