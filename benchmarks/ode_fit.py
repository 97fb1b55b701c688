"""The fit of `models.fit_ode_scipy`, with gradients from Lantern, from finite differences and from Diffrax."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks.processes import in_new_process
from benchmarks.timing import median_seconds
from benchmarks.tools import JAX_THREADS, WHOLE_LOOPS
from models import fit_ode_scipy as model

ROUNDS = 7
AGREEMENT = 1e-4  # of the logarithms of the rates
# The threads of SciPy's BLAS only slow its optimiser down on four parameters.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
FOR_DIFFRAX = WHOLE_LOOPS | {"EQX_ON_ERROR": "nan"}


class Fit(NamedTuple):
    seconds: float
    first_seconds: float
    solves: int
    log_rates: np.ndarray


def measure(tool: str, mode: str = "") -> Fit:
    """`tool` is "lantern", "differences" or the name of a solver of Diffrax's."""
    counts = model.noisy_counts(np.random.default_rng(0))
    search = partial(minimize, x0=np.log(model.FIRST_GUESS), method="L-BFGS-B")
    if tool == "lantern":
        import lantern

        run = partial(search, lantern.value_and_grad(model.misfit), args=(counts,), jac=True)
    elif tool == "differences":
        run = partial(search, model.misfit, args=(counts,))
    else:
        from benchmarks.peers import diffrax_fit

        run = partial(search, diffrax_fit.objective(tool, mode, counts), jac=True)
    start = time.perf_counter()
    found = run()
    first_seconds = time.perf_counter() - start
    return Fit(median_seconds({tool: run}, ROUNDS)[tool], first_seconds, found.nfev, found.x)


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        ours = in_new_process(measure, "lantern", settings=ONE_BLAS_THREAD | {"LANTERN_CACHE_DIR": cache})
    print("| Gradient | Fit, ms | Over Lantern | First fit, s | Solves | Rates |")
    print("| --- | ---: | ---: | ---: | ---: | --- |")

    def show(title: str, tries: dict[str, Fit]) -> None:
        for each in tries.values():
            np.testing.assert_allclose(each.log_rates, ours.log_rates, 0, AGREEMENT, err_msg=f"{title} disagrees")
        best = min(tries, key=lambda name: tries[name].seconds)
        fit = tries[best]
        times = f"{1e3 * fit.seconds:,.1f} | {fit.seconds / ours.seconds:.1f}x | {fit.first_seconds:.2f}"
        print(f"| {title}{best} | {times} | {fit.solves} | {np.exp(fit.log_rates).round(4)} |", flush=True)

    show("Lantern", {"": ours})
    show("Finite differences", {"": in_new_process(measure, "differences", settings=ONE_BLAS_THREAD)})
    for solver in "Dopri5", "Tsit5":
        tries = {
            f", {mode} mode{threads}": in_new_process(
                measure, solver, mode, settings=settings | ONE_BLAS_THREAD | FOR_DIFFRAX
            )
            for mode in ("forward", "reverse")
            for threads, settings in zip(("", ", one thread"), JAX_THREADS, strict=True)
        }
        show(f"Diffrax, {solver}", tries)


if __name__ == "__main__":
    main()
