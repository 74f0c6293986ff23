"""Run the searches of docs/results.md with the embedded model, one at a time, and print that page's table.

    python benchmarks/searches.py DATA_FOLDER OUTPUT_FOLDER

A search that has a result in OUTPUT_FOLDER is not run again. Keep the machine idle: the limits are of time.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

SEARCHES = {
    "orders": "orders --time 5m",
    "banking20": "banking77/banking20.csv --time 15m",
    "svamp": "svamp/SVAMP.json --input Body --input Question --target Answer --time 15m",
}
COLUMNS = ("Task", "Baseline", "Winner", "No model", "Gain (95% interval)", "Verdict", "Test rows", "Designs", "Time")


def measure(name: str, data: Path, output: Path) -> dict[str, Any]:
    path = output / f"{name}.json"
    if not path.exists():
        runs = output / f"{name}-{time.time():.0f}"  # a new archive, so that no call is cached
        command = [sys.executable, "-m", "metasearch", "search", *shlex.split(SEARCHES[name]), "--json"]
        started = time.monotonic()
        printed = subprocess.check_output([*command, "--runs-dir", str(runs.absolute())], cwd=data)
        path.write_text(json.dumps(json.loads(printed) | {"wall_seconds": time.monotonic() - started}, indent=2))
    return dict(json.loads(path.read_text()))


def row(name: str, result: dict[str, Any]) -> list[str]:
    scores = [
        f"{result[role]['test_score']:.0%}" if result[role] else "" for role in ("baseline", "winner", "no_model")
    ]
    mean, low, high = (f"{100 * result['gain'][key]:+.0f}" for key in ("mean", "low", "high"))
    minutes, seconds = divmod(round(result["wall_seconds"]), 60)
    counts = [str(result["test_rows"]), str(result["designs"])]
    return [name, *scores, f"{mean} ({low} to {high})", f"`{result['verdict']}`", *counts, f"{minutes}m {seconds:02d}s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    rows = [row(name, measure(name, options.data, options.output)) for name in SEARCHES]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
