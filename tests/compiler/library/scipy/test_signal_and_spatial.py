import numpy as np
import pytest
from scipy import signal
from scipy.spatial.distance import cdist, pdist, squareform

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth
from tests.oracle import check_values


def operands(n):
    r = np.random.default_rng(n)
    return r.normal(size=(n, n - 1)), r.normal(size=(n - 2, n - 1))


def distances(A, B):
    named = cdist(A, A), cdist(A, B, "minkowski", p=3), pdist(A, "correlation"), squareform(pdist(A, "sqeuclidean"))
    return *named, cdist(A, B, lambda u, v, shift: np.sin(u @ v + shift), shift=B[0, 0])


def filters(A, B):
    convolutions = signal.convolve(A[0], A[:, 0], "same"), signal.convolve(B, A[:, :2], "same")
    return *convolutions, *signal.lfilter(B[0, :2], [2 + B[1, 0] / 4, B[1, 1], 0.2], A, 0, B[:2, :1])


def correlations(A, B):
    planar = signal.convolve2d(A, B[:2, :2], "same", "symm"), signal.correlate(A[0], A[:, 0], "same")
    return *planar, signal.fftconvolve(A, B, "same"), abs(signal.hilbert(A, axis=0))


@in_depth
@pytest.mark.parametrize("function", [distances, filters, correlations])
def test_values_and_derivatives(function, deep):
    check(function, operands(4), operands(5), deep)


def test_options_and_dtypes():
    def calls(A, B):
        gaps, whole = np.where(A > 1, np.nan, A), (3 * A).astype(np.int32)
        return (
            [cdist(gaps, B, "cityblock"), cdist(gaps, B, "Chebyshev"), cdist(whole, B, "cosine")],
            [cdist(A, B, "mahalanobis"), pdist(A, "mahalanobis", VI=A.T @ A), pdist(A, "minkowski", p=np.inf)],
            [pdist(A[:1]), squareform(cdist(A, A)), squareform(A[0, :0])],
            [signal.convolve(whole, whole[:2, :2], "valid"), signal.convolve(B[0], A[:, 0], "valid")],
            [signal.convolve(whole, B, method="fft"), signal.convolve(2, 3)],
            [signal.lfilter(B[0], 2, gaps.flatten()), signal.lfilter(1, np.float32([1, 0.5]), whole)],
        )

    check_values(calls, operands(5))


@pytest.mark.thorough
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_modes_of_correlations(mode):
    def calls(A, B):
        Z, whole, single = B * (1 + 2j), (3 * A).astype(np.int32), A.astype(np.float32)
        return (
            [signal.correlate(A, Z, mode), signal.correlate(B, A, mode, "direct"), signal.correlate(2, 3j, mode)],
            [signal.convolve2d(whole, B, mode, fillvalue=2), signal.convolve2d(B, A, mode, "wrap")],
            [signal.correlate2d(A, Z, mode), signal.correlate2d(B, A, mode, "symm")],
            [signal.fftconvolve(Z, whole, mode), signal.fftconvolve(single[0], single[:, 0], mode)],
            [signal.fftconvolve(A[:1], B[:, :2], mode, 1), signal.fftconvolve(A[:1], B[:, :1], mode)],
            [signal.hilbert(single), signal.hilbert(whole, 7, 0), signal.hilbert(A[0], 2)],
        )

    check_values(calls, operands(4), operands(5))


def test_complex_signals():
    check_values(lambda A, B: filters(A * (1 + 2j), B + 0.5j), operands(4))


def test_errors():
    check_errors(
        (
            lambda A, B: cdist(A, B.T),
            lambda A, B: pdist(A[0]),
            lambda A, B: squareform(A[:, 0]),
            lambda A, B: squareform(A[:3]),
            lambda A, B: signal.convolve(A, B[0]),
            lambda A, B: signal.convolve(A, A.T, "valid"),
            lambda A, B: signal.fftconvolve(A, A.T, "valid"),
            lambda A, B: signal.fftconvolve(A, B, axes=1),
            lambda A, B: signal.convolve2d(A[0], B[0]),
            lambda A, B: signal.hilbert(A * 1j),
            lambda A, B: signal.hilbert(A, 0),
            lambda A, B: signal.lfilter(1, [0, 1], A),
            lambda A, B: signal.lfilter(1, [1, 1], [1, 2]),
            lambda A, B: signal.lfilter(1, [1, 1], A, zi=B),
        ),
        *operands(4),
    )


@pytest.mark.parametrize("options", [{"metric": "hamming"}, {"w": np.ones(3)}])
def test_refusals(options):
    with pytest.raises(lantern.CompileError, match="`scipy.spatial.distance.cdist` with"):
        lantern.diff(lambda A, B: cdist(A, B, **options))(*operands(4))


def zero_phase(A, B):
    b, a, x = B[0, :3], np.array([2 + B[1, 0] / 4, B[1, 1] / 2, 0.2]), np.concatenate([A, A * A, A[::-1]])
    sos = np.array([[*b, 1, a[1], 0.2], [0.5, B[1, 0], 0, 1, 0.3, 0]])
    twice = signal.filtfilt(b, a, x, 0), signal.sosfiltfilt(sos, x, 0, "even", 3)
    return *twice, signal.lfilter_zi(b[:2], a), signal.sosfilt_zi(sos), *signal.sosfilt(sos, A[0], zi=B[:2, :2])


def responses(A, B):
    _, spread = signal.freqz(A[0], [2, B[0, 0]], 5)
    chosen, at_points = signal.freqz(A[1], worN=B[0], fs=3.0)
    return spread.real, spread.imag, chosen, abs(at_points)


@in_depth
@pytest.mark.parametrize("function", [zero_phase, responses])
def test_filters_in_both_directions_and_responses(function, deep):
    check(function, operands(4), operands(5), deep)


def test_options_of_filters():
    def calls(A, B):
        x, sos = A.flatten(), signal.butter(3, 0.3, output="sos")
        return (
            [signal.filtfilt(B[0], 1, x, padtype="constant"), signal.filtfilt([0.3], [1, -0.7], A, padtype=None)],
            [signal.sosfiltfilt(sos, x), signal.sosfilt(sos.astype(np.float32), A.astype(np.float32), 0)],
            [signal.freqz(B[0] * 1j, worN=4, whole=True), signal.freqz(B[0], worN=4, include_nyquist=True)],
        )

    check_values(calls, operands(5))
    wrong = [
        lambda A, B: signal.filtfilt(B[0], 1, A[0]),
        lambda A, B: signal.sosfilt(np.full(6, 2.0), A[0]),
        lambda A, B: signal.lfilter_zi(B[0, :2], [1.0, -1.0]),
        lambda A, B: signal.freqz(B[0], worN=-1),
    ]
    check_errors(wrong, *operands(5))
