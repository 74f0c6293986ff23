"""`compare`'s table for the strategies that a world can score, over many seeds.

    python -m benchmarks.leaderboard [SEEDS]

Neither world can score new code or a new prompt, which leaves the methods that choose among modules and knobs.
"""

import argparse
from pathlib import Path

from joblib import Memory, Parallel, delayed

from benchmarks import replay, rivals, worlds
from benchmarks.spend import WORLDS
from metasearch.design import Design
from metasearch.evaluation.leaderboard import SearchScores, leaderboard
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits
from metasearch.wording import leaderboard_table

SEEDS = 40
TOKENS = {"Simulated": 2_500_000, "Recorded": 150_000}
STRATEGIES = {
    "mcts, code operators": rivals.Default.__name__,
    "the same, with TPE as an operator": rivals.WithTpe.__name__,
    "random": "random",
    "tpe": "tpe",
    "agentswift, recombination only": rivals.Recombination.__name__,
}


def played(world: str, strategy: str, seed: int) -> SearchScores:
    """A world knows each design's true score, which stands for every test row."""
    made = WORLDS[world](seed)
    limits = Limits(tokens=TOKENS[world])
    loop = replay.open_search(made, Settings(replay.OPTIONS, limits=limits, strategy=strategy, seed=seed))
    loop.explore()
    winner = float(made.test[made.place(Design(loop.leader.source))])
    baseline = float(made.test[made.place(Design(loop.trials[0].source))])
    figures = {"designs": len(loop.history.scored), "tokens": loop.session.budget.spent.tokens}
    figures |= {"unusable": 0, "spent_usd": 0, "cost": loop.leader.cost}
    return SearchScores([winner] * worlds.TEST_ROWS, [baseline] * worlds.TEST_ROWS, figures)


def table(world: str, seeds: int, cache: Path | None) -> str:
    one = Memory(cache, verbose=0).cache(played)
    runs = {name: Parallel(-1)(delayed(one)(world, each, n) for n in range(seeds)) for name, each in STRATEGIES.items()}
    columns, lines = leaderboard_table({"priced": False, "strategies": leaderboard(runs)})
    shown = [place for place, name in enumerate(columns) if name not in ("rows", "unusable")]
    rows = [[world, *columns[1:]], ["---"] * len(columns), *lines]
    return "\n".join(f"| {' | '.join(row[place] for place in shown)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=SEEDS)
    parser.add_argument("--work", type=Path, help="a folder that keeps each finished search")
    options = parser.parse_args()
    for name in WORLDS:
        print(table(name, options.seeds, options.work), end="\n\n", flush=True)
