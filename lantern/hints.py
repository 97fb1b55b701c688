"""Errors that say what to write instead, for the habits that newcomers bring from PyTorch, JAX and Spark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

_NO_RECORD = "gradients are taken only inside `lantern.grad`, and `lantern.stop_gradient(x)` holds a value constant"
_NO_SUM = "`lantern.grad` returns new gradients at each call, so there are none to clear"
_TO_DEVICE = '`lantern.to_device(model, "cuda")` gives a copy on the GPU, and `"cpu"` one on the CPU'

# By the name of a package, or of a class that has `Hinted` as a direct base.
_ADVICE = {
    "lantern": {"jit": "`lantern.diff` compiles a function", "no_grad": _NO_RECORD},
    "lantern.data": {"Dataset": "a data set is any object with `__len__` and `__getitem__`, and needs no base class"},
    "lantern.nn": {
        "Loss": "losses are functions, such as `nn.cross_entropy`",
        "Parameter": "any float array that is an attribute of a module is a parameter",
        "ParameterList": "use a plain list",
        "functional": "the functions are in `lantern.nn` itself",
    },
    "lantern.optim": {"lr_scheduler": "pass a schedule, such as `optim.cosine_decay(...)`, as the optimiser's `lr`"},
    "Module": {"cpu": _TO_DEVICE, "cuda": _TO_DEVICE, "to": _TO_DEVICE, "zero_grad": _NO_SUM},
    "Optimizer": {
        "load_state_dict": "`lantern.load(path, like=optimizer)` returns the saved optimiser",
        "state_dict": "`lantern.save(path, optimizer)` saves the optimiser itself",
        "step": "`optimizer.update(model, grads)` takes a step, with `grads` from `lantern.grad`",
        "zero_grad": _NO_SUM,
    },
}


def hint_for(owner: str | type, name: str) -> str:
    """The end of the message for an attribute that a package or the instances of a class lack. It may be empty."""
    if isinstance(owner, type):
        owner = next((base.__name__ for base in owner.__mro__ if Hinted in base.__bases__), "")
    advice = _ADVICE.get(owner, {}).get("Loss" if name.endswith("Loss") else name)
    return f"; {advice}" if advice else ""


def require_function(f: Any) -> None:
    """For what takes a function or a module, and may be given the fitted stage of Spark ML that holds one."""
    if not callable(f):
        hint = "; pass its `.model`" if callable(getattr(f, "model", None)) else ""
        raise TypeError(f"expected a function, not {type(f).__name__}{hint}")


def not_in_package(package: str, name: str) -> AttributeError:
    return AttributeError(f"module {package!r} has no attribute {name!r}{hint_for(package, name)}")


class Hinted:
    """A base class that only adds to the messages of errors. The compiler passes over it, as it does over `object`."""

    if not TYPE_CHECKING:  # or type checkers would accept any attribute

        def __init_subclass__(cls, **options: Any) -> None:
            super().__init_subclass__(**options)
            # The `__getattr__` of a later base class must not be hidden by the one here.
            if (later := getattr(super(), "__getattr__", None)) and cls.__getattr__ is Hinted.__getattr__:
                cls.__getattr__ = later

        def __getattr__(self, name: str) -> Any:
            if (hint := hint_for(type(self), name)) and not hasattr(type(self), name):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")
            # Python has dropped the first error, which may have come from inside a property.
            return object.__getattribute__(self, name)
