import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth, natively
from tests.oracle import check_gradients, check_values

MOUNT = Rotation.from_euler("zx", [30, 40], degrees=True)


def vectors(n):
    return np.random.default_rng(n).normal(size=(n, 3))


@in_depth
def test_values_and_derivatives(deep):
    def f(v):
        first, several = Rotation.from_euler("ZYX", v[0]), Rotation.from_rotvec(v)
        composed = several.inv() * first * MOUNT
        return composed.as_rotvec(), composed.as_euler("xyz"), composed.magnitude(), first.apply(v), first.as_quat()

    check(f, (vectors(2),), (vectors(4),), deep)


@in_depth
def test_a_matrix_has_the_derivatives_of_its_nearest_rotation(deep):
    def f(m):
        return (Rotation.from_matrix(m).as_quat(),)

    exact = Rotation.from_rotvec([[0, 0, 0], [3, 0.1, 0], [0.1, 3, 0], [0, 0.1, 3]]).as_matrix()
    check(f, (np.concatenate((exact, exact[:1] + vectors(3) / 4)),), (exact[1:] * 5,), deep)


def test_no_rotation_has_derivatives():
    def f(v):
        turn = Rotation.from_rotvec(v)
        return turn.as_rotvec()[0] + turn.apply([1, 2, 3])[1] + turn.magnitude() ** 2

    check_gradients(f, (np.zeros(3),), (np.full(3, 0.011),))


def test_rotations_cross_loops_branches_and_the_boundary():
    def f(steps, start):
        pose = Rotation.identity() * start
        for step in steps:
            pose = pose * Rotation.from_rotvec(step) if step[0] > 0 else pose.inv()
        return pose

    for n in 9, 12:
        found = lantern.diff(f)(vectors(n), MOUNT)
        np.testing.assert_allclose(found.as_quat(), f(vectors(n), MOUNT).as_quat(), atol=1e-14)


@pytest.mark.thorough
def test_options():
    def f(v, q):
        one, many = Rotation.from_quat(q, scalar_first=True), Rotation.from_euler("y", v[:, :1], degrees=True)
        return (
            [one.as_quat(True), one.as_quat(scalar_first=True), one.as_rotvec(True), one.as_euler("ZXZ", True)],
            [many.apply(v, inverse=True), many.apply(v[0]), many[1].as_matrix(), many[1:].as_quat(), len(many)],
            [each.magnitude() for each in many],
            [Rotation.identity(2).as_matrix(), Rotation.from_rotvec(v.astype(np.float32), True).as_quat()],
            [Rotation.from_matrix(one.as_matrix(), assume_valid=True).as_quat(), Rotation.from_euler("x", 1).as_quat()],
        )

    check_values(f, (vectors(3), np.array([-1.0, 2, 3, 4])), (vectors(4), np.array([0.0, -1, 2, 1])))


@pytest.mark.thorough
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_every_sequence_also_in_gimbal_lock(case):
    angles = np.array([[0.3, middle, -0.9] for middle in (0.7, 2.1, 0, np.pi, np.pi / 2, -np.pi / 2)])
    compiled = lantern.diff(lambda seqs: [Rotation.from_euler(seq, angles).as_euler(seq) for seq in seqs])
    seqs = tuple(case(a + b + c) for a, b, c in itertools.product("xyz", repeat=3) if a != b != c)
    np.testing.assert_allclose(compiled(seqs), natively(compiled.__wrapped__, seqs), atol=1e-12)


def test_errors():
    check_errors(
        (
            lambda v: Rotation.from_quat(v),
            lambda v: Rotation.from_quat(np.zeros(4) * v[0]),
            lambda v: Rotation.from_euler("xxy", v),
            lambda v: Rotation.from_euler("z", v),
            lambda v: Rotation.from_matrix(-np.diag(v * v)),
            lambda v: MOUNT.as_euler("xy"),
            lambda v: Rotation.identity(2).apply(np.diag(v)),
            lambda v: MOUNT * 2,
            lambda v: len(MOUNT),
        ),
        vectors(1)[0],
    )


def test_other_methods_are_refused():
    with pytest.raises(lantern.CompileError, match="as_mrp"):
        lantern.diff(lambda v: Rotation.from_rotvec(v).as_mrp())(np.ones(3))
