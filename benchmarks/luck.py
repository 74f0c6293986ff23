"""How often a search reports a gain when every design is equally good. The episodes are simulated.

    python -m benchmarks.luck [SEARCHES]

The strategy, the races, the sample sizes and the verdict are the product's own. Each design is right on each row
with probability one half, independently, which gives luck the most room.
"""

import argparse
import time
from random import Random
from statistics import fmean
from typing import Any
from unittest.mock import Mock

from metasearch.design import Design
from metasearch.evaluation.evaluator import Evaluator
from metasearch.loop import verdict
from metasearch.loop.observer import Observer
from metasearch.loop.search import Search
from metasearch.loop.session import Session, new_run
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Limits
from metasearch.models.embedded import unstarted_endpoint
from metasearch.models.endpoint import ModelOptions
from metasearch.space import load_space
from metasearch.store import Episode
from metasearch.tasks import TaskOptions, read_task, split

DESIGNS = 30


class Coins(Evaluator):
    def complete(self, designs: Any, split: str, rows: int) -> None:
        for design in designs:
            for position in range(len(self.finished(design, split)), min(rows, len(self.rows[split]))):
                self._keep(self._toss(design, split, position))

    def _toss(self, design: Design, split: str, position: int) -> Episode:
        score = Random(f"{self.run.settings['seed']} {design.id} {split} {position}").randrange(2)
        fields: dict[str, Any] = {"answer": "1", "status": "ok", "usd": 0, "tokens": 100, "seconds": 0}
        return Episode(design_id=design.id, split=split, position=position, score=score, **fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", type=int, nargs="?", default=200)
    task, space = read_task(TaskOptions("orders")), load_space(metric="number")
    rows = {name: getattr(split(task), name) for name in ("train", "validation", "test")}
    nothing, endpoint, results = Mock(), unstarted_endpoint(ModelOptions()), []
    for seed in range(parser.parse_args().searches):
        archive = Mock(
            **{f"{name}.return_value": [] for name in ("snapshot", "episodes", "trials", "charges", "searches")}
        )
        settings = Settings(TaskOptions("orders"), limits=Limits(designs=DESIGNS), seed=seed)
        run, budget = new_run("search", settings, task, rows), Budget(settings.limits, time.monotonic())
        gateway = Mock(**{"complete.return_value": Mock(text=f"Check each step, {seed} times.", truncated=False)})
        evaluator = Coins(task, rows, run, archive, nothing, gateway, endpoint, None, budget, 4, nothing)
        loop = Search(Session(evaluator, endpoint), space, settings, Observer())
        loop.explore()
        loop.test()
        run.status = "finished"
        results.append(verdict.result(evaluator, loop.trials, None))
    gains = sum(result["verdict"] == "gain" for result in results)
    print(f"{gains} of {len(results)} simulated searches of {DESIGNS} designs reported a gain.")
    print(f"{sum(r['winner']['id'] != r['baseline']['id'] for r in results)} had a winner other than the baseline.")
    for name in ("validation_score", "test_score"):
        print(f"The winners' mean {name}: {fmean(result['winner'][name] for result in results):.3f}")


if __name__ == "__main__":
    main()
