"""Complex numbers in the language, in `cmath` and under transformations. `numpy_table` has NumPy's functions."""

import cmath
import dataclasses
import math

import numpy as np
import pytest

import lantern
from lantern import nn, optim, settings
from tests.fuzz.runner import share_every_call
from tests.oracle import assert_same, check_gradients, check_values, raising

Z = np.array([0.3 + 0.4j, -1.2 + 0.5j, 0.7 - 0.9j])
SHIFT = 0.5 - 2j


def test_arithmetic():
    def f(a, b):
        return a + b, a - b, a * b, a / b, a**b, b**a, -a, +a, abs(a), a == b, a != b, a.conjugate(), b.imag, bool(a)

    others = [0.5 - 1j, 2.5, 3, True, np.float64(2), np.float32(2), np.int64(2), np.complex128(1j), np.complex64(1j)]
    check_values(f, *[(1 + 2j, b) for b in others])


def test_arithmetic_raises_as_python_does():
    check_values(lambda a, b: a / b, raising(ZeroDivisionError, 1j, 0j), raising(ZeroDivisionError, 1j, 0))
    zero, huge = raising(ZeroDivisionError, 0j, -1 + 0j), raising(OverflowError, 10 + 1j, 400.5 + 0j)
    check_values(lambda a, b: a**b, zero, raising(ZeroDivisionError, 0j, 1j), huge, (0j, 0j), (0j, 2 + 0j))
    check_values(lambda a: abs(a), raising(OverflowError, 1.5e308 + 1.5e308j), (complex(math.inf, 1),))
    for f in (
        lambda a: a < a,
        lambda a: a // 2,
        lambda a: a % 2,
        lambda a: float(a),
        lambda a: int(a),
        lambda a: round(a),
        lambda a: math.sqrt(a),
        lambda a: math.floor(a),
        lambda a: max(a, 2 * a),
        lambda a: range(a),
    ):
        check_values(f, raising(TypeError, 1j))


def test_whole_powers_are_exact():
    compiled = lantern.diff(lambda a, n: a**n)
    assert [compiled(1j, n) for n in (-3, 0, 2, 7, 100)] == [1j, 1, -1, -1j, 1]


def test_construction_and_constants():
    def f(x, z):
        return complex(x), complex(x, 2), complex(z, z), complex(imag=x), (-1) ** 0.5 * x, z + SHIFT, f"{z:.2f}"

    check_values(f, (1.5, 1 - 2j), (2, np.complex128(3j)))


def test_a_global_is_guarded_to_the_sign_of_its_zero(monkeypatch):
    compiled = lantern.diff(lambda: cmath.sqrt(SHIFT))
    for shift in complex(-4, 0.0), complex(-4, -0.0), 1j:
        monkeypatch.setitem(globals(), "SHIFT", shift)
        assert compiled() == pytest.approx(cmath.sqrt(shift))


def escape_distance(c, limit):
    z = 0
    for _ in range(limit):
        z = z * z + c
        if abs(z) > 2:
            break
    return abs(z)


def test_a_loop_that_turns_an_integer_complex():
    check_gradients(escape_distance, (0.3 + 0.6j, 20), (-0.1 + 0.2j, 5), (np.complex128(1j), 0))


def transform(x):
    if len(x) == 1:
        return [x[0] + 0j]
    even, odd = transform(x[::2]), transform(x[1::2])
    turned = [cmath.exp(-2j * cmath.pi * k / len(x)) * odd[k] for k in range(len(odd))]
    return [a + b for a, b in zip(even, turned, strict=True)] + [a - b for a, b in zip(even, turned, strict=True)]


def test_recursion_over_lists():
    check_gradients(lambda x: sum(k * abs(z) for k, z in enumerate(transform(x))), (np.arange(8.0) ** 1.5,))


@dataclasses.dataclass
class Stage:
    impedance: complex
    taps: np.ndarray
    following: "Stage | None"


def impedance_of(stage):
    own = stage.impedance + stage.taps.sum()
    return own if stage.following is None else 1 / (1 / own + 1 / impedance_of(stage.following))


