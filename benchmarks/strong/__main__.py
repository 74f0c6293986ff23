"""metasearch against the gepa package, in simulated worlds with a strong executor, at equal dollars.

    python -m benchmarks.strong [--worlds rules trap] [--budgets 0.5 1] [--seeds 10] [--tools metasearch gepa]

Scores and costs are the true ones of what each tool ships. metasearch pays for its test from its budget.
"""

import argparse

from benchmarks.strong import harness, report
from benchmarks.strong.tools import DEFAULT_TOOLS, TOOLS, chosen_tools
from benchmarks.strong.worlds import NULL_WORLDS, WORLDS

BUDGETS = (0.25, 0.5, 1.0, 2.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    with_gains = [name for name in WORLDS if name not in NULL_WORLDS]
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=with_gains)
    parser.add_argument("--budgets", nargs="+", type=float, default=BUDGETS)
    parser.add_argument("--tools", nargs="+", default=DEFAULT_TOOLS, help=f"{', '.join(TOOLS)}, or any strategy.")
    parser.add_argument("--space")
    parser.add_argument("--slow", action="store_true", help="Use litellm, a server, the sandbox and an archive.")
    harness.add_arguments(parser, seeds=40)
    options = parser.parse_args()
    results = harness.run_as_asked(options, chosen_tools(options.tools, options.space, options.slow))
    print(*report.tables(results), sep="\n")


if __name__ == "__main__":
    main()
