"""Programs on `(w, x, y)`: a shared vector, a matrix of split rows, and a split vector."""

import numpy as np
import scipy.sparse
import scipy.special

import lantern
from lantern import nn

LOCAL, GATHERING, SPARSE = {}, {}, {}  # the first and the last may gather no more than a few rows


def among(programs):
    return lambda function: programs.setdefault(function.__name__, function)


@among(LOCAL)
def least_squares(w, x, y):
    residual = x @ w - y
    return np.mean(residual**2) + 0.1 * w @ w, residual, x.T @ residual


@among(LOCAL)
def conjugate_gradients(w, x, y):
    residual = x.T @ (y - x @ w)
    direction, size, steps = residual, residual @ residual, 0
    while size > 1e-3 and steps < 3:
        product = x.T @ (x @ direction)
        rate = size / (direction @ product)
        w, residual = w + rate * direction, residual - rate * product
        size, previous = residual @ residual, size
        direction, steps = residual + size / previous * direction, steps + 1
    return np.sum(np.sin(w)), w, steps


@among(LOCAL)
def reductions(w, x, y):
    z = x * w
    scaled = (z - z.mean(0)) / z.std(axis=0, keepdims=True)
    extremes = z.max() + z.min(0).sum() + np.ptp(z, axis=1).sum() + np.abs(z).max(axis=1).min()
    places = z.argmax(), z.argmin(0), z.argmax(1), np.any(z > 1), np.all(z > -9, 0), np.count_nonzero(z > 0)
    return np.sum(scaled**3) + extremes + np.linalg.norm(z) + np.var(z @ w, ddof=1), scaled, places


@among(LOCAL)
def tied_extremes(w, x, y):
    return np.max(np.sign(x) * w) ** 2 + np.sum(np.min(np.round(x) * w, axis=0) ** 2), 0


@among(LOCAL)
def softmax(w, x, y):
    labels = (y > 0).astype(int) + (y > 1)
    logs = scipy.special.log_softmax(x @ np.outer(w, w[:3]), axis=1)
    picked = logs[np.arange(len(x)), labels]
    return scipy.special.logsumexp(x @ w) - picked.mean() + nn.cross_entropy(
        logs, labels, np.array([1, 9, 2.0])
    ), picked


@among(LOCAL)
def masks(w, x, y):
    chosen = y > 0
    scores = x[chosen] @ w - y[chosen]
    z = x * w
    z[z < 0] = 0.5
    z[~chosen] *= 2
    large = scores[scores > 0]
    return np.mean(scores**2) + np.sum(z[z > 1] ** 2) + large.sum() + np.where(chosen, x @ w, 0).sum(), scores, z, large


@among(LOCAL)
def random_sample(w, x, y):
    rng = np.random.default_rng(3)
    kept, some = rng.random(len(x)) < 0.8, rng.integers(len(x), size=4)
    noise = rng.normal(size=x.shape)
    return np.sum((x[kept] @ w - y[kept]) ** 2) + np.sum((x[some] @ w) ** 2) + np.sum(np.cos(x * noise @ w)), x[some]


@among(LOCAL)
def grouped_sums(w, x, y):
    groups = (np.abs(y) * 2).astype(int) % 3
    sums, highest = np.ones((3, len(w))), np.full(3, -np.inf)
    np.add.at(sums, groups, x * w)
    np.maximum.at(highest, groups, x @ w)
    counts, weighted = np.bincount(groups), np.bincount(groups, x @ w, minlength=5)
    return np.sum((x - (sums / counts[:, None])[groups]) ** 2) + weighted @ weighted + highest @ highest, sums, counts


@among(LOCAL)
def k_means(w, x, y):
    centres = x[:3] * w
    centres = np.array([centres[0], centres[1], centres[2]])
    for _ in range(3):
        distances = ((x[:, None, :] - centres[None]) ** 2).sum(axis=2)
        nearest = distances.argmin(axis=1)
        for k in range(3):
            if np.any(nearest == k):
                centres[k] = 0.5 * centres[k] + 0.5 * x[nearest == k].mean(axis=0)
    return np.sum(centres**2), centres, nearest


@among(LOCAL)
def loop_over_rows(w, x, y):
    total, worst, wrong, fitted = 0.0, 0.0, 0, np.zeros(len(x))
    for i in range(len(x)):
        fitted[i] = x[i] @ w
        if fitted[i] * y[i] < 1:
            total += (1 - fitted[i] * y[i]) ** 2
            wrong += 1
        worst = max(worst, abs(fitted[i]))
    return total + worst**2, wrong, fitted


