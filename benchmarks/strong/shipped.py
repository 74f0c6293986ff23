"""What one run of a tool shipped."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Shipped:
    score: float  # true, in points
    cost: float  # true, in dollars for 1,000 inputs
    spent: float
    meta_spent: float  # the meta-model's part of that
    designs: int  # tried, with the user's own
    description: str
    winner_score: float  # true. The winner is not shipped if the test finds it worse.
    claims_gain: bool = False  # the test's verdict, if there is a test
    notes: dict[str, Any] = field(default_factory=dict)
