"""The cost of calling a compiled function that does almost nothing, against `np.add(0.5, 1)`."""

from __future__ import annotations

import numpy as np

import lantern
from benchmarks.timing import median_seconds

PEER = "np.add(0.5, 1)"


@lantern.diff
def scale(x: float, n: int) -> float:
    return x * n


@lantern.diff
def squared_norm(x: np.ndarray) -> float:
    return np.sum(x * x)


def main() -> None:
    vector = np.ones(4)
    rivals = {
        PEER: lambda: np.add(0.5, 1),
        "scalar value": lambda: scale(0.5, 1),
        "scalar gradient": lambda: scale.grad(0.5, 1),
        "array value": lambda: squared_norm(vector),
        "array gradient": lambda: squared_norm.grad(vector),
    }
    seconds = median_seconds(rivals, rounds=15, calls=20_000)
    for name, each in seconds.items():
        print(f"{name:16} {each * 1e9:6.0f} ns  {each / seconds[PEER]:5.2f}x NumPy's time")


if __name__ == "__main__":
    main()
