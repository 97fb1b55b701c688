"""Distributions of counts. They have no derivative to compile, so NumPy draws them, from the program's state."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import drawn_by_numpy, layout_is_as_expected
from lantern.compiler.library.numpy.positions import shape_tuple
from lantern.compiler.library.numpy.random.draws import GENERATORS, size_for
from lantern.compiler.library.numpy.random.generator import UNKNOWN_LAYOUT
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Poison


@declare()
def _ask_numpy(generator: Any, name: str, arguments: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    legacy = is_legacy(generator)
    if not current_inputs().assume(layout_is_as_expected, legacy):
        Poison(*UNKNOWN_LAYOUT).refuse()
    fill_from_python(name, partial(drawn_by_numpy, legacy, name), (state_of(generator), arguments), outputs)


@declare(compiled=True)
def _drawn(generator: Any, name: str, shape: Any, size: Any, parameters: Any) -> Any:
    made, state = np.empty(shape, np.int64), state_of(generator)
    after = tuple([np.empty_like(part) for part in state])
    fixed = [detached(x if np.isscalar(x) else np.asarray(x)) for x in parameters]
    _ask_numpy(generator, name, (*fixed, None if size is None else shape_tuple(size)), (made, *after))
    for part, advanced in zip(state, after, strict=True):
        part[:] = advanced
    return made


@declare(compiled=True)
def _counts(generator: Any, name: str, size: Any, *parameters: Any) -> Any:
    shape = size_for(size, *parameters)
    made = _drawn(generator, name, () if shape is None else shape, size, parameters)
    return made.item() if shape is None else made


@declare(method=(GENERATORS, "binomial"), compiled=True)
def _binomial(generator: Any, /, n: Any, p: Any, size: Any = None) -> Any:
    return _counts(generator, "binomial", size, n, p)


@declare(method=(GENERATORS, "negative_binomial"), compiled=True)
def _negative_binomial(generator: Any, /, n: Any, p: Any, size: Any = None) -> Any:
    return _counts(generator, "negative_binomial", size, n, p)


@declare(method=(GENERATORS, "poisson"), compiled=True)
def _poisson(generator: Any, /, lam: Any = 1.0, size: Any = None) -> Any:
    return _counts(generator, "poisson", size, lam)


@declare(method=(GENERATORS, "geometric"), compiled=True)
def _geometric(generator: Any, /, p: Any, size: Any = None) -> Any:
    return _counts(generator, "geometric", size, p)


@declare(method=(GENERATORS, "hypergeometric"), compiled=True)
def _hypergeometric(generator: Any, /, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    return _counts(generator, "hypergeometric", size, ngood, nbad, nsample)


@declare(method=(GENERATORS, "logseries"), compiled=True)
def _logseries(generator: Any, /, p: Any, size: Any = None) -> Any:
    return _counts(generator, "logseries", size, p)


@declare(method=(GENERATORS, "zipf"), compiled=True)
def _zipf(generator: Any, /, a: Any, size: Any = None) -> Any:
    return _counts(generator, "zipf", size, a)


@declare(method=(GENERATORS, "multinomial"), compiled=True)
def _multinomial(generator: Any, /, n: Any, pvals: Any, size: Any = None) -> Any:
    outer = np.broadcast_shapes(np.shape(n), np.shape(pvals)[:-1]) if size is None else shape_tuple(size)
    return _drawn(generator, "multinomial", (*outer, *np.shape(pvals)[-1:]), size, (n, pvals))
