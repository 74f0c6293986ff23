"""Short Python problems, scored by their tests: the sanitized set.

A design sees the first test, which names the function. The others stay hidden, though the paper shows all three. The
splits are the publisher's. Austin et al. 2021.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Published, found_in, from_github, objects

_FILE = from_github(
    "google-research/google-research",
    "f46ca8374b4cddef97ca4208ad986049d74d296a",
    "mbpp/sanitized-mbpp.json",
    "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9",
)
PUBLISHED = Published("github.com/google-research/google-research", "CC BY 4.0", "mbpp", [_FILE])
INSTRUCTIONS = "Write the function that is described."
METRIC = "tests"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for row in objects(found_in(folder, "sanitized-mbpp.json")[0]):
        tests = row["test_list"]
        defined = re.findall(r"^def (\w+)", row["code"], re.M)
        imports = [f"from answer import {name}" for name in defined if f" {name}(" in tests[0]]  # one is named sum
        yield {
            "input": f"{row['prompt']}\nFor example: {tests[0]}",
            "target": "\n".join([*row["test_imports"], *imports, *tests]),
            "solution": f"```python\n{row['code'].strip()}\n```",
            "split": _split(row["task_id"]),
        }


def _split(task_id: int) -> str:
    if 11 <= task_id <= 510:
        return "test"
    return "validation" if 511 <= task_id <= 600 else "train"
