"""Strides, shapes that are set in place, and arrays of `None`."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tests.compiler.library.numpy_table import raises, refused, value_only

IS_LIGHT = True


def frames(x, strided, k):
    hops = as_strided(x, ((len(x) - 2) // k + 1, 2), (k * x.strides[0], x.strides[0]))
    patches = as_strided(strided, (len(strided) - 1, 2, 2, 2), strided.strides * 2, writeable=False)
    return hops**2, patches**2, as_strided(strided, (3, 2), (0, strided.strides[-1] * 2)) ** 2


def written_under_frames(x):
    pairs = as_strided(x, (len(x) - 1, 2), x.strides * 2, writeable=False)
    x *= x
    return pairs.sum(1)


def shaped(x, A):
    column = np.atleast_2d(x[::-1])
    column.shape = column.size, 1
    flat = np.array(A)
    flat.shape = -1
    A.shape = -1, A.shape[1]
    column[0] *= flat[1]
    return x * x, column, flat * flat


def shaped_wrongly(x):
    copy = np.copy(x)
    copy.shape = 3, 3


def shaped_under_another_name(x):
    same = np.asarray(x)
    same.shape = 2, -1


def shaped_after_escaping(x):
    copy = np.copy(x)
    copy.shape = 2, len([kept := copy, kept])


def shaped_against_its_order(fortran):
    copy = np.array(fortran)
    copy.shape = -1


ROWS = [
    frames,
    written_under_frames,
    shaped,
    value_only(lambda x: np.array(x, copy=False, subok=True) is x),
    lambda A, f32: np.einsum("ij,i->j", A, f32, optimize=True),
    raises(shaped_wrongly),
    raises(lambda x: as_strided(x, (2, 2), x.strides)),
    raises(lambda x: as_strided(x, (2,), x.strides, writeable=False).fill(0)),
    refused(shaped_under_another_name),
    refused(shaped_after_escaping),
    refused(shaped_against_its_order),
    refused(lambda x: x.strides[0] == 8),
    refused(lambda x: x.strides[0] // 8),
    refused(lambda x: x[: x.strides[0]]),
    refused(lambda x: as_strided(x[::2], (2,), x.strides)),
    refused(lambda x: np.array([None]) is np.array([None])),
    refused(lambda x: np.array([None]) == x),
    refused(lambda x: np.array([None]).fill(x[0])),
    refused(lambda x: np.stack([None, None])),
    value_only(lambda x: 1 if np.array([None]) else 0),
    refused(lambda x: np.array([None])),
]
