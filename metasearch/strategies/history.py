"""What a strategy is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Protocol

from metasearch.design import Design
from metasearch.store import Trial
from metasearch.strategies.value_model import Lesson


@dataclass(frozen=True)
class Proposal:
    design: Design | None  # None records an attempt that came to nothing, with the reason as its rationale
    operator: str
    parents: tuple[str, ...] = ()
    rationale: str = ""
    predicted: float | None = None
    doubt: float | None = None  # the prediction's standard deviation. With one, the race starts from the prediction


@dataclass(frozen=True)
class History:
    """A run so far, as the archive holds it. The first trial is the baseline."""

    trials: list[Trial]
    used: float = 0  # the share of the tightest limit that will be gone after one more design
    lessons: Sequence[Lesson] = ()  # from earlier runs, for the value model

    @cached_property
    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.score is not None]

    @cached_property
    def seen(self) -> set[str]:
        return {trial.design_id for trial in self.trials if trial.design_id}

    @cached_property
    def made_of(self) -> set[frozenset[tuple[str, str]]]:
        return {frozenset(trial.factors.items()) for trial in self.trials}

    def children(self, parent: Trial) -> list[Trial]:
        return [trial for trial in self.trials if trial.parents[:1] == [parent.design_id]]


class Strategy(Protocol):
    def ask(self, history: History, rng: Random) -> Proposal | None:
        """The next design to score, or None if there is none. Keep no state: a resumed run has only `history`."""
