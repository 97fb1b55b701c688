"""The registry through which the library says what Python's and NumPy's functions, methods and attributes do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Member = tuple[type | tuple[type, ...], str, *tuple[str, ...]]  # one class or several, and one name or several
Split = Literal["all", "speculate", "arrays", "none"]


@dataclass(eq=False)
class Declaration:
    """How a call is staged. `declare` explains the fields."""

    functions: tuple[Any, ...]  # kept, since the registry knows them by identity
    method_name: str | None
    compiled: bool
    split: Split
    folds: bool
    implementation: Callable[..., Any] | None = None

    @property
    def home(self) -> str:
        """The implementation's module, within the library."""
        return getattr(self.implementation, "__module__", "").removeprefix("lantern.compiler.library.")

    @property
    def is_numerical(self) -> bool:
        return self.home.startswith(("numpy.", "scipy."))


_declarations: dict[Hashable, Declaration] = {}
_deferred: dict[str, Callable[[], object]] = {}


def declare(
    *functions: Any,
    method: Member | None = None,
    attribute: Member | None = None,
    class_attribute: Member | None = None,
    instances: type | None = None,
    package: str | None = None,
    compiled: bool = False,
    split: Split | None = None,
    folds: bool = False,
) -> Callable[[F], F]:
    """Decorates an implementation. Compiled code can then call it, by its own name or through what it stands for.

    It stands for the `functions`, under whatever alias, and for a `method` or an `attribute` of classes. A method
    `__set_x__` assigns the attribute `x`. A `class_attribute` is a function that is reached through that very class,
    such as `dict.fromkeys`. For `instances` of a class, it is given the `steps.Fetched` of one that the program reads,
    and returns the staged value.
    A `package` of Lantern's needs no implementation: each of its functions that has no declaration implements itself.

    If `compiled`, it is written in the Python that Lantern compiles, and so has every derivative. Otherwise it is a
    *rule*, which is called with staged values and emits IR.

    `split` says what becomes of an argument whose type differs between paths:
    - "all", the default for a rule: the call is staged once for each type, in a branch.
    - "speculate": likewise, but with no branch if all arguments are numbers. The rule may only compute and check those.
    - "arrays": numbers stay as they are and the rest is split, so that each array's dtype and rank are constants.
    - "none", the default if `compiled`: the implementation is given the `Choice`.

    If it `folds`, the original is called at compile time when all arguments are constants. With no implementation,
    that is its only use.
    """
    declaration = Declaration(
        functions, method and method[1], compiled, split or ("none" if compiled else "all"), folds
    )
    keys: list[Hashable] = [id(function) for function in functions]
    keys += [(kind, x) for kind, x in (("instances", instances), ("package", package)) if x]
    for kind, member in ("method", method), ("attribute", attribute), ("class", class_attribute):
        if member:
            owners = member[0] if isinstance(member[0], tuple) else [member[0]]
            keys += [(kind, owner, name) for owner in owners for name in member[1:]]
    _declarations.update(dict.fromkeys(keys, declaration))

    def implement(implementation: F) -> F:
        declaration.implementation = implementation
        _declarations[id(implementation)] = declaration
        return implementation

    return implement


def declare_after(optional_module: str, make_declarations: Callable[[], object]) -> None:
    """For declarations about a package that the compiler does not import: they wait until the program imports it."""
    _deferred[optional_module] = make_declarations


def find(function: Any) -> Declaration | None:
    _import_deferred()
    found = _declarations.get(id(function))
    if found is None and isinstance(function, FunctionType):
        return _declarations.get(("package", ".".join(str(function.__module__).split(".")[:2])))
    return found


def method_of(owner: type, name: str) -> Callable[..., Any] | None:
    return _implementation(*(("method", base, name) for base in owner.__mro__))


def attribute_of(owner: type, name: str) -> Callable[..., Any] | None:
    return _implementation(*(("attribute", base, name) for base in owner.__mro__))


def class_attribute_of(owner: type, name: str) -> Callable[..., Any] | None:
    _import_deferred()
    return _implementation(("class", owner, name))


def importer_of(cls: type) -> Callable[..., Any] | None:
    _import_deferred()
    return _implementation(("instances", cls))


def _import_deferred() -> None:
    for imported in [name for name in _deferred if name in sys.modules]:
        _deferred.pop(imported)()


def _implementation(*keys: Hashable) -> Callable[..., Any] | None:
    return next((_declarations[key].implementation for key in keys if key in _declarations), None)
