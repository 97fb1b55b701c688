"""The functions of `np.random`, which are the methods of one `RandomState`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import global_generator
from lantern.compiler.library.numpy.random.random_state import import_random_state
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import observed
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.rules import declare, method_of
from lantern.compiler.stage.values import usable

_METHODS = """beta binomial chisquare choice dirichlet exponential gamma geometric get_state gumbel hypergeometric
    laplace logistic lognormal logseries multinomial multivariate_normal negative_binomial normal pareto permutation
    poisson rand randint randn random random_sample rayleigh seed set_state shuffle standard_cauchy
    standard_exponential standard_gamma standard_normal standard_t uniform weibull zipf""".split()


def _import() -> Any:
    inputs = current_inputs()
    return import_random_state(inputs.computed(inputs.constant(None, "np.random"), global_generator))


_generator = AttemptLocal(_import)


def _define(name: str, method: str) -> None:
    @declare(getattr(np.random, name), split="none")
    def draw(*arguments: Any, **keywords: Any) -> Any:
        generator = observed(usable(_generator(), f"the generator of `np.random.{name}`"))
        return call(method_of(np.random.RandomState, method), generator, *arguments, **keywords)


for _name in _METHODS:
    _define(_name, _name)
for _name in "ranf", "sample":
    _define(_name, "random_sample")
