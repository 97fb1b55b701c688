"""The summed squares of the reprojection errors in bundle adjustment, with a weight for each observation.

A camera is a rotation vector (3), a centre (3), a focal length, a principal point (2) and a radial distortion (2).
Tests vectors of two and three elements, small helpers, and rows that are read through a table of indices.
"""

from __future__ import annotations

import math

import numpy as np

import lantern


def data(observations: int = 20_000) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    cameras, points = rng.normal(0, 0.2, (50, 11)), rng.normal(size=(observations // 5, 3))
    cameras[0, :3] = 0  # the first camera fixes the frame
    cameras[:, 5] -= 10
    cameras[:, 6] += 2
    pairs = rng.integers(0, (len(cameras), len(points)), (observations, 2))
    return cameras, points, rng.uniform(0.5, 1.5, observations), pairs, rng.normal(size=(observations, 2))


def cross_into(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    out[0] = a[1] * b[2] - a[2] * b[1]
    out[1] = a[2] * b[0] - a[0] * b[2]
    out[2] = a[0] * b[1] - a[1] * b[0]


def rotate_into(rotation: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    squared = 0.0
    for i in range(3):
        squared += rotation[i] * rotation[i]
    across = np.empty(3)
    if squared == 0:
        cross_into(rotation, x, across)
        for i in range(3):
            out[i] = x[i] + across[i]
        return
    angle = math.sqrt(squared)
    cos, sin = math.cos(angle), math.sin(angle)
    axis, along = np.empty(3), 0.0
    for i in range(3):
        axis[i] = rotation[i] / angle
        along += axis[i] * x[i]
    cross_into(axis, x, across)
    for i in range(3):
        out[i] = x[i] * cos + across[i] * sin + axis[i] * along * (1 - cos)


def loops(cameras: np.ndarray, points: np.ndarray, weights: np.ndarray, pairs: np.ndarray, seen: np.ndarray) -> float:
    x, y = np.empty(3), np.empty(3)
    total = 0.0
    for o in range(len(pairs)):
        c, p = pairs[o, 0], pairs[o, 1]
        for i in range(3):
            x[i] = points[p, i] - cameras[c, 3 + i]
        rotate_into(cameras[c], x, y)
        u, v = y[0] / y[2], y[1] / y[2]
        r2 = u * u + v * v
        scale = cameras[c, 6] * (1 + cameras[c, 9] * r2 + cameras[c, 10] * r2 * r2)
        error_u = weights[o] * (u * scale + cameras[c, 7] - seen[o, 0])
        error_v = weights[o] * (v * scale + cameras[c, 8] - seen[o, 1])
        total += error_u**2 + error_v**2 + (1 - weights[o] ** 2) ** 2
    return total


def rotate(rotation: np.ndarray, x: np.ndarray) -> np.ndarray:
    if rotation @ rotation == 0:
        return x + np.cross(rotation, x)
    angle = np.linalg.norm(rotation)
    axis = rotation / angle
    return x * np.cos(angle) + np.cross(axis, x) * np.sin(angle) + axis * (axis @ x) * (1 - np.cos(angle))


def project(camera: np.ndarray, point: np.ndarray) -> np.ndarray:
    y = rotate(camera[:3], point - camera[3:6])
    flat = y[:2] / y[2]
    r2 = np.sum(flat**2)
    return flat * camera[6] * (1 + camera[9] * r2 + camera[10] * r2**2) + camera[7:9]


def vectors(cameras: np.ndarray, points: np.ndarray, weights: np.ndarray, pairs: np.ndarray, seen: np.ndarray) -> float:
    total = 0.0
    for o, (c, p) in enumerate(pairs):
        error = weights[o] * (project(cameras[c], points[p]) - seen[o])
        total += error @ error
    return total + np.sum((1 - weights**2) ** 2)


def whole(cameras: np.ndarray, points: np.ndarray, weights: np.ndarray, pairs: np.ndarray, seen: np.ndarray) -> float:
    camera = cameras[pairs[:, 0]]
    rotation, x = camera[:, :3], points[pairs[:, 1]] - camera[:, 3:6]
    squared = np.sum(rotation**2, axis=1, keepdims=True)
    angle = np.sqrt(np.where(squared == 0, 1.0, squared))
    axis, cos = rotation / angle, np.cos(angle)
    across = np.cross(axis, x)
    turned = x * cos + across * np.sin(angle) + axis * np.sum(axis * x, axis=1, keepdims=True) * (1 - cos)
    y = np.where(squared == 0, x + across, turned)
    flat = y[:, :2] / y[:, 2:]
    r2 = np.sum(flat**2, axis=1)
    scale = camera[:, 6] * (1 + camera[:, 9] * r2 + camera[:, 10] * r2**2)
    errors = weights[:, None] * (flat * scale[:, None] + camera[:, 7:9] - seen)
    return np.sum(errors**2) + np.sum((1 - weights**2) ** 2)


CASES = {style.__name__: lantern.grad(style, argnums=(0, 1, 2)) for style in (loops, vectors, whole)}
