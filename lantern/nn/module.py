"""`Module`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from lantern import settings, ties, trees
from lantern.api.compiled import Compiled
from lantern.api.transformations import compiled_for
from lantern.compiler.stage.objects import set_plain_attribute
from lantern.compiler.stage.rules import declare
from lantern.hints import Hinted
from lantern.model import Model, live_models
from lantern.nn import contents, states
from lantern.nn.compiling import entry_point
from lantern.nn.paths import call_forward
from lantern.nn.randomness import RandomStream, set_apart, settle_copies

_KNOTS = "__knots__"


def _forward(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return call_forward(module, *arguments, **keywords)


class Module(Model, Hinted):
    """The base class of layers and models. A subclass sets attributes in `__init__`, and defines `forward`.

    Its parameters are the float arrays among its attributes, also those inside other modules, lists and dicts. Unlike
    in PyTorch, there is no `Parameter`, `backward` or `zero_grad`: `lantern.grad` returns an instance of the model's
    class, with the gradient at each parameter. Called outside compiled code, a module compiles its own `forward`.
    """

    training = True
    _buffers: tuple[str, ...] = ()
    _frozen = False
    _transient: tuple[str, ...] = ()  # buffers that are not saved
    _optional: tuple[str, ...] = ()  # arrays that a state may lack

    def __init__(self) -> None:
        self.training, self._buffers, self._frozen = True, (), False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("lantern.") and "forward" in vars(cls):  # these cannot run as plain Python
            cls.forward = entry_point(cls.forward)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        live_models[id(self)] = self
        if any(isinstance(part.value, RandomStream) for part in contents.everything_in(value)):
            set_apart(self)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        """What a call of the module computes. A subclass defines it, and may use loops, branches and recursion."""
        raise NotImplementedError(f"{type(self).__name__} must define `forward`")

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if settings.disabled():
            settle_copies(self)
            set_apart(self)
            return self.forward(*arguments, **keywords)
        return compiled_for(self, "forward", lambda: Compiled(_forward))(self, *arguments, **keywords)

    def register_buffer(self, name: str, array: np.ndarray | None, persistent: bool = True) -> None:
        """Set an attribute to an array that is not trained. It is saved with the module if it is `persistent`."""
        setattr(self, name, array)
        if name not in self._buffers:
            self._buffers = (*self._buffers, name)
        if persistent == (name in self._transient):
            self._transient = tuple(each for each in self._transient if each != name) + (name,) * (not persistent)

    def train(self, mode: bool = True) -> Self:
        """Put it and all its modules in training mode, or with `False` in eval mode, and return it.

        The mode switches dropout and batch normalisation. A new module is in training mode.
        """
        self.training = bool(mode)
        for _, child in contents.named_children(self):
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put it and all its modules in eval mode, and return it. Dropout is then off, and running statistics fixed."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze all its parameters with `False`, or thaw them with `True`, and return it.

        The gradient of a frozen parameter is `None`, and optimisers leave it alone. A frozen batch norm still updates
        its statistics until `eval()`.
        """
        for _, module in contents.named_modules(self):
            module._frozen = not requires_grad
        return self

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call the function on each module in it and then on itself, as for setting first weights, and return it."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def named_parameters(self) -> list[tuple[str, np.ndarray]]:
        """A list of `(dotted path, array)` with each parameter once, frozen or not."""
        return list(contents.named_parameters(self))

    def parameters(self) -> tuple[np.ndarray, ...]:
        """A tuple with each parameter once, frozen or not. They are its own arrays, and not copies."""
        return contents.parameters(self)

    def named_buffers(self) -> list[tuple[str, np.ndarray]]:
        """A list of `(dotted path, array)` for the arrays that are not trained, such as running statistics."""
        return list(contents.named_buffers(self))

    def named_modules(self) -> list[tuple[str, Module]]:
        """A list of `(dotted path, module)` for the modules in it at any depth. It is itself the first, named `""`."""
        return list(contents.named_modules(self))

    def modules(self) -> list[Module]:
        """A list of the modules in it at any depth, starting with itself."""
        return [module for _, module in contents.named_modules(self)]

    def children(self) -> list[Module]:
        """A list of the modules that it holds directly or in plain containers, without the modules inside those."""
        return [module for _, module in contents.named_children(self)]

    def state_dict(self) -> dict[str, np.ndarray]:
        """A dict of its parameters and persistent buffers, under the names that PyTorch gives them.

        They are its own arrays, and not copies. It cannot be called in compiled code.
        """
        if problem := trees.hidden_arrays(self):
            raise TypeError(problem)
        return states.arrays_of(self)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> states.IncompatibleKeys:
        """Copy the values of a dict into its arrays, and return `(missing_keys, unexpected_keys)`.

        With `strict`, any such key raises `ValueError`. If any value does not fit, none is copied. It cannot be called
        in compiled code.
        """
        return states.load(self, state, strict)

    def _former_names(self) -> Iterable[tuple[str, str]]:
        """Pairs of the name of an array, and a name that it may have had in the state of an earlier release."""
        return ()

    def __copy__(self) -> Self:
        return trees.rebuilt(self, {})

    def __getstate__(self) -> dict[str, Any]:
        """NumPy copies and pickles a view as an array of its own, so the ties go along."""
        knots = [tuple(knot) for knot in ties.knots_in(self)]
        return trees.attributes_of(self) | ({_KNOTS: knots} if knots else {})

    def __setstate__(self, state: Any) -> None:
        in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
        attributes = (in_dict or {}) | in_slots
        knots = attributes.pop(_KNOTS, ())
        trees.set_attributes(self, attributes)
        ties.tie_again(self, [ties.Knot(*knot) for knot in knots])

    def __repr__(self) -> str:
        shown = (int, float, str, tuple)
        options = [
            f"{name}={x!r}"
            for name, x in trees.attributes_of(self).items()
            if isinstance(x, shown) and _is_option(name, x)
        ]
        lines = "".join(f"\n({name}): {child!r}" for name, child in contents.named_children(self))
        return f"{type(self).__name__}({', '.join(options)}{textwrap.indent(lines, '  ')}{chr(10) * bool(lines)})"


declare(Module.__call__, split="none")(call_forward)
declare(Module.__setattr__, split="none")(set_plain_attribute)


def _is_option(name: str, value: Any) -> bool:
    holds_state = any(part.is_array or isinstance(part.value, Model) for part in contents.everything_in(value))
    return name != "training" and not name.startswith("_") and not holds_state
