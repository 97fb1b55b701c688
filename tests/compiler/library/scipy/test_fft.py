import numpy as np
import pytest
from scipy import fft, fftpack

from tests.compiler.library.scipy.checks import check, check_errors, in_depth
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


@in_depth
def test_cosine_and_sine_transforms(deep):
    def f(a):
        return fft.dct(a, norm="ortho"), fft.idct(a[0]), fftpack.idst(a, 2, 3, 0)

    check(f, (A,), (A[1:, 1:],), deep)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_every_type_and_norm(kind):
    def f(x):
        scaled = fft.dct(x, kind, norm="forward"), fft.idst(x, kind, norm="forward"), fftpack.idct(x, kind)
        orthogonal = fft.idct(x, kind, norm="ortho"), fft.dst(x, kind, 7, norm="ortho")
        mixed = fft.dct(x, kind, orthogonalize=True), fft.dst(x, kind, norm="ortho", orthogonalize=False)
        return scaled, orthogonal, mixed, fftpack.idst(x, kind, norm="forward"), fftpack.dct(x, kind, norm="ortho")

    check_values(f, (A[0],))


@pytest.mark.thorough
def test_cosines_along_several_axes_and_in_other_dtypes():
    def f(a):
        several = (
            fft.dctn(a),
            fft.idctn(a, s=(3, -1)),
            fft.dstn(a, axes=0),
            fft.idstn(a),
            fftpack.idctn(a, shape=[2, 6]),
        )
        return several, fft.dct(a.astype(np.float32)), fft.dst(a * (1 + 2j)), fftpack.dct([1, 2, 3]), fft.dct([2.0])

    check_values(f, (A,))


def test_fftpack():
    def f(a):
        shifted = fftpack.fftshift(fftpack.fft(a[0], 6)) * fftpack.fftfreq(6)
        return fftpack.ifft(shifted), fftpack.fft2(a), fftpack.ifftn(a, (3, 3))

    check_values(f, (A,))


def test_errors_of_cosine_transforms():
    check_errors(
        (
            lambda x: fft.dct(x, 5),
            lambda x: fft.dct(x[:1], 1),
            lambda x: fft.dct(x[:0]),
            lambda x: fft.dst(x, axis=1),
            lambda x: fft.idct(x, norm="both"),
            lambda x: fft.dctn(x, axes=(0, 0)),
        ),
        A[0],
    )
