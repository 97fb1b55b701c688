"""Sparse matrices against SciPy, PyTorch and JAX, on all cores. Each rival runs in a process of its own.

The arguments name the races to run: `residual`, `factorisation`, `graph` and `dense`. By default all do.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import lantern
from benchmarks.processes import in_new_process
from benchmarks.resident import peak_bytes
from benchmarks.timing import median_seconds

ROWS, COLUMNS, ENTRIES, RANK = 10**6, 10**5, 10**7, 16
NODES, EDGES, FEATURES, HIDDEN, CLASSES = 100_000, 1_000_000, 128, 64, 16
Run = Callable[[], Any]


def scattered(shape: tuple[int, int], entries: int, dtype: type) -> sparse.csr_array:
    rng = np.random.default_rng(0)
    places = tuple(rng.integers(0, size, entries, np.int32) for size in shape)
    return sparse.csr_array((rng.uniform(1, 5, entries).astype(dtype), places), shape)


def residual_gradient(w: np.ndarray, x: Any, y: np.ndarray) -> np.ndarray:
    return x.T @ (x @ w - y)


def gram(x: np.ndarray) -> np.ndarray:
    return x.T @ x


def squared_error(factors: tuple[np.ndarray, np.ndarray], ratings: sparse.csr_array) -> float:
    u, v = factors
    seen = ratings != 0
    return (seen.multiply(u @ v.T) - ratings).power(2).sum()


def graph_loss(weights: Any, adjacency: sparse.csr_array, features: np.ndarray, labels: np.ndarray) -> float:
    hidden = np.maximum(adjacency @ (features @ weights[0]), 0)
    scores = adjacency @ (hidden @ weights[1])
    scores = scores - lantern.stop_gradient(scores.max(1, keepdims=True))
    return np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels])


def graph_step(weights: Any, *graph: Any) -> float:
    loss, gradients = lantern.value_and_grad(graph_loss)(weights, *graph)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight -= 0.1 * gradient
    return loss


def _residual(rival: str) -> Run:
    rng, function = (
        np.random.default_rng(1),
        lantern.diff(residual_gradient) if rival == "lantern" else residual_gradient,
    )
    given = rng.normal(size=COLUMNS), scattered((ROWS, COLUMNS), ENTRIES, np.float64), rng.normal(size=ROWS)
    return lambda: function(*given).sum()


def _dense_residual(rival: str) -> Run:
    rng, function = (
        np.random.default_rng(1),
        lantern.diff(residual_gradient) if rival == "lantern" else residual_gradient,
    )
    given = rng.normal(size=100), rng.normal(size=(200_000, 100)), rng.normal(size=200_000)
    return lambda: function(*given).sum()


def _gram(rival: str) -> Run:
    x, function = (
        np.random.default_rng(1).normal(size=(100_000, 200)),
        lantern.diff(gram) if rival == "lantern" else gram,
    )
    return lambda: function(x).trace()


def _factorisation_inputs() -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    rng = np.random.default_rng(1)
    return rng.random((ROWS, RANK)), rng.random((COLUMNS, RANK)), scattered((ROWS, COLUMNS), ENTRIES, np.float64)


def _factorisation(rival: str) -> Run:
    u, v, ratings = _factorisation_inputs()
    if rival == "lantern":
        compiled = lantern.value_and_grad(squared_error)
        return lambda: compiled((u, v), ratings)[0]
    (rows, columns), values = ratings.tocoo().coords, ratings.data
    if rival == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)

        def by_gathers(u: Any, v: Any, rows: Any, columns: Any, values: Any) -> Any:
            chosen = u.at[rows].get(indices_are_sorted=True, mode="promise_in_bounds")
            return (((chosen * v.at[columns].get(mode="promise_in_bounds")).sum(1) - values) ** 2).sum()

        jitted, given = jax.jit(jax.value_and_grad(by_gathers, (0, 1))), jax.device_put((u, v, rows, columns, values))
        return lambda: jax.block_until_ready(jitted(*given))[0]
    import torch

    left, right = (torch.from_numpy(x).requires_grad_() for x in (u, v))
    i, j, targets = torch.from_numpy(rows).long(), torch.from_numpy(columns).long(), torch.from_numpy(values)

    def by_torch() -> Any:
        loss = ((left.index_select(0, i) * right.index_select(0, j)).sum(1) - targets).square().sum()
        torch.autograd.grad(loss, (left, right))
        return loss.item()

    return by_torch


def _graph(rival: str) -> Run:
    rng, links = np.random.default_rng(1), scattered((NODES, NODES), EDGES // 2, np.float32)
    links = links + links.T + sparse.eye_array(NODES, dtype=np.float32)
    scales = sparse.diags_array(links.sum(1) ** -0.5)
    adjacency = (scales @ links @ scales).tocsr().sorted_indices()
    features, labels = rng.normal(size=(NODES, FEATURES)).astype(np.float32), rng.integers(0, CLASSES, NODES)
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in ((FEATURES, HIDDEN), (HIDDEN, CLASSES))]
    if rival == "lantern":
        compiled = lantern.diff(graph_step)
        return lambda: compiled(weights, adjacency, features, labels)
    import torch

    matrix = torch.sparse_csr_tensor(adjacency.indptr, adjacency.indices, adjacency.data, adjacency.shape)
    matrix = matrix if rival == "torch, CSR" else matrix.to_sparse_coo().coalesce()
    x, y = torch.from_numpy(features), torch.from_numpy(labels)
    first, second = parameters = [torch.from_numpy(each).requires_grad_() for each in weights]
    optimiser = torch.optim.SGD(parameters, 0.1)

    def by_torch() -> Any:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            torch.sparse.mm(matrix, torch.sparse.mm(matrix, x @ first).relu() @ second), y
        )
        loss.backward()
        optimiser.step()
        return loss.item()

    return by_torch


RACES: dict[str, list[tuple[str, Callable[[str], Run], tuple[str, ...]]]] = {
    "residual": [("x.T @ (x @ w - y), sparse", _residual, ("scipy",))],
    "factorisation": [("A factorisation's value and gradient", _factorisation, ("torch", "jax"))],
    "graph": [("A graph network's step", _graph, ("torch, CSR", "torch, COO"))],
    "dense": [("x.T @ (x @ w - y), dense", _dense_residual, ("numpy",)), ("x.T @ x, dense", _gram, ("numpy",))],
}


def measure(race: str, position: int, rival: str) -> tuple[float, float]:
    """The seconds of a call, and the first result."""
    run = RACES[race][position][1](rival)
    result = float(run())
    return median_seconds({rival: run}, 3 if race == "factorisation" else 11)[rival], result


def memory_over_inputs() -> float:
    """Of the first call, with the inputs and the gradient counted."""
    u, v, ratings = _factorisation_inputs()
    inputs, compiled = (
        sum(x.nbytes for x in (u, v, ratings.data, ratings.indices, ratings.indptr)),
        lantern.value_and_grad(squared_error),
    )
    return 1 + peak_bytes(lambda: compiled((u, v), ratings)) / inputs


def main() -> None:
    for race in sys.argv[1:] or RACES:
        for position, (title, _, peers) in enumerate(RACES[race]):
            seconds, result = in_new_process(measure, race, position, "lantern")
            theirs = {peer: in_new_process(measure, race, position, peer) for peer in peers}
            np.testing.assert_allclose([found for _, found in theirs.values()], result, 1e-4)
            ratios = ", ".join(f"{time / seconds:.2f}x {peer}" for peer, (time, _) in theirs.items())
            print(f"{title}: {1000 * seconds:.1f} ms; {ratios}", flush=True)
        if race == "factorisation":
            print(f"    its peak memory is {in_new_process(memory_over_inputs):.2f} times that of its inputs")


if __name__ == "__main__":
    main()
