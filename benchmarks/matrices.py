"""What racing loses and saves, on published outcomes of real systems.

    python -m benchmarks.matrices DATA_FOLDER [REPEATS]

Each repeat draws 60 systems in random order, splits the examples in half, and picks a winner from one half.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from benchmarks.figures import interval
from metasearch.evaluation.candidates import Batch, Candidate
from metasearch.evaluation.racing import Standings

MATRICES = ("swebench_verified", "humaneval_agents", "terminal_bench_2")
UNTUNED = "terminal_bench_2_pass_rate"
SYSTEMS = 60
REPEATS = 300


def read(path: Path) -> np.ndarray:
    with path.open(newline="") as file:
        return np.array([[float(cell or 0) for cell in row[1:]] for row in list(csv.reader(file))[1:]])


def race(table: np.ndarray) -> tuple[int, int]:
    """The winner among the table's rows, and the episodes that finding it took."""
    met: list[dict[int, float]] = []

    def standings() -> Standings:
        return Standings(list(map(Candidate, met)), table.shape[1])

    def run(batch: Batch) -> None:
        met[batch.candidate] |= {row: table[batch.candidate, row] for row in batch.rows}

    for challenger in range(len(table)):
        met.append({})
        while batch := standings().race_batch(challenger):
            run(batch)
    while batches := standings().finals_batches():
        run(batches[0])
    return standings().leader() or 0, sum(map(len, met))


def trials(matrix: np.ndarray, repeats: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """For each repeat: the test points lost against scoring everything, and the share of its episodes."""
    losses = []
    shares = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        drawn = matrix[rng.permutation(len(matrix))[:SYSTEMS]][:, rng.permutation(matrix.shape[1])]
        validation, test = np.array_split(drawn, 2, axis=1)
        winner, episodes = race(validation)
        tied = np.isclose(validation.mean(axis=1), validation.mean(axis=1).max())
        losses.append(100 * (test[tied].mean() - test[winner].mean()))
        shares.append(100 * episodes / validation.size)
    return np.array(losses), np.array(shares)


def figures(data: Path, repeats: int = REPEATS) -> list[tuple[str, str]]:
    found = {name: trials(read(data / "matrices" / f"{name}.csv"), repeats) for name in (*MATRICES, UNTUNED)}
    losses, shares = np.mean([found[name] for name in MATRICES], axis=0)
    found = {"mean of the next three": (losses, shares)} | found
    return [
        (f"Racing, {name}", f"loses {interval(lost, '.2f')} points with {share.mean():.1f}% of the episodes")
        for name, (lost, share) in found.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("repeats", type=int, nargs="?", default=REPEATS)
    print(*map(": ".join, figures(**vars(parser.parse_args()))), sep="\n")
