"""How far a skinned mesh is from its targets in each frame, as a function of the angles of its skeleton's joints.

Forward kinematics gives each bone a 4-by-4 matrix, and a vertex is the weighted sum of where the bones carry it. Tests
small matrices that are built from scalars, multiplied along a tree and applied to many points.
"""

from __future__ import annotations

import math

import numpy as np

import lantern


def data(frames: int = 10, bones: int = 22, vertices: int = 544) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    parents = np.array([-1] + [0 if bone % 4 == 1 else bone - 1 for bone in range(1, bones)])
    rest, unbind = np.tile(np.eye(4), (2, bones, 1, 1))
    rest[:, :3, 3], unbind[:, :3, 3] = rng.normal(size=(2, bones, 3))
    weights = rng.dirichlet(np.ones(bones), vertices)
    mesh = np.column_stack([rng.normal(size=(vertices, 3)), np.ones(vertices)])
    targets = rng.normal(size=(frames, vertices, 3))
    return rng.normal(0, 0.5, (frames, bones, 3)), parents, rest, unbind, weights, mesh, targets


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.zeros((4, 4))
    for i in range(4):
        for j in range(4):
            for k in range(4):
                out[i, j] += a[i, k] * b[k, j]
    return out


def turn_about(axis: int, angle: float) -> np.ndarray:
    i, j = (axis + 1) % 3, (axis + 2) % 3
    out = np.eye(4)
    out[i, i] = out[j, j] = math.cos(angle)
    out[j, i] = math.sin(angle)
    out[i, j] = -out[j, i]
    return out


def loops(
    angles: np.ndarray,
    parents: np.ndarray,
    rest: np.ndarray,
    unbind: np.ndarray,
    weights: np.ndarray,
    mesh: np.ndarray,
    targets: np.ndarray,
) -> float:
    vertices, bones = weights.shape
    world, skin = np.empty((bones, 4, 4)), np.empty((bones, 4, 4))
    total = 0.0
    for f in range(len(angles)):
        for b in range(bones):
            local = rest[b]
            for axis in range(3):
                local = product(local, turn_about(axis, angles[f, b, axis]))
            world[b] = local if parents[b] < 0 else product(world[parents[b]], local)
            skin[b] = product(world[b], unbind[b])
        for v in range(vertices):
            position = np.zeros(3)
            for b in range(bones):
                for i in range(3):
                    carried = 0.0
                    for j in range(4):
                        carried += skin[b, i, j] * mesh[v, j]
                    position[i] += weights[v, b] * carried
            for i in range(3):
                total += (position[i] - targets[f, v, i]) ** 2
    return total


def rotation(angles: np.ndarray) -> np.ndarray:
    cx, cy, cz = np.cos(angles)
    sx, sy, sz = np.sin(angles)
    about_x = np.array([[1, 0, 0, 0], [0, cx, -sx, 0], [0, sx, cx, 0], [0, 0, 0, 1]])
    about_y = np.array([[cy, 0, sy, 0], [0, 1, 0, 0], [-sy, 0, cy, 0], [0, 0, 0, 1]])
    about_z = np.array([[cz, -sz, 0, 0], [sz, cz, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return about_x @ about_y @ about_z


def pose(angles: np.ndarray, parents: np.ndarray, rest: np.ndarray) -> list[np.ndarray]:
    world: list[np.ndarray] = []
    for b, parent in enumerate(parents):
        local = rest[b] @ rotation(angles[b])
        world.append(local if parent < 0 else world[parent] @ local)
    return world


def by_bone(
    angles: np.ndarray,
    parents: np.ndarray,
    rest: np.ndarray,
    unbind: np.ndarray,
    weights: np.ndarray,
    mesh: np.ndarray,
    targets: np.ndarray,
) -> float:
    total = 0.0
    for frame, target in zip(angles, targets, strict=True):
        positions = np.zeros_like(target)
        for b, world in enumerate(pose(frame, parents, rest)):
            positions += weights[:, b, None] * (mesh @ (world @ unbind[b])[:3].T)
        total += np.sum((positions - target) ** 2)
    return total


def einsum(
    angles: np.ndarray,
    parents: np.ndarray,
    rest: np.ndarray,
    unbind: np.ndarray,
    weights: np.ndarray,
    mesh: np.ndarray,
    targets: np.ndarray,
) -> float:
    skin = np.array([np.stack(pose(frame, parents, rest)) @ unbind for frame in angles])
    return np.sum((np.einsum("vb,fbij,vj->fvi", weights, skin[:, :, :3], mesh) - targets) ** 2)


CASES = {style.__name__: lantern.grad(style) for style in (loops, by_bone, einsum)}