@among(LOCAL)
def flags_and_first_ties(w, x, y):
    status, level, best = -1, 2, 0.0
    for i in range(len(y)):
        if y[i] > 2:
            status, level = 0, 1
    for row in x:
        best = max(best, 1 + row @ (w - lantern.stop_gradient(w)))
    return best**2, status, level


@among(LOCAL)
def columns_of_each_row(w, x, y):
    total = 0.0
    for i in range(len(x)):
        seen = x[i] > 0
        total += np.sin(x[i, seen] @ w[seen] + x[i, [0, 2]].sum())
    return total, 0


@among(LOCAL)
def zipped_rows(w, x, y):
    total, moments = 0, np.zeros((len(w), len(w)))
    for row, label in zip(x, y, strict=True):
        total += np.tanh(row @ w) * label
        moments += np.outer(row * w, row)
    for i in lantern.prange(2, len(x) - 3):
        total += x[i, 1] * w[0] ** 2
    return total + np.sum(moments**2), moments


@among(LOCAL)
def stochastic_descent(w, x, y):
    v = w.copy()
    for _ in range(2):
        for i in range(len(x)):
            v -= 0.01 * (x[i] @ v - y[i]) * x[i]
    return v @ v, v


@among(LOCAL)
def running_sums(w, x, y):
    running, state, stop = np.cumsum(x @ w), 0.0, -1
    for i in range(len(y)):
        state = 0.9 * state + y[i] * w[0]
        if i > 150 and y[i] > 1:
            stop = i
            break
    return np.sum(np.sin(running)) + state**2, running, stop


@among(LOCAL)
def batches(w, x, y):
    v, gram = w, np.zeros((len(w), len(w)))
    for start in range(0, len(x), 64):
        rows, labels = x[start : start + 64], y[start : start + 64]
        v = v - 0.1 * lantern.grad(lambda v, a, b: np.mean((a @ v - b) ** 2))(v, rows, labels)
    for start in range(0, len(x), 50):
        block = x[start : start + 50] * w
        gram += block.T @ block
    return v @ v + np.sum(np.sin(gram)), v


@among(LOCAL)
def single_rows(w, x, y):
    z = x * w
    z[5], z[-1, 2] = z[200] ** 2, y[3] * w[1]
    z[1::7, 0] = 1.0
    return np.sum((z - z[-1]) ** 2) + z[5] @ x[0] + np.sum(z[10:200:3] ** 3), z, x[17], z[::2]


@among(LOCAL)
def reshapes(w, x, y):
    flat, columns = (x * w).ravel(), (x * w).T.copy()
    joined = np.column_stack([np.ones(len(x)), x, y])
    stacked = np.stack([x @ w, y]).reshape(-1)
    cube = np.einsum("ni,nj->nij", x, x * w)
    total = np.sum(flat**3) + np.sum(joined[:, 1:-1] @ w) ** 2 + stacked @ stacked + stacked[300] + np.sum(cube**2)
    return total + np.sum(np.einsum("ni,nj->ij", x, x * w) ** 2), flat, columns, joined, y.reshape(-1, 1) * w


@among(LOCAL)
def branches(w, x, y):
    scores = x @ w
    scores = np.tanh(scores) if scores.mean() > 0 else np.zeros(len(x))
    if y.sum() < 0:
        scores = scores * y
    weights = np.ones(len(x))
    while weights.sum() > 100:
        weights = weights / (2 + scores**2 + np.cos(x @ w))
    return weights @ scores + weights.sum(), weights


def _halved(z, depth):
    return np.sum(z**2) if depth == 0 else z.mean() + _halved(np.sin(z), depth - 1)


@among(LOCAL)
def recursion(w, x, y):
    return _halved(x @ w, int(abs(y.sum())) % 3 + 2), 0


@among(LOCAL)
def inner_derivatives(w, x, y):
    slopes = lantern.grad(lambda x: np.sum(np.sin(x @ w)))(x)
    each = lantern.vmap(lambda row, label: lantern.grad(lambda v: (row @ v - label) ** 2)(w))(x, y)
    decay = lantern.grad(lambda v: np.sum(v**4))(w)
    saved = lantern.checkpoint(lambda v: np.sum(np.cos(x @ v)) ** 2)(w)
    return np.sum(slopes**2) + np.sum(each**2) + decay @ w + saved, slopes, each


@among(LOCAL)
def normal_equations(w, x, y):
    weights = np.exp(-((x @ w) ** 2))
    solution = np.linalg.solve(x.T @ (weights[:, None] * x), x.T @ (weights * y))
    return solution @ solution + np.trace(np.cov(x * w, rowvar=False)) + np.average(y, weights=weights), solution


@among(GATHERING)
def sorting(w, x, y):
    scores = x @ w
    order = np.argsort(scores)
    return np.median(scores) + np.sum(np.diff(scores) ** 2) + np.sum(y[order] * np.sort(scores)), order


