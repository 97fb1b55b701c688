"""Usage: python -m benchmarks.algorithms [WORD ...], for the races whose function has one of the words in its name."""

from __future__ import annotations

import statistics
import sys

from benchmarks.algorithms import linear, unsupervised


def main(words: list[str]) -> None:
    races = [*linear.RACES, *unsupervised.RACES]
    chosen = [race for race in races if not words or any(word in race.__name__ for word in words)]
    if not chosen:
        sys.exit(f"no such race: choose among {', '.join(race.__name__ for race in races)}")
    print("| Race | Lantern | scikit-learn | Speed-up | Lantern's objective | scikit-learn's |")
    print("| --- | --- | --- | --- | --- | --- |")
    ratios = []
    for race in chosen:
        name, ours, theirs, our_objective, their_objective = race()
        ratios.append(theirs / ours)
        times = f"{ours:.3f} s | {theirs:.3f} s | {ratios[-1]:.2f}x"
        print(f"| {name} | {times} | {our_objective:.9g} | {their_objective:.9g} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
