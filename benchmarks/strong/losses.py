"""How often a search advises a loss, or reports a gain, in simulated worlds where nothing beats the user's prompt.

python -m benchmarks.strong.losses [--seeds 200] [--budgets 0.5]
"""

import argparse
from collections import defaultdict
from statistics import fmean

from benchmarks.strong import harness, truth
from benchmarks.strong.tools import chosen_tools
from benchmarks.strong.worlds import NULL_WORLDS, WORLDS

WORSE_BY = 0.5  # points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=NULL_WORLDS, default=NULL_WORLDS)
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.5])
    parser.add_argument("--tools", nargs="+", default=["metasearch"])
    parser.add_argument("--space")
    harness.add_arguments(parser, seeds=200)
    options = parser.parse_args()
    groups = defaultdict(list)
    for case, shipped in harness.run_as_asked(options, chosen_tools(options.tools, options.space)).items():
        groups[case.world, case.tool, case.budget].append(shipped)
    print("| Simulated world | Tool | Budget | Searches | Advises a loss | Worse winner | False gain | Change |")
    print("|---" * 8 + "|")
    for (name, tool, budget), runs in groups.items():
        world = WORLDS[name](0)
        start = truth.of_prompt(world, world.prompt).score
        shares = (
            fmean(run.score < start - WORSE_BY for run in runs),
            fmean(run.winner_score < start - WORSE_BY for run in runs),
            fmean(run.claims_gain for run in runs),
        )
        change = fmean(run.score for run in runs) - start
        cells = [name, tool, f"${budget:g}", str(len(runs)), *(f"{share:.1%}" for share in shares), f"{change:+.2f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
