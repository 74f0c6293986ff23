"""One- and two-step arithmetic problems, varied to defeat shallow cues.

Patel et al. 2021.
"""

from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Published, found_in, from_github, objects

_FILE = from_github(
    "arkilpatel/SVAMP",
    "689d7ccac74b9983a2ac7cc3b264f441b99e7c53",
    "SVAMP.json",
    "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
)
PUBLISHED = Published("github.com/arkilpatel/SVAMP", "MIT", "svamp", [_FILE])
INSTRUCTIONS = "Solve the word problem."
METRIC = "number"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for row in objects(found_in(folder, "SVAMP.json")[0]):
        question = f"{row['Body'].removesuffix('.')}. {row['Question']}"
        answer = str(row["Answer"])
        yield {"input": question, "target": answer.removesuffix(".0"), "solution": row["Equation"]}
