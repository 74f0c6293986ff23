"""164 Python functions to complete, scored by hidden tests.

The score is pass@1. Chen et al. 2021.
"""

from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Published, found_in, from_github, objects

_FILE = from_github(
    "openai/human-eval",
    "6d43fb980f9fee3c892a914eda09951f772ad10d",
    "data/HumanEval.jsonl.gz",
    "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef",
)
PUBLISHED = Published("github.com/openai/human-eval", "MIT", "humaneval", [_FILE])
INSTRUCTIONS = "Complete the last function."
METRIC = "tests"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for row in objects(found_in(folder, "HumanEval.jsonl*")[0]):
        prompt = row["prompt"]
        name = row["entry_point"]
        # Some tests call the prompt's helpers. They get their own, which the answer cannot replace.
        tests = f"{prompt}\nfrom answer import {name}\n{row['test']}\ncheck({name})"
        solution = f"```python\n{(prompt + row['canonical_solution']).strip()}\n```"
        yield {"input": prompt, "target": tests, "solution": solution}
