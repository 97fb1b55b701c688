"""SciPy's distribution objects, frozen or not: finds the family and binds the arguments."""

from __future__ import annotations

from functools import partial
from inspect import Parameter, Signature
from typing import Any, NoReturn

import numpy as np
from scipy import stats

from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.stats import methods
from lantern.compiler.library.scipy.stats.families import FAMILIES, Continuous, Discrete
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.construction import new_instance
from lantern.compiler.stage.containers import Dict
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.objects import get_attribute, is_record
from lantern.compiler.stage.operators import keywords
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import compare
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_TAILS = {
    "cdf": {"upper": False, "log": False},
    "sf": {"upper": True, "log": False},
    "logcdf": {"upper": False, "log": True},
    "logsf": {"upper": True, "log": True},
}
# By name: the name of the first parameter, the implementation and its settings.
_METHODS: dict[type, dict[str, tuple[str, Any, dict[str, bool]]]] = {
    Continuous: {
        "pdf": ("x", methods.density, {"log": False}),
        "logpdf": ("x", methods.density, {"log": True}),
        **{name: ("x", methods.tail, settings) for name, settings in _TAILS.items()},
        "ppf": ("q", methods.quantile, {"upper": False}),
        "isf": ("q", methods.quantile, {"upper": True}),
    },
    Discrete: {
        "pmf": ("k", methods.mass, {"log": False}),
        "logpmf": ("k", methods.mass, {"log": True}),
        **{name: ("k", methods.discrete_tail, settings) for name, settings in _TAILS.items()},
    },
}
_UNSUPPORTED = "rvs fit stats mean median var std moment entropy expect interval support".split()
_OWNERS = stats.rv_continuous, stats.rv_discrete
_ORIGINALS = {type(x): x for x in vars(stats).values() if isinstance(x, _OWNERS)}
_FROZEN = {Continuous: type(stats.norm()), Discrete: type(stats.poisson(1))}


def _refuse(cls: type, name: str) -> NoReturn:
    owner = f"scipy.stats.{_ORIGINALS[cls].name}" if cls in _ORIGINALS else cls.__name__
    remedy = "write its formula with `scipy.special`; docs/scipy.md lists the distributions and their methods"
    refuse(f"`{owner}.{name}` is not among the supported methods of distributions", remedy)


def _bound(cls: type, first: list[str], arguments: Any, named: dict[str, Any]) -> list[Any]:
    required = first + (_ORIGINALS[cls].shapes or "").replace(",", " ").split()
    defaults = {"loc": 0.0, "scale": 1.0} if isinstance(FAMILIES[cls], Continuous) else {"loc": 0.0}
    parameters = dict.fromkeys(required, Parameter.empty) | defaults
    signature = Signature([Parameter(n, Parameter.POSITIONAL_OR_KEYWORD, default=x) for n, x in parameters.items()])
    given = natively(signature.bind, *arguments, **named).arguments
    return [given.get(name, default) for name, default in parameters.items()]


def _evaluate(distribution: Any, name: str, arguments: Any, named: dict[str, Any]) -> Any:
    family = FAMILIES.get(cls := python_type(distribution))
    if name not in _METHODS.get(type(family), ()):
        _refuse(cls, name)
    if is_record(distribution):  # a copy, as in a frozen one, or a new instance of the class
        for end in "a", "b":
            is_moved = compare("!=", get_attribute(distribution, end), getattr(_ORIGINALS[cls], end))
            refuse_if(is_moved, "this distribution has a support of its own", "use the object in `scipy.stats`")
    first, implementation, settings = _METHODS[type(family)][name]
    x, *rest = (
        call(np.float64, each) if is_numeric(each) else call(np.asarray, each, np.float64)
        for each in _bound(cls, [first], arguments, named)
    )
    count = _ORIGINALS[cls].numargs
    return call(implementation, family, x, tuple(rest[:count]), *rest[count:], **settings)


def _define_method(name: str) -> None:
    def originals(classes: Any) -> list[Any]:
        return [getattr(cls, name) for cls in classes if hasattr(cls, name)]

    @declare(*originals(_OWNERS), method=(tuple(cls for cls in _OWNERS if hasattr(cls, name)), name), split="arrays")
    def apply(distribution: Any, /, *arguments: Any, **named: Any) -> Any:
        return _evaluate(distribution, name, arguments, named)

    @declare(*originals(_FROZEN.values()), split="arrays")
    def apply_frozen(frozen: Any, /, *arguments: Any, **named: Any) -> Any:
        distribution, shapes, options = (get_attribute(frozen, each) for each in ("dist", "args", "kwds"))
        if len(arguments) + len(named) != 1 and name not in _UNSUPPORTED:
            throw(TypeError, "{}() of a frozen distribution takes one argument", name)
        given = *arguments, *named.values(), *items(shapes)
        return _evaluate(distribution, name, given, keywords(options))


@declare(stats.rv_continuous.__call__, stats.rv_continuous.freeze, method=(_OWNERS, "freeze"), split="arrays")
def _freeze(distribution: Any, /, *arguments: Any, **named: Any) -> Any:
    cls = python_type(distribution)
    if (family := FAMILIES.get(cls)) is None:
        _refuse(cls, "freeze")
    shapes = _bound(cls, [], arguments, named)
    low, high = _ORIGINALS[cls].a, shapes[0] if cls is type(stats.binom) else _ORIGINALS[cls].b
    attributes = {"args": arguments, "kwds": Dict.of(named), "dist": distribution, "a": low, "b": high}
    return new_instance(_FROZEN[type(family)], attributes)


for _name in {*_METHODS[Continuous], *_METHODS[Discrete], *_UNSUPPORTED}:
    _define_method(_name)
for _original in _ORIGINALS.values():
    # A declared object is a constant, so staging does not look into it at each call.
    declare(_original, split="arrays")(partial(_freeze, _original))


def _define_unchecked(name: str) -> None:
    """Programs call these private methods of the standard normal for their speed."""
    cls = type(stats.norm)
    declare(getattr(cls, f"_{name}"), method=(cls, f"_{name}"))(lambda norm, x: _evaluate(norm, name, (x,), {}))


for _name in "pdf", "cdf", "sf", "ppf":
    _define_unchecked(_name)
