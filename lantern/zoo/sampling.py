"""The choice of the next token."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lantern import nn
from lantern.nn.randomness import shared_stream


class Sampling(NamedTuple):
    """They apply in this order. A `top_k` of zero keeps all."""

    temperature: float
    top_k: int
    top_p: float
    rng: np.random.Generator | None

    def check(self) -> None:
        if not (self.temperature > 0 and self.top_k >= 0 and 0 <= self.top_p <= 1):
            raise ValueError(
                "sampling needs a positive temperature, a top_k of at least 0 and a top_p from 0 to 1, not"
                f" {self.temperature}, {self.top_k} and {self.top_p}"
            )

    def draw(self, logits: np.ndarray) -> np.ndarray:
        """One token for each row."""
        fractions = shared_stream().fractions(len(logits)) if self.rng is None else self.rng.random(len(logits))
        tokens = np.empty(len(logits), np.int64)
        for row in range(len(logits)):
            totals = np.cumsum(self.chances(logits[row].astype(np.float64) / self.temperature))
            if not totals[-1] > 0:
                raise ValueError("no token can be drawn, since the logits are not finite")
            tokens[row] = np.searchsorted(totals, fractions[row] * totals[-1], side="right")
        return tokens

    def chances(self, logits: np.ndarray) -> np.ndarray:
        if 0 < self.top_k < len(logits) or self.top_p < 1:
            best = np.sort(logits)[::-1][: self.top_k if self.top_k else len(logits)]
            kept = len(best) if self.top_p == 1 else 1 + np.sum(np.cumsum(nn.softmax(best))[:-1] < self.top_p)
            logits = np.where(logits < best[kept - 1], -np.inf, logits)
        return nn.softmax(logits)