def test_records_and_long_lists_as_arguments():
    ladder = Stage(1 + 2j, Z, Stage(3 - 1j, 2 * Z, None))
    check_gradients(lambda stage: impedance_of(stage).imag, (ladder,))
    check_gradients(lambda zs: abs(sum(z * z for z in zs)), ([complex(k, 1) for k in range(40)],))

    def extend(zs, z):
        zs.append(zs[-1] * z)
        return zs[::7]

    check_values(extend, ([np.complex64(k + 1j) for k in range(40)], 2j))


def test_dicts_and_handlers():
    def f(z, n):
        found = {}
        for k in range(n):
            try:
                found[complex(k % 2, k % 3)] = 1 / (z - k)
            except ZeroDivisionError:
                found[k] = z
        return found

    check_values(f, (2 + 0j, 8), (1j, 3))


def test_shared_calls(monkeypatch):
    def rotate(z, by, spare):
        spare[:] += z * by
        return np.fft.ifft(np.fft.fft(z) * by), by * by

    def f(z, by):
        spare = np.zeros_like(z)
        for _ in (1, 2, 3):
            z, by = rotate(z, by, spare)
            z, by = rotate(z, by, spare)
        return np.sum(np.abs(z + spare)) + by.imag

    share_every_call(monkeypatch)
    check_gradients(lambda both: f(*both), ((Z, 0.8 + 0.6j),), ((Z[:2], 0.6 + 0.8j),))


def test_arguments_that_overlap():
    def f(z, real):
        real *= 2
        return z.sum()

    z = Z.copy()
    assert lantern.diff(f)(z, z.real) == pytest.approx(np.sum(Z + Z.real))


def test_a_part_of_one_element_is_not_the_array():
    check_values(lambda z: (z.real, z.imag), (Z[:1],), (np.array(1 + 2j),))


def test_elements_that_lie_an_odd_number_of_floats_apart_are_refused():
    compiled = lantern.diff(lambda z: z.sum())
    assert compiled(Z[::2]) == Z[::2].sum()
    with pytest.raises(lantern.CompileError, match="unaligned complex128"):
        compiled(np.ones(2, [("z", complex), ("x", float)])["z"])


def test_cmath():
    def f(z):
        powers = cmath.exp(z), cmath.log(z), cmath.log(z, 3), cmath.log10(z), cmath.sqrt(z), cmath.rect(*cmath.polar(z))
        circular = cmath.sin(z), cmath.cos(z), cmath.tan(z), cmath.asin(z), cmath.acos(z), cmath.atan(z)
        hyperbolic = cmath.sinh(z), cmath.cosh(z), cmath.tanh(z), cmath.asinh(z), cmath.acosh(z), cmath.atanh(z)
        tests = cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z), cmath.isclose(z, z + 1e-12), cmath.isclose(z, 1)
        return powers, circular, hyperbolic, cmath.phase(z), tests

    cuts = [complex(x, zero) for x in (-2.5, 2.5) for zero in (0.0, -0.0)]
    errors = [raising(ValueError, z) for z in (0j, 1 + 0j, -1 + 0j, 1j)] + [raising(OverflowError, 800 + 0j)]
    check_values(f, *[(z,) for z in [0.3 - 0.8j, *cuts, *(z * 1j for z in cuts)]], *errors)
    check_values(lambda x: cmath.sqrt(x), (-4.0,), (-9,), raising(TypeError, "4"))


def spectral(z, x):
    spectrum = np.fft.fft(z * x) ** 2
    return np.fft.irfft(np.tanh(spectrum), 5) * np.abs(np.fft.rfft(x, 8)), np.sqrt(spectrum[0])


def test_higher_derivatives():
    lantern.check_grads(spectral, (Z / 2, np.array([0.5, 0.25, -0.3])), order=3)


def test_forward_mode():
    x, dx, dz, step = np.array([0.5, 0.25, -0.3]), np.array([1.0, -2.0, 0.5]), Z[::-1] * 1j, 1e-6
    _, tangents = lantern.jvp(spectral, (Z, x), (dz, dx))
    for got, high, low in zip(tangents, *(spectral(Z + h * dz, x + h * dx) for h in (step, -step)), strict=True):
        np.testing.assert_allclose(got, (high - low) / (2 * step), 1e-6)
    assert lantern.jvp(lambda z: z * z, (1 + 2j,), (1j,)) == (-3 + 4j, -4 + 2j)


