"""`Rotation`. One that compiled code makes has SciPy's own attributes, so it can cross the boundary either way."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import in_any_order, refuse_use
from lantern.compiler.library.scipy.spatial import quaternions
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.construction import new_instance
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare

_BACKENDS = {name: x for name, x in vars(Rotation.identity()).items() if name in ("_xp", "_backend")}


@declare()
def _instance(rows: Any, is_single: bool) -> Any:
    return new_instance(Rotation, {"_single": is_single, "_quat": rows, **_BACKENDS})


@declare(compiled=True, split="arrays")
def _rotation(q: Any) -> Any:
    if q.ndim > 2:
        refuse_use("spatial.transform.Rotation", "more than one axis of rotations", "reshape them to one axis")
    return _instance(np.atleast_2d(q).copy(), q.ndim == 1)


@declare(compiled=True)
def _held(rotation: Any) -> Any:
    return rotation._quat[0] if setting(rotation._single, "whether a rotation is single") else rotation._quat


@declare(compiled=True, split="arrays")
def _given(x: Any, shape: Any) -> Any:
    x = np.asarray(x, np.float64)
    if x.ndim < len(shape) or x.shape[-len(shape) :] != shape:
        raise ValueError(f"expected an array whose shape ends with {shape}, not one of shape {x.shape}")
    return x


@declare()
def _sequence(seq: Any) -> Any:
    """The axes, and whether they turn with the body."""
    count = natively(len, static(seq, "the sequence of axes"))
    natively(Rotation.from_euler, seq, np.zeros(count))
    return tuple("xyz".index(letter) for letter in seq.lower()), seq.isupper()


@declare(Rotation.from_quat, compiled=True, split="arrays")
def _from_quat(quat: Any, *, scalar_first: Any = False) -> Any:
    q = _given(quat, (4,))
    return _rotation(quaternions.normalised(np.roll(q, -1, -1) if scalar_first else q))


@declare(Rotation.from_matrix, compiled=True, split="arrays")
def _from_matrix(matrix: Any, *, assume_valid: Any = False) -> Any:
    m = _given(matrix, (3, 3))
    stack, found = m.copy().reshape(-1, 3, 3), np.empty((m.size // 9, 4))
    for i in range(len(stack)):
        found[i] = quaternions.from_matrix(stack[i], assume_valid)
    return _rotation(found.reshape(*m.shape[:-2], 4))


@declare(Rotation.from_rotvec, compiled=True, split="arrays")
def _from_rotvec(rotvec: Any, degrees: Any = False) -> Any:
    v = _given(rotvec, (3,))
    return _rotation(quaternions.from_vector(np.deg2rad(v) if degrees else v))


@declare(Rotation.from_euler, compiled=True, split="arrays")
def _from_euler(seq: Any, angles: Any, degrees: Any = False) -> Any:
    axes, is_intrinsic = _sequence(seq)
    angles = _given(np.atleast_1d(angles), (len(axes),))
    return _rotation(quaternions.from_angles(np.deg2rad(angles) if degrees else angles, axes, is_intrinsic))


@declare(Rotation.identity, compiled=True, split="arrays")
def _identity(num: Any = None) -> Any:
    q = np.zeros(4 if num is None else (num, 4))
    q[..., 3] = 1
    return _rotation(q)


@declare(Rotation.as_quat, compiled=True)
def _as_quat(self: Any, canonical: Any = False, *, scalar_first: Any = False) -> Any:
    q = quaternions.canonical(_held(self)) if canonical else _held(self)
    return np.roll(q, 1, -1) if scalar_first else q.copy()


@declare(Rotation.as_matrix, compiled=True)
def _as_matrix(self: Any) -> Any:
    return quaternions.to_matrix(_held(self))


@declare(Rotation.as_rotvec, compiled=True)
def _as_rotvec(self: Any, degrees: Any = False) -> Any:
    v = quaternions.to_vector(_held(self))
    return np.rad2deg(v) if degrees else v


@declare(Rotation.as_euler, compiled=True)
def _as_euler(self: Any, seq: Any, degrees: Any = False, *, suppress_warnings: Any = False) -> Any:
    axes, is_intrinsic = _sequence(seq)
    if len(axes) != 3:
        raise ValueError("the sequence must have three axes")
    angles = quaternions.to_angles(_held(self), axes, is_intrinsic)
    return np.rad2deg(angles) if degrees else angles


@declare(Rotation.apply, compiled=True, split="arrays")
def _apply(self: Any, vectors: Any, inverse: Any = False) -> Any:
    m, v = _as_matrix(self), _given(vectors, (3,))
    m = np.swapaxes(m, -1, -2) if inverse else m
    return in_any_order(np.sum(m * v[..., None, :], -1))


@declare(Rotation.inv, compiled=True)
def _inv(self: Any) -> Any:
    return _rotation(_held(self) * np.array([-1.0, -1.0, -1.0, 1.0]))


@declare(Rotation.__mul__, compiled=True, split="arrays")
def _compose(self: Any, other: Any) -> Any:
    if not isinstance(other, Rotation):
        return NotImplemented
    return _rotation(quaternions.normalised(quaternions.product(_held(self), _held(other))))


@declare(Rotation.magnitude, compiled=True)
def _magnitude(self: Any) -> Any:
    """As a norm, whose square is smooth at no rotation."""
    return np.linalg.norm(_as_rotvec(self), axis=-1)


@declare(Rotation.__len__, compiled=True)
def _length(self: Any) -> Any:
    if self._single:
        raise TypeError("a single rotation has no length")
    return len(self._quat)


@declare(Rotation.__getitem__, compiled=True, split="arrays")
def _item(self: Any, indexer: Any) -> Any:
    if self._single:
        raise TypeError("a single rotation has no items")
    return _rotation(_given(self._quat[indexer], (4,)))


@declare(Rotation.__iter__, compiled=True)
def _each(self: Any) -> Any:
    return (_item(self, i) for i in range(_length(self)))


declare(Rotation.__bool__)(lambda self: True)
