"""How often a search reports a gain when every design is equally good. The episodes are simulated.

    python -m benchmarks.luck [SEARCHES]

The strategy, the races, the sample sizes and the verdict are the product's own. Each design is right on each row
with probability one half, independently, which gives luck the most room.
"""

import argparse
from random import Random
from statistics import fmean

from benchmarks import replay, rivals, worlds
from metasearch.design import Design
from metasearch.loop import verdict
from metasearch.loop.result import search_result
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits

DESIGNS = 30
TEST_ROWS = 100


class Coins(replay.Replayed):
    def outcome(self, design: Design, split: str, position: int) -> tuple[float, float]:
        return Random(f"{self.seed} {design.id} {split} {position}").randrange(2), 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", type=int, nargs="?", default=200)
    world = worlds.simulated(0)
    strategy = rivals.RIVALS[rivals.DEFAULT].strategy
    results = []
    for seed in range(parser.parse_args().searches):
        settings = Settings(replay.OPTIONS, limits=Limits(designs=DESIGNS), strategy=strategy, seed=seed)
        loop = replay.open_search(world, settings, Coins, TEST_ROWS)
        loop.explore()
        tested = verdict.run_test(loop.session, loop.trials, loop.reserves)
        results.append(search_result(loop.session, loop.trials, tested))
    gains = sum(result["verdict"] == "gain" for result in results)
    print(f"{gains} of {len(results)} simulated searches of {DESIGNS} designs reported a gain.")
    print(f"{sum(r['winner']['id'] != r['baseline']['id'] for r in results)} had a winner other than the baseline.")
    for name in ("validation_score", "test_score"):
        print(f"The winners' mean {name}: {fmean(result['winner'][name] for result in results):.3f}")


if __name__ == "__main__":
    main()
