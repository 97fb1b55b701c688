import numpy as np
from scipy import fft

from tests.oracle import check_gradients, check_values, raising

A = np.random.default_rng(0).normal(size=(4, 5))


def test_along_one_axis():
    def f(a):
        z = a * (1 + 2j)
        halves = fft.rfft(a, 6), fft.irfft(z, axis=0), fft.hfft(z), fft.ihfft(a, norm="ortho")
        return fft.fft(a), fft.fft(a, 2, 0), fft.fft(z, workers=2), fft.ifft(z, overwrite_x=False), halves

    check_values(f, (A,), (A.astype(np.float32),))


def test_the_angles_of_real_terms_are_scipys():
    check_values(lambda x: np.angle(fft.fft(x)), (np.array([-3.0, 1.0, -2.0, 0.5]),), (np.array([-3.0, 1.0, -2.0]),))


def test_along_several_axes():
    def f(a):
        planar = fft.fft2(a), fft.ifft2(a, (3, 3)), fft.rfft2(a), fft.irfft2(a)
        return planar, fft.fftn(a, axes=0), fft.ifftn(a), fft.rfftn(a, [6]), fft.irfftn(a, (4, 5))

    check_values(f, (A,))
    check_values(lambda a: fft.fftn(a, axes=(0, -2)), raising(ValueError, A))


def test_helpers_and_a_gradient():
    def f(x):
        n = fft.next_fast_len(2 * len(x) + 1)
        spectrum = fft.ifftshift(fft.fftshift(fft.fft(x, n)) * fft.fftfreq(n))
        return np.sum(abs(spectrum) ** 3) + np.sum(fft.rfft(x, n).imag * fft.rfftfreq(n, x[0]))

    check_gradients(f, (A[0],), (A[1, :3],))
