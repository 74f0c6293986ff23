"""Score every design of a closed space on the same rows with the embedded model, and keep the outcomes as a table.

    python -m benchmarks.record DATA_FOLDER RUNS_FOLDER

It takes hours. Run it again to go on: RUNS_FOLDER keeps each finished episode. Only validation rows are used.
"""

import argparse
import csv
import sys
from itertools import product
from pathlib import Path

from metasearch.design import Design, knobs, set_knob
from metasearch.loop.observer import Observer
from metasearch.loop.records import new_run
from metasearch.loop.settings import Settings
from metasearch.loop.startup import open_session
from metasearch.models.embedded import SLOTS
from metasearch.models.options import ModelOptions
from metasearch.space import Space, load_space
from metasearch.tasks import TaskOptions, read_task, split

SPACE = Path(__file__).with_name("closed_space")
TABLE = Path(__file__).parents[1] / "archive" / "banking20_outcomes.csv"
ROWS = 120
REPLY_TOKENS = 16


def every_design(space: Space) -> list[Design]:
    designs: list[Design] = []
    for names in product(*space.modules.values()):
        sources = [space.compose(dict(zip(space.modules, names, strict=True))).source]
        for knob in knobs(sources[0]):
            sources = [set_knob(source, knob.name, value) for source in sources for value in knob.choices]
        designs += map(Design, sources)
    return designs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    options = parser.parse_args()
    data = TaskOptions(str(options.data / "banking77" / "banking20.csv"))
    settings = Settings(data, ModelOptions(reply_tokens=REPLY_TOKENS), space=str(SPACE))
    task = read_task(data)
    space = load_space(str(SPACE))
    splits = split(task)
    rows = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    named = []
    for design in every_design(space):
        factors = space.factors(design)
        memory = [value for key, value in factors.items() if key.startswith("memory")]
        named.append((memory, space.describe(factors), design))
    named.sort()  # designs with one memory run in turn on a row, so that the server reads their shared prompt once
    run = new_run("evaluate", settings, task, rows).sqlmodel_update({"id": "run-table"})
    with open_session(run, settings, task, rows, options.runs, Observer(), None) as session:
        for done in range(SLOTS, ROWS + 1, SLOTS):
            lines = [["design", "scores", "tokens"]]
            for _, name, design in named:
                episodes = session.validation.run_first_rows([design], done)
                if failed := [episode.error for episode in episodes if episode.failed]:
                    sys.exit(f"{name} failed: {failed[0]}")
                scores = " ".join(f"{episode.score:g}" for episode in episodes)
                tokens = " ".join(str(episode.tokens) for episode in episodes)
                lines.append([name, scores, tokens])
            with TABLE.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(lines)
            print(f"{len(named)} designs on {done} rows in {session.budget.spent.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
