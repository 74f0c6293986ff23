"""How well the value model ranks prompts that it has no score for, on published scores of paraphrased prompts.

    python -m benchmarks.prompts DATA_FOLDER

Each prompt is the guidance of a design, and each task and model is a run. Only the prompts' text is read.
"""

import argparse
import csv
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import pstdev

from benchmarks.figures import interval
from metasearch.evaluation.statistics import rank_correlation
from metasearch.space import SLOTS, load_space
from metasearch.store import Trial
from metasearch.strategies.transfer import Earlier, Effects, priors
from metasearch.strategies.value_model import ValueModel

ROWS = 100  # about what each score rests on
LABELS = (30, 100)
REPEATS = 2
ARCHIVES = ("an empty archive", "other tasks' runs", "other models' runs on the task too")

Pair = tuple[str, str]  # task and model


def read(folder: Path) -> dict[Pair, list[Trial]]:
    with (folder / "prompts.csv").open(newline="", encoding="utf-8") as file:
        sources = {(row["task"], row["prompt_id"]): f"GUIDANCE = {row['prompt']!r}\n" for row in csv.DictReader(file)}
    runs = defaultdict(list)
    factors = dict.fromkeys(SLOTS, "none") | {"guidance": ""}
    with (folder / "scores.csv").open(newline="") as file:
        for step, row in enumerate(csv.DictReader(file)):
            source = sources[row["task"], row["prompt_id"]]
            score = float(row["score"])
            trial = Trial(run_id="", step=step, operator="", source=source, factors=factors, score=score, rows=ROWS)
            runs[row["task"], row["model"]].append(trial)
    return {pair: run for pair, run in runs.items() if len(run) >= 120 and pstdev(t.score or 0 for t in run) >= 0.03}


def correlations(runs: dict[Pair, list[Trial]], archive: str, repeats: int, seed: int = 0) -> dict[int, list[float]]:
    """By the number of labels: each pair's mean rank correlation on its other prompts."""
    space = load_space()
    found = defaultdict(list)

    @cache
    def effects(pair: Pair) -> Effects:
        return ValueModel(space, runs[pair]).effects()

    for pair, run in runs.items():
        rng = Random(f"{seed} {pair}")
        known = [other for other in runs if other != pair and _is_in_archive(archive, same_task=other[0] == pair[0])]
        rng.shuffle(known)
        taught = priors([Earlier(partial(effects, other), other[0] == pair[0], other[1] == pair[1]) for other in known])
        for labels in LABELS:
            total = 0.0
            for _ in range(repeats):
                drawn = rng.sample(run, len(run))
                rest = drawn[labels:]
                predicted = ValueModel(space, drawn[:labels], taught).predict([(t.factors, t.source) for t in rest])
                total += rank_correlation([each.score for each in predicted], [t.score or 0 for t in rest]) or 0
            found[labels].append(total / repeats)
    return found


def _is_in_archive(archive: str, same_task: bool) -> bool:
    """Whether this one of `ARCHIVES` holds another run. The first holds none, and only the last the task's own."""
    if same_task:
        return archive == ARCHIVES[-1]
    return archive != ARCHIVES[0]


def figures(data: Path) -> list[tuple[str, str]]:
    runs = read(data / "prompt_scores")
    lines = []
    for archive in ARCHIVES:
        found = correlations(runs, archive, REPEATS)
        by_labels = ", ".join(f"{interval(found[labels], '.3f')} with {labels} labels" for labels in LABELS)
        lines.append((f"Value model, with {archive}", f"Spearman {by_labels}"))
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print(*map(": ".join, figures(parser.parse_args().data)), sep="\n")
