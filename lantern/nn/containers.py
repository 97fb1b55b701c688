"""`ModuleList`, `Sequential` and `ModuleDict`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from lantern.nn.contents import named_layers
from lantern.nn.module import Module


class ModuleList(Module):
    """Holds modules or functions as its attributes `0`, `1`, and so on. It has no `forward`.

    It can be indexed, sliced and looped over. Unlike PyTorch's, a slice numbers its layers from 0. A module also finds
    the parameters in a plain list.
    """

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        super().__init__()
        for layer in modules:
            self.append(layer)

    def append(self, layer: Any) -> Self:
        """Add a module or a function at the end, and return the container."""
        setattr(self, str(len(self)), _checked(layer))
        return self

    def _layers(self) -> tuple[Any, ...]:
        return tuple([layer for _, layer in named_layers(self)])

    def _of(self, layers: tuple[Any, ...]) -> ModuleList:
        return ModuleList(layers)

    def __len__(self) -> int:
        return len(named_layers(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers())

    def __getitem__(self, index: int | slice) -> Any:
        return self._of(self._layers()[index]) if isinstance(index, slice) else self._layers()[index]

    def __setitem__(self, index: int, layer: Any) -> None:
        setattr(self, named_layers(self)[index][0], _checked(layer))


class Sequential(ModuleList):
    """Calls modules or plain functions one after another, each on the result of the one before.

    The layers are named `0`, `1`, and so on, unless they are given as one dict of modules by name. It can be indexed,
    sliced and appended to, like a `ModuleList`.
    """

    def __init__(self, *layers: Any) -> None:
        is_named = len(layers) == 1 and isinstance(layers[0], Mapping)
        super().__init__(() if is_named else layers)
        for name, layer in layers[0].items() if is_named else ():
            if not isinstance(layer, Module):
                raise TypeError(f"a named layer must be a module, but {name!r} is a {type(layer).__name__}")
            setattr(self, name, layer)

    def _of(self, layers: tuple[Any, ...]) -> Sequential:
        return Sequential(*layers)

    def forward(self, x: Any) -> Any:
        for _, layer in named_layers(self):
            x = layer(x)
        return x


class ModuleDict(Module):
    """Holds modules as its attributes, by name and in the order in which they were added. It has no `forward`.

    It is indexed like a dict. A name must have no dot, and must not be that of a method.
    """

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        super().__init__()
        self.update(modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | ModuleDict) -> None:
        """Add or replace modules, from a dict or from pairs of a name and a module."""
        for name, module in modules.items() if isinstance(modules, Mapping | ModuleDict) else modules:
            self[name] = module

    def __setitem__(self, name: str, module: Module) -> None:
        if not isinstance(name, str) or not name or "." in name or (name not in self and hasattr(self, name)):
            raise KeyError(
                f"a module's name must be a string without a dot, and no method's or setting's, not {name!r}"
            )
        if not isinstance(module, Module):
            raise TypeError(f"a ModuleDict holds modules, but {name!r} is a {type(module).__name__}")
        setattr(self, name, module)

    def __getitem__(self, name: str) -> Any:
        return dict(named_layers(self))[name]

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def pop(self, name: str) -> Module:
        """Remove the module of that name, and return it."""
        module = self[name]
        delattr(self, name)
        return module

    def keys(self) -> tuple[str, ...]:
        """A tuple of the names, in order."""
        return tuple([name for name, _ in named_layers(self)])

    def values(self) -> tuple[Any, ...]:
        """A tuple of the modules, in order."""
        return tuple([module for _, module in named_layers(self)])

    def items(self) -> tuple[tuple[str, Any], ...]:
        """A tuple of the pairs `(name, module)`, in order."""
        return named_layers(self)

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def __len__(self) -> int:
        return len(named_layers(self))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())


def _checked(layer: Any) -> Any:
    if isinstance(layer, type):
        raise TypeError(f"{layer.__name__} is a class; make an instance, as in `{layer.__name__}()`")
    if not callable(layer):
        raise TypeError(f"a layer must be a module or a function, not a {type(layer).__name__}")
    return layer
