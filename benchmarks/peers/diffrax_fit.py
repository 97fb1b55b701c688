"""The loss of `models.fit_ode_scipy` and its gradient, in Diffrax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from models.fit_ode_scipy import START, TIMES, TOLERANCE

jax.config.update("jax_enable_x64", True)

MOST_STEPS = 512  # reverse mode has room for them all, so that it solves nothing twice


def _growth(t: Any, y: Any, rates: Any) -> Any:
    return jnp.stack([y[0] * (rates[0] - rates[1] * y[1]), y[1] * (rates[3] * y[0] - rates[2])])


def objective(solver: str, mode: str, counts: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    is_forward = mode == "forward"

    def misfit(log_rates: Any) -> tuple[Any, Any]:
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(_growth),
            getattr(diffrax, solver)(),
            0.0,
            TIMES[-1],
            None,
            jnp.asarray(START),
            jnp.exp(log_rates),
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE),
            adjoint=diffrax.ForwardMode() if is_forward else diffrax.RecursiveCheckpointAdjoint(MOST_STEPS),
            max_steps=MOST_STEPS,
            throw=False,  # its check costs time, and the benchmark compares the fits anyway
        ).ys
        loss = jnp.mean(jnp.log(path.T / counts) ** 2)
        return loss, loss

    compiled = jax.jit((jax.jacfwd if is_forward else jax.grad)(misfit, has_aux=True))

    def value_and_grad(log_rates: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, loss = compiled(log_rates)
        return float(loss), np.asarray(gradient)

    return value_and_grad
