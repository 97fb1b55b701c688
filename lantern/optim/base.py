"""What all optimisers share: state keyed by path, the learning rate, and the walk over the parameters."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from lantern.arrays import library_of
from lantern.compiler.library.networks import touched_rows
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.library.vectors import as_floats, as_vectors
from lantern.hints import Hinted
from lantern.nn.compiling import entry_point
from lantern.nn.gradients import named_arrays, trained_arrays, view_names
from lantern.nn.options import real
from lantern.nn.randomness import set_apart
from lantern.nn.states import former_names
from lantern.optim.groups import Group, GroupOptions, groups_in, spellings_of, with_numbers
from lantern.optim.schedules import Schedule
from lantern.unallocated import Unallocated

State = dict[str, np.ndarray]
Slots = dict[str, float]


class Optimizer(Hinted):
    """What `SGD`, `Adagrad`, `Adam` and `AdamW` share.

    Unlike PyTorch's, an optimiser is made for the model itself, or for any structure of float arrays, and
    `update(model, grads)` takes the place of `step()` and `zero_grad()`. It keeps its state by path and holds no
    reference to the model, so it fits any other of the same shapes, such as one that was loaded later.

    `lr` is a number or a schedule. For different options on different parameters, give a list of groups in place of the
    model, such as `[{"params": model.head.parameters(), "lr": 0.1}]`.
    """

    weight_decay: float
    schedule: Schedule | None
    _settable: tuple[str, ...]  # the options that can change between steps
    # With groups of parameters, each has an optimiser of its own, which holds its state and its rate. They are in a
    # dict, since a record with its own kind in a tuple would be compiled as a linked structure.
    _groups: dict[str, Optimizer] | None = None
    spellings = ""

    def __init__(self, model: Any, lr: float | Schedule, **options: Any) -> None:
        slots = self._configure(**options)
        if (groups := groups_in(model, ("lr", *options))) is not None:
            self._divide(groups, {"lr": lr, **options})
            return
        if not (parameters := named_arrays(model)):
            raise ValueError(f"an optimiser needs float arrays to train, but this {type(model).__name__} holds none")
        set_apart(model)  # whatever holds the layers, they are trained as one model
        self._start(library_of(parameters[0][1]), lr, parameters, slots)
        # A view moves with its source. Its empty entry takes the state from a checkpoint in which the two are apart.
        self.state |= {name: {} for name in view_names(model)}
        if former := former_names(model):  # a checkpoint without this has its state under those names
            self.former_names = former

    def _configure(self, *given: Any, **options: Any) -> Slots:
        """Checks and keeps the options. Names the arrays to keep for each parameter, with their first values."""
        raise NotImplementedError

    def _start(self, library: Any, lr: float | Schedule, parameters: Iterable[tuple[str, Any]], slots: Slots) -> None:
        # As arrays these are never compiled in as constants, wherever a program finds the optimiser.
        self.rate, self.steps = library.zeros(()), library.zeros((), np.int64)
        self.lr = lr
        self.state: dict[str, State] = {name: _new_state(parameter, slots) for name, parameter in parameters}

    def _divide(self, groups: list[Group], defaults: dict[str, Any]) -> None:
        spellings = spellings_of(everything := [x for group in groups for x in group.parameters])
        names, library, made = map(str, itertools.count()), library_of(everything[0]), []
        for parameters, changes in groups:
            made.append(own := copy.copy(self))
            options = defaults | changes
            own._start(library, options.pop("lr"), [(next(names), x) for x in parameters], own._configure(**options))
        self._start(library, defaults["lr"], (), {})
        for name in self._settable:
            delattr(self, name)
        self._groups, self.spellings = {str(number): group for number, group in enumerate(made)}, spellings

    @property
    def groups(self) -> tuple[Optimizer, ...]:
        """The optimisers that hold the state of each group, if it has groups. Set their options in `param_groups`."""
        return () if self._groups is None else tuple(self._groups.values())

    @property
    def lr(self) -> float:
        """The learning rate of the next step. It can be set to a number, or to a function of the step.

        With groups, it is the first one's, and setting it sets that of all.
        """
        if self.groups:
            return self.groups[0].lr
        return float(self.rate if self.schedule is None else self.schedule(int(self.steps)))

    @lr.setter
    def lr(self, lr: float | Schedule) -> None:
        for each in self, *self.groups:
            each.rate[...] = 0.0 if callable(lr) else real("lr", lr)
            each.schedule = lr if callable(lr) else None

    @property
    def param_groups(self) -> list[GroupOptions]:
        """A list with the options of each group, or of the whole model. They can be set, outside compiled code.

        Each is used like a dict. Unlike PyTorch's, it has no `"params"`.
        """
        return [GroupOptions(group) for group in self.groups or [self]]

    @entry_point
    def update(self, model: Any, grads: Any) -> None:
        """Take one step, which changes the parameters of `model` in place. `grads` is its gradient from `lantern.grad`.

        Parameters that are frozen, or whose gradient is `None`, are left alone. Call it in the compiled function that
        takes the gradient, so that the whole step is one program.
        """
        trained = trained_arrays(model, grads)
        shares = [(self, tuple([(each[0], each) for each in trained]))]
        if self.groups:
            for option in self._settable:
                if hasattr(self, option):
                    raise ValueError(f"this optimiser has groups, so set {option} in each of its `param_groups`")
            keyed = with_numbers(trained, named_arrays(model), self.spellings)
            shares = [(group, tuple([each for each in keyed if each[0] in group.state])) for group in self.groups]
        for group, own in shares:
            for key, (name, parameter, gradient, _) in own:
                _check(name, parameter, gradient, group.state.get(key))
        for group, own in shares:
            lr = group.lr
            for key, (_, parameter, gradient, table) in own:
                group._update(parameter, gradient, group.state[key], lr, table)
        self.count_step()

    def count_step(self) -> None:
        """Move the schedules on by one step, as `update` does, without changing any parameter."""
        for each in self, *self.groups:
            each.steps[...] += 1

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


def _check(name: str, parameter: np.ndarray, gradient: np.ndarray, state: State | None) -> None:
    if not state:
        raise ValueError(
            f"the optimiser was made for a model without {name!r}; make a new one for this model, or if that array"
            " is not to be trained, set it with `register_buffer`"
        )
    for key, array in (("gradient", gradient), *state.items()):
        if key != "step" and array.shape != parameter.shape:
            raise ValueError(f"{name!r} has the shape {parameter.shape}, but its {key} has {array.shape}")


def _new_state(parameter: np.ndarray, slots: Slots) -> State:
    library, shape, dtype = library_of(parameter), parameter.shape, parameter.dtype
    state = {"step": library.zeros((), np.int64)}
    for key, first in slots.items():  # zeros take no memory until they are written, as a frozen parameter's never are
        if isinstance(parameter, Unallocated):
            state[key] = Unallocated(shape, dtype, fill=first)
        else:
            state[key] = library.full(shape, first, dtype) if first else library.zeros(shape, dtype)
    return state
