"""The short programs under models/ learn, and save their plots."""

import re

import numpy as np
import pytest

import lantern
from models import fit_ode, fit_ode_scipy, maml, pinn
from models.training import new_network


@pytest.fixture
def run(tmp_path, capsys):
    """Runs a program, and gives the figures that end its lines."""

    def run(program, steps):
        plot = tmp_path / "plot.png"
        program.main(["--steps", str(steps), "--plot", str(plot)])
        assert plot.read_bytes().startswith(b"\x89PNG")
        return [float(figure) for figure in re.findall(r": (\S+)$", capsys.readouterr().out, re.M)]

    return run


def test_the_fit_finds_the_rates(run):
    (relative_error,) = run(fit_ode, 200)
    assert relative_error < 0.02


def test_the_solver_agrees_with_scipy():
    from scipy.integrate import solve_ivp

    rates, times = fit_ode.TRUE_RATES, fit_ode.TIMES
    want = solve_ivp(lambda _, y: fit_ode.growth(rates, y), times[[0, -1]], fit_ode.START, t_eval=times, rtol=1e-9)
    np.testing.assert_allclose(fit_ode.solve(rates, times), want.y.T, rtol=1e-3)


def test_the_scipy_script_finds_the_rates_that_finite_differences_do(capsys):
    from scipy.optimize import minimize

    fit_ode_scipy.main([])
    assert float(capsys.readouterr().out.split()[-1]) < 0.02
    counts = fit_ode_scipy.noisy_counts(np.random.default_rng(0))
    want = minimize(fit_ode_scipy.misfit, np.log(fit_ode_scipy.FIRST_GUESS), args=(counts,), method="L-BFGS-B")
    np.testing.assert_allclose(fit_ode_scipy.fit(counts).x, want.x, atol=1e-4)


def test_the_network_solves_the_equation(run):
    (error,) = run(pinn, 1_500)
    assert error < 0.05


def test_meta_learning_helps_on_new_tasks(run):
    before, after = run(maml, 500)
    assert after < 0.3 * before


def test_the_meta_gradient_goes_through_the_inner_gradients():
    """First-order MAML learns too, so only differences can tell the two apart."""
    rng = np.random.default_rng(0)
    network, x = new_network(rng, 1, 4, 1), np.linspace(-5.0, 5.0, 7)
    lantern.check_grads(lambda start: maml.squared_error(maml.adapt(start, x, np.sin(x)), x, np.cos(x)), (network,))


@pytest.mark.parametrize("arguments", ["--steps 0", "--seed -1", "--plot no/such/folder.png", "--plot plot.txt"])
def test_bad_options_are_refused_before_training(arguments, capsys):
    with pytest.raises(SystemExit):
        pinn.main(arguments.split())
    assert "must be" in capsys.readouterr().err