@among(GATHERING)
def pairs(w, x, y):
    scores = x @ w
    kernel = np.exp(-((scores[:, None] - scores[None, :]) ** 2))
    return y @ kernel @ y + np.sum(np.tanh((x * w) @ x.T)) + np.sum(scores[::-1] * y), kernel


@among(GATHERING)
def neighbours(w, x, y):
    z = x @ w
    for i in range(1, len(z)):
        z[i] += 0.5 * np.sin(z[i - 1]) * y[len(z) - i]
    z[::-1] += y
    return np.sum(np.concatenate([z, w]) ** 2), z, [z[:i].sum() for i in range(int(abs(y[0])) + 2)]


@among(GATHERING)
def changing_lengths(w, x, y):
    z = x @ w
    for _ in range(2):
        z = z[:-1] * np.arange(len(z) - 1) / 99
    some = np.sin(z) if y[0] > 9 else w
    return np.sum(np.sin(z)) + some @ some, z, some


@among(GATHERING)
@among(SPARSE)
def other_pointers(w, x, y):
    doubled = scipy.sparse.csr_array((np.repeat(x.data, 2), np.repeat(x.indices, 2), 2 * x.indptr), shape=x.shape)
    either = x if y[0] > 9 else scipy.sparse.eye_array(*x.shape, format="csr")
    firsts = np.append(x.data, 0.0)[x.indptr[1:]] + x.data[np.minimum(x.indptr[:-1], x.nnz - 1)]
    return np.sum(np.sin(doubled @ w + either @ w + firsts)), doubled, x[5:99], (x.T @ x).toarray(), x.tocoo()


@among(SPARSE)
def sparse_products(w, x, y):
    residual = x @ w - y
    hidden = np.tanh(x @ np.outer(w, w))
    return residual @ residual + np.sum((x.T @ hidden) ** 2), residual, x.T @ residual, x.nnz


@among(SPARSE)
def sparse_reductions(w, x, y):
    scaled = x.multiply(w[None, :]).tocsr()
    squares = scaled.power(2)
    total = np.sum(squares.sum(axis=0) ** 2) + squares.sum(axis=1) @ y + scaled.sum() + np.sum(scaled.data**3)
    return total, squares, x.mean(axis=0), x.toarray(), x.T


@among(SPARSE)
def sparse_sums(w, x, y):
    other = scipy.sparse.csr_array((x.data * w[x.indices], x.indices, x.indptr), shape=x.shape)
    both = x + 2 * other
    return np.sum(both.multiply(other) @ w) + np.sum(both.data**2), both, x.multiply(y[:, None]).tocsr()


@among(SPARSE)
def sparse_rows(w, x, y):
    total, sums = 0.0, np.zeros(len(w))
    for row in range(x.shape[0]):
        start, stop = x.indptr[row], x.indptr[row + 1]
        total += np.sin(x.data[start:stop] @ w[x.indices[start:stop]] - y[row])
        for entry in range(start, stop):
            sums[x.indices[entry]] += x.data[entry] * w[0]
    return total + sums @ sums, sums, np.bincount(x.indices), x.indptr[1:] - x.indptr[:-1]


@among(SPARSE)
def sparse_extremes(w, x, y):
    scaled, pairs = x.multiply(w[None, :]).tocsr(), np.zeros((len(w), len(w)))
    for row in range(x.shape[0]):
        stop = x.indptr[row + 1]
        for a in range(x.indptr[row], stop):
            for b in range(a, stop):
                pairs[x.indices[a], x.indices[b]] += x.data[a] * x.data[b] * w[0]
    extremes = scaled.max(axis=0).toarray(), scaled.min(axis=0).toarray()
    return extremes[0] @ extremes[0] + np.sum(extremes[1] ** 3) + np.sum(pairs**2), extremes, np.searchsorted(w, y)


@among(SPARSE)
def chosen_sparse_rows(w, x, y):
    chosen, total = y > 0, np.sum((x[np.array([3, 200, 7])] @ w) ** 2)
    for start in range(0, len(y), 100):
        total += np.sum(np.cos(x[start : start + 100] @ w - y[start : start + 100]))
    total += np.sum(np.sin(x[chosen] @ w - y[chosen])) + np.sum((x[20:99].T @ y[20:99] * w) ** 2)
    return total, x[chosen], x[:150]


@among(LOCAL)
def waves(w, x, y):
    phases = np.exp(1j * x * w)
    return np.abs(phases.sum(axis=0)).sum(), phases


@among(SPARSE)
def sampled_factors(w, x, y):
    u, v = np.outer(y, w[:2]), np.outer(w[:2], w)
    return np.sum((x.multiply(u @ v) - x).power(2).sum(axis=0)), 0
