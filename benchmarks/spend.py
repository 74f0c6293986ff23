"""The test score that each strategy reaches for its tokens, on the simulator and on the recorded table.

    python -m benchmarks.spend [SEEDS]

Tokens are those of the search alone: the test would cost each strategy the same.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Memory, Parallel, delayed

from benchmarks import replay, rivals, worlds
from benchmarks.figures import interval, margin
from benchmarks.rivals import ABLATIONS, AGENTSWIFT, DEFAULT, RANDOM
from metasearch.design import Design
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits

SEEDS = 50
DESIGNS = 60
SHARES = (80, 20, 5)  # limits, as parts of what AgentSwift spends
ABLATED_SHARE = 20
WORLDS: dict[str, Callable[[int], worlds.World]] = {"Simulated": worlds.simulated, "Recorded": worlds.recorded}


class Runs(NamedTuple):
    """By seed."""

    scores: np.ndarray  # in points
    tokens: np.ndarray


Curves = dict[str, list[Runs]]


def search(world: str, rival: str, limits: Limits, seed: int) -> tuple[float, float]:
    made = WORLDS[world](seed)
    strategy, racing = rivals.RIVALS[rival]
    loop = replay.open_search(
        made, Settings(replay.OPTIONS, limits=limits, strategy=strategy, racing=racing, seed=seed)
    )
    loop.explore()
    return 100 * made.test[made.place(Design(loop.leader.source))], loop.session.budget.spent.tokens


def searches(world: str, rival: str, limits: Limits, seeds: int) -> Runs:
    return Runs(*np.array(Parallel(-1)(delayed(search)(world, rival, limits, seed) for seed in range(seeds))).T)


def compared(world: str, seeds: int, cache: Path | None) -> tuple[list[tuple[str, str]], Curves]:
    def run(rival: str, tokens: float | None = None, designs: int | None = None) -> Runs:
        limits = Limits(tokens=round(tokens) if tokens else None, designs=designs)
        return Runs(*Memory(cache, verbose=0).cache(searches)(world, rival, limits, seeds))

    full = {rival: run(rival, designs=DESIGNS) for rival in (AGENTSWIFT, RANDOM)}
    spent = full[AGENTSWIFT].tokens.mean()
    curves = {rival: [run(rival, spent / share) for share in SHARES] for rival in (DEFAULT, RANDOM)}
    curves[AGENTSWIFT] = [*(run(AGENTSWIFT, designs=designs) for designs in (6, 20)), full[AGENTSWIFT]]
    ours = dict(zip(SHARES, curves[DEFAULT], strict=True))

    def lines() -> Iterator[tuple[str, str]]:
        for rival, name, default in (
            (AGENTSWIFT, "a fifth", ours[5]),
            (RANDOM, "half", run(DEFAULT, full[RANDOM].tokens.mean() / 2)),
        ):
            yield f"{rival}, {DESIGNS} designs", _summary(full[rival])
            yield f"default, limited to {name} of that", _summary(default, full[rival])
        yield f"default, limited to 1/{ABLATED_SHARE} of AgentSwift's", _summary(ours[ABLATED_SHARE], full[AGENTSWIFT])
        for rival in ABLATIONS:
            yield f"the same {rival}", _summary(run(rival, spent / ABLATED_SHARE), ours[ABLATED_SHARE])

    return [(f"{world}: {name}", text) for name, text in lines()], curves


def _summary(runs: Runs, other: Runs | None = None) -> str:
    lead = f"; difference {interval(runs.scores - other.scores, '+.1f')}" if other else ""
    return f"{interval(runs.scores)} points for {runs.tokens.mean() / 1e6:.2f}M tokens{lead}"


def plot(curves: dict[str, Curves], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "spend", "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, panels = plt.subplots(1, len(curves), figsize=(9, 3.8), layout="constrained", squeeze=False)
    for panel, (world, lines) in zip(panels[0], curves.items(), strict=True):
        for (name, points), marker in zip(lines.items(), "os^", strict=True):
            tokens = [runs.tokens.mean() for runs in points]
            scores = [runs.scores.mean() for runs in points]
            panel.errorbar(tokens, scores, [margin(runs.scores) for runs in points], marker=marker, label=name)
        panel.set(title=world, xscale="log", xlabel="Tokens of search", ylabel="The winner's test score (%)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=SEEDS)
    for each in WORLDS:
        print(*map(": ".join, compared(each, parser.parse_args().seeds, None)[0]), sep="\n")
