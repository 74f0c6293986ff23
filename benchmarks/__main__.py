"""Measure racing, the value model, whole searches and the overhead, and write the table and plot of docs/results.md.

    python -m benchmarks DATA_FOLDER WORK_FOLDER

It takes up to an hour on two cores. WORK_FOLDER keeps each finished part: empty it after changing the code.
"""

import argparse
import re
import sys
from pathlib import Path

from joblib import Memory

from benchmarks import matrices, overhead, prompts, spend

DOCS = Path(__file__).parents[1] / "docs"
HEAD = "| Benchmark | Figure |\n|---|---|\n"  # no other table of the page starts so


def with_table(page: str, rows: str) -> str:
    return re.sub(rf"{re.escape(HEAD)}(\|.*\n)*", lambda _: HEAD + rows, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    if missing := [name for name in ("matrices", "prompt_scores") if not (options.data / name).is_dir()]:
        sys.exit(f"{options.data} has no {' or '.join(missing)} folder. docs/results.md says where the data is from.")
    cached = Memory(options.work, verbose=0).cache
    data = options.data.resolve()
    curves = {}
    figures = [*cached(matrices.figures)(data), *cached(prompts.figures)(data)]
    for world in spend.WORLDS:
        lines, curves[world] = spend.compared(world, spend.SEEDS, options.work)
        figures += lines
    figures += map(cached(overhead.figure), overhead.MEASURES)
    table = "".join(f"| {name} | {text} |\n" for name, text in figures)
    page = DOCS / "results.md"
    page.write_text(with_table(page.read_text("utf-8"), table), "utf-8")
    spend.plot(curves, DOCS / "spend.svg")
    print(HEAD + table)


if __name__ == "__main__":
    main()
