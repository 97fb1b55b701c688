"""`np.fft`."""

import numpy as np

from tests.compiler.library.numpy_table import complexes, raises, value_only

IS_LIGHT = True
INPUTS = complexes.INPUTS

ROWS = [
    lambda z, x, v: (np.fft.fft(z), np.fft.ifft(z), np.fft.fft(x), np.fft.rfft(x), np.fft.rfft(v), np.fft.irfft(z)),
    lambda z, n: (np.fft.fft(z, 3), np.fft.ifft(z, n + 3), np.fft.irfft(z, 3), np.fft.irfft(z, 3 * n + 1)),
    lambda x: (np.fft.rfft(x, 1), np.fft.rfft(x, 15, norm="ortho"), np.fft.irfft(np.fft.rfft(x) ** 2, len(x))),
    lambda z, v: (np.fft.hfft(z), np.fft.ihfft(v), np.fft.fft(z, norm="forward"), np.fft.ifft(z, norm="forward")),
    lambda spaced, T: (np.fft.fft(spaced, axis=0), np.fft.rfft(T, axis=1), np.fft.irfft(T, axis=0)),
    lambda Z, A: (np.fft.fft2(Z), np.fft.ifft2(Z, (2, 6)), np.fft.rfft2(A), np.fft.irfft2(Z)),
    lambda cube: (np.fft.fftn(cube), np.fft.ifftn(cube, axes=[2, 0]), np.fft.irfftn(cube, (3, -1), (0, 1))),
    lambda T: (np.fft.rfftn(T), np.fft.rfftn(T, [4, 5], [2, 0], "ortho")),
    lambda narrow, f32: (np.fft.fft(narrow), np.fft.rfft(f32), np.fft.irfft(narrow), np.fft.ifft(f32)),
    lambda Z, v: (np.fft.fftshift(Z), np.fft.ifftshift(Z, 1), np.fft.fftshift(v), np.fft.ifftshift(Z, [0])),
    lambda s, n, m: (np.fft.fftfreq(n, s), np.fft.fftfreq(m), np.fft.rfftfreq(n), np.fft.rfftfreq(m, s)),
    value_only(lambda ints, mask, A: (np.fft.fft(ints), np.fft.rfft(mask), np.fft.fft(A[:0]), np.fft.fft([1, 2j]))),
    raises(lambda empty: np.fft.fft(empty)),
    raises(lambda z: np.fft.irfft(z[:1])),
    raises(lambda z: np.fft.rfft(z)),
    raises(lambda z: np.fft.fft(z, axis=1)),
    raises(lambda z: np.fft.fft(z, norm="unitary")),
    raises(lambda Z: np.fft.fftn(Z, (2, 2), (0,))),
    raises(lambda s: np.fft.fftfreq(s)),
]
