"""Which of NumPy's functions take complex numbers. The others refuse them. Ufuncs decide for themselves."""

from __future__ import annotations

import operator

import numpy as np

from lantern.compiler.ir.types import STAGED_DTYPES
from lantern.compiler.stage.real_only import admit_complex

_MAKING = """array asanyarray asarray ascontiguousarray asfortranarray astype copy empty empty_like eye full full_like
    identity linspace meshgrid ndarray ones ones_like tri vander zeros zeros_like"""
_ASKING = """all allclose any argwhere array_equal can_cast count_nonzero dtype finfo flatnonzero isclose iscomplex
    iscomplexobj isreal isrealobj isscalar issubdtype ndim nonzero promote_types result_type shape size"""
_REARRANGING = """append apply_along_axis argsort array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays
    broadcast_to column_stack compress concatenate copyto delete diag diagflat diagonal dsplit dstack expand_dims
    fill_diagonal flip fliplr flipud hsplit hstack insert matrix_transpose moveaxis ndenumerate pad put put_along_axis
    ravel repeat reshape resize roll rollaxis rot90 select sort sort_complex split squeeze stack swapaxes take
    take_along_axis tile transpose tril triu vsplit vstack where lib.stride_tricks.sliding_window_view"""
_COMPUTING = """angle around average convolve correlate cross cumprod cumsum diff dot einsum gradient imag inner kron
    matmul mean outer polyadd polyder polysub polyval prod real real_if_close round std sum tensordot trace trapezoid
    var vdot vecdot linalg.cross linalg.diagonal linalg.matmul linalg.matrix_norm linalg.multi_dot linalg.norm
    linalg.outer linalg.tensordot linalg.trace linalg.vecdot linalg.vector_norm"""
_FACTORING = """poly roots linalg.cholesky linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
    linalg.inv linalg.lstsq linalg.matrix_power linalg.matrix_rank linalg.pinv linalg.qr linalg.slogdet linalg.solve
    linalg.svd linalg.svdvals"""

FUNCTIONS = " ".join([_MAKING, _ASKING, _REARRANGING, _COMPUTING, _FACTORING]).split()
if hasattr(np, "unstack"):  # since NumPy 2.1
    FUNCTIONS.append("unstack")
METHODS = """accumulate at conj copy diagonal fill flatten item outer put ravel reduce reshape sort squeeze swapaxes
    tolist transpose"""

admit_complex(*operator.attrgetter(*FUNCTIONS)(np), *(dtype.type for dtype in STAGED_DTYPES), methods=METHODS.split())