def test_a_real_hessian_through_complex_numbers():
    def power(x):
        return np.sum(np.abs(np.fft.fft(x)) ** 2)

    for x in Z.real, np.zeros(3):
        np.testing.assert_allclose(lantern.hessian(power)(x), 6 * np.eye(3), atol=1e-12)


def test_a_gradient_needs_a_real_result():
    with pytest.raises(TypeError, match="real number"):
        lantern.grad(lambda x: x * 1j)(1.0)


def test_vmap_prange_and_checkpoints():
    def f(z):
        total = 0
        for k in lantern.prange(len(z)):
            total += z[k] ** 2
        return abs(total + lantern.checkpoint(np.sum)(lantern.vmap(lambda each: np.exp(each) * each)(z)))

    check_gradients(f, (Z,))


def test_custom_rules():
    @lantern.custom_vjp
    def square(z):
        return lantern.pure_callback(np.square, z, z)

    @lantern.custom_jvp
    def cube(z):
        return lantern.pure_callback(np.power, z, z, 3)

    square.defvjp(lambda z: (square(z), z), lambda z, weight: (2 * np.conj(z) * weight,))
    cube.defjvp(lambda z, dz: (cube(z[0]), 3 * z[0] ** 2 * dz[0]))
    check_gradients(lambda z: np.sum(np.imag(square(z) * 2j + cube(z))), (Z,), (1 - 2j,))


def test_the_llvm_back_end(monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    check_gradients(lambda z, x: np.sum(spectral(z, x)[0]) + escape_distance(z[0], 9), (Z, Z.real.copy()))
    check_values(lambda z, c: (z * c, c**2, z.astype(np.complex64)[0]), (Z[::-1], 2j))


@pytest.mark.warm
def test_a_stored_plan(tmp_path, monkeypatch):
    def f(z, c):
        return z * c, c * SHIFT

    monkeypatch.setenv("LANTERN_CACHE_DIR", str(tmp_path))
    lantern.diff(f)(Z, 2j)
    monkeypatch.setattr("lantern.compiler.pipeline.stage", None)
    check_values(f, (2 * Z, 1 - 1j))


def test_errstate():
    def f(z):
        with np.errstate(all="raise"):
            return 1 / z

    check_values(f, (Z,), raising(FloatingPointError, 0 * Z))


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.response = Z.astype(np.complex64)

    def forward(self, x):
        return np.fft.irfft(np.fft.rfft(x) * self.response)


def test_complex_parameters_train_as_in_pytorch():
    torch = pytest.importorskip("torch")
    x, model = np.array([1, -2, 0.5, 3], np.float32), Filter()
    twin, given = torch.tensor(model.response, requires_grad=True), torch.tensor(x)
    ours, theirs = optim.Adam(model, lr=0.1), torch.optim.Adam([twin], lr=0.1)
    gradient_of = lantern.grad(lambda model: np.sum((model(x) - x) ** 2))
    for _ in range(3):
        nn.utils.clip_grad_norm_(gradient := gradient_of(model), 1.0)
        ours.update(model, gradient)
        theirs.zero_grad()
        ((torch.fft.irfft(torch.fft.rfft(given) * twin) - given) ** 2).sum().backward()
        torch.nn.utils.clip_grad_norm_([twin], 1.0)
        theirs.step()
    assert_same(model.response, twin.detach().numpy())


def test_large_transforms_do_not_depend_on_the_threads():
    x, compiled = np.random.default_rng(0).normal(size=(301, 250)), lantern.diff(lambda x: np.fft.rfft2(x))
    before = settings.num_threads()
    try:
        lantern.set_num_threads(1)
        alone = compiled(x)
        lantern.set_num_threads(3)
        np.testing.assert_array_equal(compiled(x), alone)
    finally:
        lantern.set_num_threads(before)
    assert_same(alone, np.fft.rfft2(x))
