"""Array code of the shapes that the optimiser looks for, with the aliases and edge cases that should stop it.

Besides the holes of `expressions`, a template has capital letters, each of which is one name throughout. U and V are
vector variables, perhaps the same one, and M is a matrix variable. X is a new number. Other capitals are private to the
template. A line `...` becomes any statement, or nothing. Other lines leave the length of every vector as it was.
"""

import textwrap

SLICES = [
    "U[1:] = U[:-1] * np.sin(U[1:]) + {number}",
    "U[:-1] += {constant} * np.tanh(U[1:] - V[:-1])",
    "U[:] = U[::-1] * np.cos(V)",
    "U[1::2] -= np.sin(U[:-1:2]) * V[1::2]",
    "X = np.sum((U[1:] - U[:-1]) * np.tanh(V[:-1]))",
    """
    H = len(U) // 2 + {digit} % 2
    U[:H] = np.sin(U[-H:]) * V[:H]
    """,
    """
    H = len(U) // 3
    A = np.sin(U) + V
    X = np.sum(np.tanh(A[:H]) * A[H : 2 * H] + np.cos(A[-H:]))
    """,
    """
    A = U[1:] * np.cos(U[:-1])
    U[{index}] = {number}
    ...
    V[1:] += A
    """,
    """
    A = U[1:]
    B = np.tanh(A) + U[:-1]
    A *= {constant}
    ...
    X = np.sum(A * B)
    """,
    """
    for I in range(1, len(U)):
        U[I:] += 0.2 * np.sin(V[:-I])
        ...
    """,
    """
    for I in range(len(U) - 1):
        U[I : I + 2] = np.tanh(V[I : I + 2][::-1]) * {constant}
    """,
]
STENCILS = [
    """
    for I in range({trips}):
        U[1:-1] += 0.2 * np.cos(V[1:-1]) ** 2 * (U[2:] - 2 * U[1:-1] + U[:-2])
        ...
    """,
    """
    A = U[1:-1]
    for I in range({trips}):
        U[1:-1] = A + 0.3 * np.tanh({number}) * (U[2:] - U[:-2])
    """,
    """
    for I in range({trips}):
        V[1:-1] = U[1:-1] - 0.5 * V[1:-1] + 0.2 * np.sin(U[2:] + U[:-2])
        ...
        U, V = V, U
    """,
    """
    A = U.copy()
    for I in range({trips}):
        A[1:-1] = 0.5 * (U[2:] + U[:-2]) * np.cos(U[1:-1])
        A, U = U, A
    """,
    """
    for I in range({trips}):
        A = M[1:-1, 1:-1]
        M[1:-1, 1:-1] = A + U[1:-1] ** 2 / (5 + 5 * U @ U) * (M[2:, 1:-1] + M[:-2, 1:-1] + M[1:-1, 2:] - 3 * A)
        ...
    """,
]
TINY_ARRAYS = [
    """
    A, B = U[:3].copy(), V[-3:] * {constant}
    for I in range({trips}):
        B -= 0.3 * A / math.sqrt(1 + A @ A)
        ...
        A = A + 0.3 * B
    U[:3] = A
    X = B @ A
    """,
    """
    A = np.array([[{number}, {constant}], [U[1], V[-1]]])
    B = U[:2]
    for I in range({trips}):
        B = np.tanh(A @ B)
        A = 0.5 * np.sin(A @ A.T) + np.outer(B, V[:2])
        ...
    X = A[0, 1] + B[-1]
    """,
    """
    A, B = np.eye(3), np.sin(np.outer(U[:3], V[-3:]))
    for I in range({trips}):
        C = A
        A = np.tanh(B @ A @ B.T) + 0.5 * A
        C[I % 3, {index}] = {number}
        B[{index}] = np.cos(C[:, 1])
    V[:3] += A @ U[-3:]
    """,
    """
    A = np.sin(M[:2, -2:])
    for I in range({trips}):
        A[:] = np.tanh(0.4 * A @ A) + np.cos(M[-2:, :2])
        ...
        M[I % 2, :2] = A[1]
    """,
    """
    A, B = np.array([U[0], {number}, {constant}]), np.zeros(3)
    for I in range({trips}):
        B[I % 3] += A[-1]
        A, B = B, A
        if {condition}:
            B = A
        A[{index}] *= math.cos(B[0])
    X = A @ np.cos(B)
    """,
    """
    for I in range(3):
        for J in range(I):
            A = M[J, :3] - M[I, :3]
            M[I, -3:] += A / (1 + A @ A)
            M[J, -3:] -= 0.5 * A
    """,
]
PRODUCTS = [
    "U = np.tanh(M @ V)",
    "U[:] = np.sin(U @ M)",
    """
    for I in range({trips}):
        U = np.tanh(0.3 * (M @ U) + V)
        ...
    """,
    """
    for I in range({trips}):
        U[:] = np.sin(0.2 * (M.T @ U)) + 0.1 * (M @ np.cos(V))
        ...
    """,
    """
    I = 0
    while I < {trips}:
        I += 1
        U = np.tanh(0.3 * (U @ M) + M[I % 3])
        ...
    """,
    """
    for I in range({trips}):
        V = np.tanh(0.3 * (M @ V))
        M[{index}, {index}] *= math.cos(V[0])
    """,
    """
    A = np.sin(M)
    for I in range({trips}):
        U = np.tanh(0.3 * (A @ U))
        A, M = M, A
    """,
]
NEAR_BOUNDS = [
    """
    for I in range(1, len(U) - 1):
        V[I] = 0.5 * (U[I - 1] + U[I + 1]) * math.cos(U[I])
        ...
    """,
    """
    for I in range(len(U)):
        U[I] += 0.5 * math.sin(U[I - 1] * V[-1])
    """,
    """
    for I in range(len(U) - 1, -1, -1):
        U[I - 1] -= 0.5 * math.sin(V[-I] + U[-1 - I])
    """,
    """
    for I in range(-1, len(U) - {margin}):
        V[I] += math.sin(U[I + 1])
        ...
    """,
    """
    for I in range(len(U)):
        V[I] *= math.cos(U[I - len(U) - 1 + {margin}])
    """,
    """
    for I in range(len(U) + 1):
        if I + {margin} >= len(U):
            break
        U[I + 1] = 0.5 * U[I] + math.sin(V[I + 1])
    """,
    """
    for I in range(len(U)):
        if I + 1 < len(U) and U[I + 1] > U[I]:
            U[I], U[I + 1] = V[I + 1], U[I - 1]
    """,
    """
    for I in range(3):
        for J in range(len(U) - {margin}):
            M[I, J + 1] = 0.5 * min(M[I - 1, J], M[I, J - 1]) + math.sin(U[J] * M[-1, -1])
    """,
]


def _lines(templates):
    return [textwrap.dedent(each).strip().splitlines() for each in templates]


MATRIX_PRODUCTS = _lines(PRODUCTS)
FAMILIES = [*map(_lines, (SLICES, STENCILS, TINY_ARRAYS, NEAR_BOUNDS)), MATRIX_PRODUCTS]
