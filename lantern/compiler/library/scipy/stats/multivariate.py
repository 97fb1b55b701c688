"""The density of `multivariate_normal`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import stats

from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.linalg.operands import checked
from lantern.compiler.library.scipy.linalg.triangular import substitute
from lantern.compiler.library.scipy.special.gammas import LOG_ROOT_TAU
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, stands_for

_Unfrozen, _Frozen = type(stats.multivariate_normal), type(stats.multivariate_normal())
_Decomposed = type(stats.multivariate_normal().cov_object)
_NEGLIGIBLE = 1e6 * float(np.finfo(np.float64).eps)  # an eigenvalue, beside the largest
_ON_THE_SUPPORT = 1e3  # times a negligible eigenvalue


@declare(compiled=True)
def _parameters(mean: Any, cov: Any) -> Any:
    cov = np.asarray(1.0 if cov is None else cov, np.float64)
    mean = np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else np.asarray(mean, np.float64)
    n = mean.size
    if cov.ndim == 0:
        whole = cov * np.eye(n)
    else:
        whole = np.diag(cov) if cov.ndim == 1 else cov if cov.ndim == 2 else cov.flatten()[None]
    if whole.shape != (n, n) or (n != 1 and (mean.ndim != 1 or cov.ndim > 2)):
        raise ValueError(f"a mean of shape {mean.shape} does not fit a covariance of shape {cov.shape}")
    return mean if mean.ndim == 1 else mean.flatten(), checked(whole, True)


@declare(compiled=True)
def _decomposed(mean: Any, cov: Any, allow_singular: Any) -> Any:
    """Cholesky's factor whitens where it can, since eigenvectors have no derivative where their values tie."""
    mean, cov = _parameters(mean, cov)
    n, spectrum = len(mean), np.linalg.eigvalsh(detached(cov))
    least = _NEGLIGIBLE * np.max(np.abs(spectrum))
    if spectrum[0] < -least:
        raise ValueError("the covariance must be positive semidefinite")
    if spectrum[0] > least:
        root = np.linalg.cholesky(cov)
        whitening = substitute(root, np.eye(n), True).T
        return mean, whitening, 2 * np.sum(np.log(np.diagonal(root))), n, np.zeros((n, n)), least
    if not allow_singular:
        raise LinAlgError("the covariance must be positive definite, unless `allow_singular` is set")
    values, vectors = np.linalg.eigh(cov)
    is_kept = values > least
    values = np.where(is_kept, values, 1)
    whitening, outside = vectors * (is_kept / np.sqrt(values)), vectors * ~is_kept
    return mean, whitening, np.sum(np.log(values)), int(np.sum(is_kept)), outside, _ON_THE_SUPPORT * least


@declare(compiled=True)
def _log_density(x: Any, mean: Any, whitening: Any, log_volume: Any, rank: Any, outside: Any, slack: Any) -> Any:
    x = np.atleast_1d(np.asarray(x, np.float64))
    if x.ndim == 1:
        x = x.copy().reshape((len(x), 1) if len(mean) == 1 else (1, len(x)))
    offsets = x - mean
    found = -np.sum((offsets @ whitening) ** 2, -1) / 2 - log_volume / 2 - rank * LOG_ROOT_TAU
    if rank < len(mean):
        found = np.where(np.linalg.norm(detached(offsets @ outside), axis=-1) < slack, found, -np.inf)
    return found


@declare(compiled=True)
def _squeezed(found: Any) -> Any:
    if found.ndim == 1:
        return found[0] if len(found) == 1 else found
    return np.squeeze(found)[()]


@declare(_Unfrozen.logpdf, method=(_Unfrozen, "logpdf"), compiled=True, split="arrays")
def _logpdf(self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return _squeezed(_log_density(x, *_decomposed(mean, cov, allow_singular)))


@declare(_Unfrozen.pdf, method=(_Unfrozen, "pdf"), compiled=True, split="arrays")
def _pdf(self: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return np.exp(_logpdf(self, x, mean, cov, allow_singular))


@dataclass(eq=False)
class FrozenNormal(Composite):
    """One that compiled code has made. It cannot leave, since SciPy's own holds much more."""

    decomposition: tuple[Any, ...]

    python_type = stands_for(_Frozen)


@declare(split="none")
def _frozen(decomposition: tuple[Any, ...]) -> FrozenNormal:
    return FrozenNormal(decomposition)


@declare()
def _own_decomposition(frozen: Any) -> Any:
    return frozen.decomposition if isinstance(frozen, FrozenNormal) else None


@declare(stats.multivariate_normal, compiled=True, split="arrays")
def _freeze(mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return _frozen(_decomposed(mean, cov, allow_singular))


@declare(_Frozen.logpdf, method=(_Frozen, "logpdf"), compiled=True, split="arrays")
def _frozen_logpdf(self: Any, x: Any) -> Any:
    parts = _own_decomposition(self)
    if parts is None:
        if type(self.cov_object) is not _Decomposed:
            refuse_use("stats.multivariate_normal", "a `Covariance`", "give it the matrix")
        factors = self.cov_object._psd
        parts = self.mean, factors.U, factors.log_pdet, factors.rank, factors.V, factors.eps
    return _squeezed(_log_density(x, *parts))


@declare(_Frozen.pdf, method=(_Frozen, "pdf"), compiled=True, split="arrays")
def _frozen_pdf(self: Any, x: Any) -> Any:
    return np.exp(_frozen_logpdf(self, x))
