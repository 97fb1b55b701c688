"""The largest singular values of `x - offset` and their right vectors, where `offset` is a row that is not subtracted.

No function here but `by_svd` factors anything with a row for each row of `x`.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse

from lantern.algorithms.design import Matrix, sparse_gram

ROUNDING = 1e-13  # of a sum of many products, relative to the largest


def by_svd(x: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, values, axes = np.linalg.svd(x - offset, full_matrices=False)
    return values, axes


def by_gram_matrix(x: Matrix, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`offset` must be the mean of the rows."""
    gram = sparse_gram(x, np.ones(x.shape[0])) if scipy.sparse.issparse(x) else x.T @ x
    squares, axes = np.linalg.eigh(gram - x.shape[0] * np.outer(offset, offset))
    return np.sqrt(np.maximum(squares[::-1], 0.0)), axes.T[::-1]


def there_and_back(x: Matrix, offset: np.ndarray, basis: np.ndarray) -> np.ndarray:
    scores = x @ basis - offset @ basis
    return x.T @ scores - np.outer(offset, scores.sum(axis=0))


def by_sketch(x: Matrix, offset: np.ndarray, sketch: np.ndarray, powers: int) -> tuple[np.ndarray, ...]:
    """Halko's randomised method. Also the matrix whose scores are the left vectors."""
    image = sketch
    for _ in range(powers + 1):
        basis = np.linalg.qr(image)[0]
        image = there_and_back(x, offset, basis)
    squares, turn = np.linalg.eigh(basis.T @ image)
    # The scores of `basis @ turn * scales` are orthonormal, so this projects the matrix onto them.
    scales = np.where(squares > ROUNDING * squares[-1], 1 / np.sqrt(squares), 0.0)
    left, values, axes = np.linalg.svd((image @ turn * scales).T, full_matrices=False)
    return values, axes, basis @ (turn * scales) @ left


def by_iteration(
    x: Matrix, offset: np.ndarray, start: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """LOBPCG: each step takes the best axes in the span of the last two and the residual. Also whether it converged."""
    count, span, axes = start.shape[1], start, start
    for _ in range(max_iter):
        basis = np.linalg.qr(span)[0]
        image = there_and_back(x, offset, basis)
        squares, turn = np.linalg.eigh(basis.T @ image)
        squares, turn = np.maximum(squares[::-1][:count], 0.0), turn[:, ::-1][:, :count]
        before, axes = axes, basis @ turn
        residual = image @ turn - axes * squares
        converged = np.all(np.linalg.norm(residual, axis=0) <= tol * squares + ROUNDING * squares[0])
        if converged:
            break
        span = np.hstack([axes, residual, before])
    return np.sqrt(squares), axes.T, bool(converged)


def usual_powers(count: int, shape: tuple[int, int]) -> int:
    """As many power iterations as scikit-learn takes for `count` values."""
    return 7 if count < 0.1 * min(shape) else 4
