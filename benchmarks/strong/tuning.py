"""Choose gepa's settings on spare seeds, so that it is compared at its best.

python -m benchmarks.strong.tuning
"""

import argparse
from itertools import product
from statistics import fmean

from benchmarks.strong import harness
from benchmarks.strong.peer import Gepa

SPARE_SEEDS_FROM = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", default=["rules", "together", "trap"])
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.25, 0.5, 1.0, 2.0])
    parser.add_argument("--validation", nargs="+", type=int, default=[75, 150, 300])
    parser.add_argument("--minibatch", nargs="+", type=int, default=[15, 40, 100, 200])
    parser.add_argument("--selection", nargs="+", default=["pareto", "current_best"])
    harness.add_arguments(parser, seeds=4)
    parser.set_defaults(first_seed=SPARE_SEEDS_FROM)
    options = parser.parse_args()
    settings = [Gepa(*each) for each in product(options.validation, options.minibatch, options.selection)]
    results = harness.run_as_asked(options, {repr(each): each for each in settings})
    print("Simulated true scores: the mean, and then each budget's.")
    for name in map(repr, settings):
        means = [
            fmean(run.score for case, run in results.items() if (case.tool, case.budget) == (name, budget))
            for budget in options.budgets
        ]
        print(f"{fmean(means):.2f}", *(f"{mean:.1f}" for mean in means), name, sep="  ")


if __name__ == "__main__":
    main()
