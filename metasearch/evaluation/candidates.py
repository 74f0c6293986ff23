"""What racing knows of a design, and what it asks the loop to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from metasearch.evaluation.difficulty import Forecast, RowScores


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design that answers more rows becomes a new candidate, so what is worked out from one can be cached."""

    scores: RowScores  # on validation rows
    cost: float = 1
    forecast: Forecast | None = None
    # Only paired races read the rest.
    base: int | None = None  # the candidate that it is paired with
    expected_gain: float = 0  # over that one, before any row
    training: Mapping[int, float] = field(default_factory=dict)  # its scores on training rows
    aimed_at: frozenset[int] = frozenset()  # the training rows that the authors of its changes were shown
    racing: bool = False


class Batch(NamedTuple):
    candidate: int
    rows: list[int]
    training: bool = False  # whether these are training rows
