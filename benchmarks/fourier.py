"""Compiled Fourier transforms and their gradients, against NumPy's transforms, on one thread."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import lantern
from benchmarks.timing import median_seconds

Transform = Callable[[np.ndarray], np.ndarray]

CASES: list[tuple[Transform, tuple[int, ...], bool]] = [  # with whether the input is complex
    (np.fft.fft, (64,), True),
    (np.fft.fft, (4096,), True),
    (np.fft.fft, (10007,), True),
    (np.fft.fft, (2**18,), True),
    (np.fft.fft2, (256, 256), True),
    (np.fft.rfft, (256, 512), False),
    (np.fft.irfft, (256, 257), True),
]


def apply(x: np.ndarray, transform: Transform) -> np.ndarray:
    return transform(x)


def power(x: np.ndarray, transform: Transform) -> float:
    return np.sum(transform(x).real ** 2)


def main() -> None:
    lantern.set_num_threads(1)
    rng = np.random.default_rng(0)
    for transform, shape, is_complex in CASES:
        x = rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)
        rivals: dict[str, Callable[..., object]] = {"numpy": apply, "value": lantern.diff(apply)}
        rivals["gradient"] = lantern.grad(power)
        calls = {name: partial(rival, x, transform) for name, rival in rivals.items()}
        seconds = median_seconds(calls, rounds=15, calls=1 + 500_000 // x.size)
        ratios = "  ".join(f"{name} {seconds[name] / seconds['numpy']:.2f}" for name in ("value", "gradient"))
        print(f"{transform.__name__:6}{shape!s:12} over NumPy's time:  {ratios}")


if __name__ == "__main__":
    main()
