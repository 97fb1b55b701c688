"""Keeps complex numbers from the library's functions whose formulas are right only for real ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import call_stack, refuse
from lantern.compiler.stage.rules import Declaration
from lantern.compiler.stage.values import is_complex

_admitted: set[int | str] = set()
# The outermost such function that is being staged, and how many calls enclose it.
_enclosing = AttemptLocal[tuple[str, int] | None](lambda: None)


def admit_complex(*functions: Any, methods: Iterable[str] = ()) -> None:
    """Says that these functions of NumPy's or SciPy's, and these methods, are right for complex numbers."""
    _admitted.update(map(id, functions), methods)


def takes_complex(declared: Declaration) -> bool:
    """A helper is for the function that calls it to decide on, and an operator for the ufunc behind it."""
    if declared.functions:
        return any(id(function) in _admitted for function in declared.functions)
    return declared.method_name is None or declared.method_name in _admitted or declared.method_name.startswith("__")


def within(declared: Declaration, name: Callable[[], str]) -> AbstractContextManager[None]:
    if not declared.is_numerical or takes_complex(declared) or _function_in_force():
        return nullcontext()
    return _enclosing.replaced((name(), len(call_stack())))


def _function_in_force() -> str | None:
    """A function of the user's that the library calls back may use what it likes."""
    name, depth = _enclosing() or (None, 0)
    return name if name and all(each.is_library for each in call_stack()[depth:]) else None


def check_real(x: Any) -> None:
    """For each array, number or dtype that the library is about to use."""
    if is_complex(x) and (name := _function_in_force()):
        refuse_complex(name)


def refuse_complex(name: str) -> NoReturn:
    refuse(f"`{name}` of complex numbers is not supported", "apply it to `.real`, `.imag` or `abs` of them")
