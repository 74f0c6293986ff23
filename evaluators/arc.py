"""ARC-AGI-1: infer a rule from a few pairs of grids, and apply it.

A puzzle counts if every test grid is exact at the first attempt; the prize allows two. The publisher's evaluation
folder is the test split. Chollet 2019.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Checkout, Published, found_in, objects

_FILES = Checkout("https://github.com/fchollet/ARC-AGI", "399030444e0ab0cc8b4e199870fb20b863846f34", "data")
PUBLISHED = Published("github.com/fchollet/ARC-AGI", "Apache-2.0", "arc_agi", [_FILES])
INSTRUCTIONS = (
    "Each number is a colour. Find the rule that turns each input grid into its output. Apply it to the test input. "
    "Give the grid as a list of rows, or a list of grids if there are several test inputs."
)
METRIC = "json"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for path in found_in(folder, "*.json"):
        puzzle = objects(path)[0]
        pairs = [f"Input: {_grid(pair['input'])}\nOutput: {_grid(pair['output'])}" for pair in puzzle["train"]]
        asked = [f"Test input: {_grid(pair['input'])}" for pair in puzzle["test"]]
        outputs = [pair["output"] for pair in puzzle["test"]]
        yield {
            "input": "\n\n".join([*pairs, *asked]),
            "target": _grid(outputs if len(outputs) > 1 else outputs[0]),
            "split": "test" if path.parent.name == "evaluation" else "train",
        }


def score(answer: str, target: str) -> tuple[float, str]:
    given = json.loads(answer or "null")
    wanted = json.loads(target)
    if given in (wanted, [wanted]):
        return 1, ""
    return 0, "Some cells are wrong." if _shape(given) == _shape(wanted) else "It is not a grid of the right size."


def _shape(value: object) -> list[int]:
    return [len(value), *_shape(value[0])] if isinstance(value, list) and value else []


def _grid(rows: object) -> str:
    return json.dumps(rows, separators=(",", ":"))
