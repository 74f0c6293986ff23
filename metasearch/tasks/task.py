"""The task as the rest of the engine sees it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.recall import Example
from metasearch.runtime.tools import Toolbox
from metasearch.tasks.scorers import SCORERS

Row = Example


def fingerprint(rows: Iterable[Sequence[str]]) -> str:
    return hashlib.sha256(json.dumps(list(rows)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Task:
    name: str
    rows: list[Row]  # the data file's, in its order
    inputs: tuple[str, ...]
    target: str
    solution: str | None
    metric: str
    description: str
    labels: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    given: dict[str, list[Row]] = field(default_factory=dict)  # splits from the user's own files
    accepted: dict[str, list[str]] = field(default_factory=dict)  # by input: right answers beside the target
    tools: Toolbox = field(default_factory=Toolbox)

    @cached_property
    def answers(self) -> AnswerFormat:
        return AnswerFormat(self.metric if self.metric in ("number", "label") else "text", self.labels)

    @cached_property
    def instructions(self) -> str:
        """The same for every design, the baseline included."""
        kind = {
            "number": "The answer is a number.",
            "label": f"The answer is one of: {'; '.join(self.labels)}.",
            "exact": "The answer must be exact, with no added words.",
            "f1": "Keep the answer to what was asked.",
        }[self.metric]
        return f'{self.description}\n{kind} End your reply with a line that starts with "Answer:".'

    def score(self, reply: str, row: Row) -> float:
        """From 0 to 1."""
        answer, others = self.answers.extract(reply), map(self.answers.extract, self.accepted.get(row.input, ()))
        return max(SCORERS[self.metric](answer, target) for target in (row.target, *filter(None, others)))
