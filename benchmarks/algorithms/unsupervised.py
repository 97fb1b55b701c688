"""k-means and NMF. Both sides take the same steps from the same start, so they reach the same objective."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import cluster, decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.algorithms.linear import Result, measurements
from benchmarks.timing import median_seconds
from lantern.algorithms.kmeans import KMeans
from lantern.algorithms.nmf import NMF

ROUNDS = 3
CLUSTERS, COMPONENTS = 20, 16


def documents_on_topics(rng: np.random.Generator, rows: int = 50_000, columns: int = 20_000, length: int = 80) -> Any:
    """The tf-idf of words that follow Zipf's law. Half of a document's follow an order that belongs to its topic."""
    frequencies = 1 / np.arange(10, columns + 10)
    ranks = rng.choice(columns, (rows, length), p=frequencies / frequencies.sum())
    orders = np.array([rng.permutation(columns) for _ in range(41)], np.int32)
    topics = rng.integers(1, len(orders), (rows, 1)) * rng.integers(2, size=ranks.shape)
    owners = np.repeat(np.arange(rows, dtype=np.int32), length)
    counts = scipy.sparse.csr_array((np.ones(len(owners)), (owners, orders[topics, ranks].ravel())), (rows, columns))
    return scipy.sparse.csr_array(TfidfTransformer().fit_transform(counts))


def race(name: str, ours: Callable[[], float], *theirs: Callable[[], float]) -> Result:
    """Each fits a model and gives its objective. The fastest of `theirs` counts."""
    objectives: dict[str, float] = {}

    def recorded(label: str, fit: Callable[[], float]) -> Callable[[], None]:
        return lambda: objectives.update({label: fit()})

    fits = {"ours": ours} | {f"theirs {index}": fit for index, fit in enumerate(theirs)}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        seconds = median_seconds({label: recorded(label, fit) for label, fit in fits.items()}, ROUNDS)
    our_seconds = seconds.pop("ours")
    best = min(seconds, key=seconds.__getitem__)
    return name, our_seconds, seconds[best], objectives["ours"], objectives[best]


def race_kmeans(name: str, x: Any) -> Result:
    seeds, _ = cluster.kmeans_plusplus(x, CLUSTERS, random_state=0)

    def fit(kind: type, **options: Any) -> Callable[[], float]:
        return lambda: kind(CLUSTERS, init=seeds, **options).fit(x).inertia_

    return race(name, fit(KMeans), fit(cluster.KMeans, algorithm="lloyd"), fit(cluster.KMeans, algorithm="elkan"))


def race_nmf(name: str, x: Any, **options: Any) -> Result:
    """Coordinate descent is much the faster of scikit-learn's solvers, where the loss allows it."""

    def fit(kind: type) -> Callable[[], float]:
        return lambda: kind(COMPONENTS, random_state=0, **options).fit(x).reconstruction_err_

    return race(name, fit(NMF), fit(decomposition.NMF))


def kmeans_dense() -> Result:
    return race_kmeans("k-means, dense", measurements(np.random.default_rng(0), 100_000, 50))


def kmeans_sparse() -> Result:
    return race_kmeans("k-means, sparse", documents_on_topics(np.random.default_rng(0)))


def nmf_dense() -> Result:
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, size=(20_000, COMPONENTS)) @ rng.gamma(0.5, size=(COMPONENTS, 200))
    return race_nmf("NMF, dense", rng.poisson(rates).astype(float))


def nmf_sparse() -> Result:
    return race_nmf("NMF, sparse", documents_on_topics(np.random.default_rng(0), 20_000, 10_000))


def nmf_sparse_kullback_leibler() -> Result:
    x = documents_on_topics(np.random.default_rng(0), 5_000, 5_000)
    return race_nmf("NMF, sparse, Kullback-Leibler", x, solver="mu", beta_loss="kullback-leibler")


RACES = [kmeans_dense, kmeans_sparse, nmf_dense, nmf_sparse, nmf_sparse_kullback_leibler]
