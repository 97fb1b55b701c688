"""Between unit quaternions and the other forms of a rotation. The scalar part is last, and leading axes are kept."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.stage.rules import declare

_SMALL = 1e-2  # below which a series is used, since a length has no derivative at zero
_LOCKED = 1e-7  # SciPy's distance from gimbal lock
_MOST_ROUNDS = 100


@declare(compiled=True)
def _parts(q: Any) -> Any:
    return q[..., 0], q[..., 1], q[..., 2], q[..., 3]


@declare(compiled=True)
def normalised(q: Any) -> Any:
    length = np.sqrt(np.sum(q * q, -1, keepdims=True))
    if not np.all(length > 0):
        raise ValueError("a quaternion has no length")
    return q / length


@declare(compiled=True)
def canonical(q: Any) -> Any:
    x, y, z, w = _parts(q)
    leading = np.where(w != 0, w, np.where(x != 0, x, np.where(y != 0, y, z)))
    return np.where(leading[..., None] < 0, -q, q)


@declare(compiled=True)
def product(p: Any, q: Any) -> Any:
    (a, b, c, s), (x, y, z, w) = _parts(p), _parts(q)
    vector = s * x + w * a + (b * z - c * y), s * y + w * b + (c * x - a * z), s * z + w * c + (a * y - b * x)
    return np.stack((*vector, s * w - a * x - b * y - c * z), -1)


@declare(compiled=True)
def to_matrix(q: Any) -> Any:
    (x, y, z, w), found = _parts(q), np.empty((*q.shape[:-1], 3, 3))
    found[..., 0, 0] = x * x - y * y - z * z + w * w
    found[..., 1, 1] = y * y - x * x - z * z + w * w
    found[..., 2, 2] = z * z - x * x - y * y + w * w
    found[..., 0, 1], found[..., 1, 0] = 2 * (x * y - z * w), 2 * (x * y + z * w)
    found[..., 1, 2], found[..., 2, 1] = 2 * (y * z - x * w), 2 * (y * z + x * w)
    found[..., 2, 0], found[..., 0, 2] = 2 * (x * z - y * w), 2 * (x * z + y * w)
    return found


@declare(compiled=True)
def _nearest_orthogonal(m: Any) -> Any:
    """By Newton's iteration, since singular vectors have no derivative where their values tie, as a rotation's do."""
    rounds_left = 1 + derivative_order()
    for _ in range(_MOST_ROUNDS):
        cofactors = np.cross(np.roll(m, -1, 0), np.roll(m, 1, 0))
        volume = cofactors[0] @ m[0]
        if not volume > 0:
            raise ValueError("the determinant of a rotation matrix must be positive")
        scale = detached(volume) ** (-1 / 3)
        m, before = (m * scale + cofactors / (volume * scale)) / 2, m
        rounds_left -= int(np.max(np.abs(m - before)) < 1e-8)
        if rounds_left == 0:
            break
    return m


@declare(compiled=True)
def from_matrix(m: Any, assume_valid: Any) -> Any:
    """Of one matrix. The row of the quaternion's outer product that has the largest diagonal element gives it."""
    if not assume_valid:
        nearest = _nearest_orthogonal(m)
        m = with_slope(m if np.allclose(m @ m.T, np.eye(3), atol=1e-12) else nearest, nearest)
    trace, outer = m[0, 0] + m[1, 1] + m[2, 2], np.empty((4, 4))
    outer[:3, :3], outer[3, 3] = m + m.T + (1 - trace) * np.eye(3), 1 + trace
    outer[3, :3] = outer[:3, 3] = np.array([m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]])
    return normalised(outer[np.argmax(np.array([m[0, 0], m[1, 1], m[2, 2], trace]))])


@declare(compiled=True)
def from_vector(v: Any) -> Any:
    square = np.sum(v * v, -1, keepdims=True) / 4
    is_small = square < _SMALL**2
    half = np.sqrt(np.where(is_small, 1, square))
    sinc = np.where(is_small, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(half) / half)
    cosine = np.where(is_small, 1 - square / 2 * (1 - square / 12 * (1 - square / 30)), np.cos(half))
    return np.concatenate((v * sinc / 2, cosine), -1)


@declare(compiled=True)
def to_vector(q: Any) -> Any:
    q = canonical(q)
    square, w = np.sum(q[..., :3] ** 2, -1, keepdims=True), q[..., 3:]
    is_small = square < _SMALL**2
    sine = np.sqrt(np.where(is_small, 1, square))
    series = 1 + square * (1 / 6 + square * (3 / 40 + square * 5 / 112))
    return 2 * np.where(is_small, series, np.arctan2(sine, w) / sine) * q[..., :3]


@declare(compiled=True)
def from_angles(angles: Any, axes: Any, is_intrinsic: bool) -> Any:
    turn, half = np.zeros((*angles.shape[:-1], 4)), angles[..., len(axes) - 1] / 2
    turn[..., axes[-1]], turn[..., 3] = np.sin(half), np.cos(half)
    if len(axes) == 1:
        return turn
    earlier = from_angles(angles, axes[:-1], is_intrinsic)
    return product(earlier, turn) if is_intrinsic else product(turn, earlier)


@declare(compiled=True)
def to_angles(q: Any, axes: Any, is_intrinsic: bool) -> Any:
    """The method of Bernardes and Viollet. In gimbal lock, the third angle is zero."""
    i, j, last = axes[::-1] if is_intrinsic else axes
    k, sign = 3 - i - j, 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], q[..., k] * sign
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle, mean, gap = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b)), np.arctan2(b, a), np.arctan2(d, c)
    is_flat, is_folded = middle <= _LOCKED, np.abs(middle - np.pi) <= _LOCKED
    gap = np.where(is_flat, mean if is_intrinsic else -mean, gap)
    mean = np.where(is_folded, gap if is_intrinsic else -gap, mean)
    first, third = mean - gap, mean + gap
    if last != i:
        middle, third = middle - np.pi / 2, third * sign
    found = np.stack((third, middle, first) if is_intrinsic else (first, middle, third), -1)
    return np.where(found < -np.pi, found + 2 * np.pi, np.where(found > np.pi, found - 2 * np.pi, found))
