"""Have an outside model answer the briefs of a real search, starting from the code operators' winner.

    python benchmarks/outside.py TASK DATA_FOLDER OUTPUT_FOLDER

Each brief is written to OUTPUT_FOLDER/TASK/N.brief.md, and the script waits for N.reply.md beside it. A reply is
added as it is, and one that is refused is not repaired. Run it again to go on after an interruption.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from metasearch.tasks import TaskOptions, read_task, split

ARCHIVE = Path(__file__).parents[1] / "archive"
TASKS = {
    "banking20": ("banking77/banking20.csv", [], "retrieved.py"),
    "svamp": ("svamp/SVAMP.json", ["Body", "Question"], "retrieved_calculator.py"),
}
BRIEFS = 10
ROWS = {"train": None, "validation": 40, "test": 100}  # the first of each usual split


def step(result: Path, *arguments: object) -> dict[str, Any]:
    """A command's JSON, or its refusal. Commands of different tasks take turns at the CPU."""
    if not result.exists():
        command = [sys.executable, "-m", "metasearch", *map(str, arguments), "--json"]
        with FileLock(result.parents[1] / "turn.lock"):
            ended = subprocess.run(command, cwd=result.parent, capture_output=True, text=True)
        if not ended.stdout and ended.returncode != 2:  # a check that fails has a result too
            sys.exit(ended.stderr)
        result.write_text(ended.stdout or json.dumps({"refused": ended.stderr}))
    return dict(json.loads(result.read_text()))


def write_splits(task: str, data: Path, folder: Path) -> None:
    file, inputs, _ = TASKS[task]
    folder.mkdir(parents=True, exist_ok=True)
    splits = split(read_task(TaskOptions(str(data / file), inputs)))
    for name, most in ROWS.items():
        (folder / f"{name}.json").write_text(json.dumps([row._asdict() for row in getattr(splits, name)[:most]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    folder = options.output.absolute() / options.task
    start = TASKS[options.task][2]
    write_splits(options.task, options.data, folder)
    files = ["train.json", "--validation", "validation.json", "--test", "test.json"]
    step(folder / "search.json", "search", *files, "--start", ARCHIVE / start, "--max-designs", 2, "--hold")
    for number in range(1, BRIEFS + 1):
        brief = step(folder / f"{number}.brief.json", "brief")
        reply = folder / f"{number}.reply.md"
        if "refused" in brief:
            break
        (folder / f"{number}.brief.md").write_text(f"{brief['system']}\n\n{brief['brief']}\n")
        while not reply.exists():
            time.sleep(1)
        print(number, step(folder / f"{number}.added.json", "add", reply, "--parent", brief["parent"]))
    (folder / "no more briefs").touch()
    print(json.dumps(step(folder / "result.json", "finish"), indent=2))


if __name__ == "__main__":
    main()
