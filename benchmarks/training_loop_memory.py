"""The peak memory of a compiled function that holds a whole training loop, at a million steps against ten."""

from __future__ import annotations

import argparse

import numpy as np

import lantern
from benchmarks.processes import in_new_process
from benchmarks.resident import peak_bytes, resident_bytes
from models.training import Network, new_network, predict

FEW_STEPS = 10


def loss(network: Network, x: np.ndarray) -> float:
    return np.mean((predict(network, x) - np.sin(x)) ** 2)


@lantern.diff
def train(network: Network, rng: np.random.Generator, steps: int) -> int:
    """The number of steps made."""
    for step in range(steps):
        value, gradients = lantern.value_and_grad(loss)(network, rng.uniform(-3.0, 3.0, 16))
        if value < 1e-12:
            return step
        for weight, gradient in zip(lantern.tree_leaves(network), lantern.tree_leaves(gradients), strict=True):
            weight -= 0.02 * gradient
    return steps


def summary(steps: int) -> str:
    rng = np.random.default_rng(0)
    network, made = new_network(rng, 1, 16, 1), []
    train(network, rng, 0)
    added = peak_bytes(lambda: made.append(train(network, rng, steps)))
    error = loss(network, np.linspace(-3.0, 3.0, 100))
    return f"{made[0]:>10,}{added / 1e3:20.0f}{resident_bytes() / 1e6:22.1f}{error:10.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training_loop_memory", description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="the long run's length (default: %(default)s)")
    most = parser.parse_args().steps
    print(f"{'steps':>10}{'peak added, kB':>20}{'process after, MB':>22}{'loss':>10}")
    for steps in FEW_STEPS, most:
        print(in_new_process(summary, steps), flush=True)


if __name__ == "__main__":
    main()
