"""Score against cost: the designs worth considering, the ceilings on a winner, and when a search has paid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from metasearch.errors import InputError
from metasearch.store import Trial, leader

SAME_LATENCY = 1.2  # a smaller ratio may be the noise of the clock


@dataclass(frozen=True)
class Ceilings:
    """What the winner may take in use, on average."""

    usd: float | None = None  # per 1,000 inputs
    seconds: float | None = None  # per input

    def __post_init__(self) -> None:
        for flag, value in (("--max-cost", self.usd), ("--max-latency", self.seconds)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{flag} must be a number above zero, not {value}.")

    def in_words(self) -> str:
        given = []
        if self.usd:
            given.append(f"${self.usd:g} per 1,000 inputs")
        if self.seconds:
            given.append(f"{self.seconds:g} s an input")
        return f"at most {' and '.join(given)}" if given else ""

    def excess(self, usd: float, seconds: float) -> float:
        """An episode as a multiple of the ceiling that it comes closest to, or passes by most."""
        return max(1000 * usd / (self.usd or math.inf), seconds / (self.seconds or math.inf))


def front(trials: Sequence[Trial]) -> list[Trial]:
    """The Pareto front, cheapest first. It goes by score minus one standard error, and always holds the leader."""
    scored = [trial for trial in trials if trial.score is not None and trial.status != "failed"]
    best = leader(trials)
    found: list[Trial] = []
    for trial in sorted(scored, key=lambda trial: (trial.cost, trial is not best, -_lower_bound(trial))):
        beats_cheaper = all(_lower_bound(trial) > _lower_bound(cheaper) for cheaper in found)
        if trial is best or beats_cheaper:
            found.append(trial)
    return found


def undominated(trials: Sequence[Trial], ceilings: Ceilings, recommended: str | None = None) -> list[Trial]:
    """The designs within `ceilings` that no other beats in score, cost and latency at once. The best is first.

    `recommended` is the design that the test advises, whatever its score on validation.
    """
    best = leader(trials)
    found: list[Trial] = []
    scored = [trial for trial in trials if trial.rows and trial.status != "failed"]
    affordable = [trial for trial in scored if ceilings.excess(trial.cost, trial.latency) <= 1]
    if ceilings == Ceilings():  # a design that met only the test rows has no cost here to hold to a ceiling
        affordable += [trial for trial in trials if recommended and trial.design_id == recommended and not trial.rows]

    def rank(trial: Trial) -> tuple[bool, bool, bool, float, float]:
        """The advised design and the leader are first, unless only the run's ceilings kept out a better one."""
        deserves_lead = trial.status == "over" and _lower_bound(trial) > _lower_bound(best)
        return not deserves_lead, trial.design_id != recommended, trial is not best, -_lower_bound(trial), trial.cost

    for trial in sorted(affordable, key=rank):
        if not any(other.cost <= trial.cost and other.latency <= trial.latency * SAME_LATENCY for other in found):
            found.append(trial)
    return found


def _lower_bound(trial: Trial) -> float:
    """Its score, less one standard error."""
    score = trial.score or 0
    rows = max(trial.rows, 1)
    smoothed = (score * rows + 1) / (rows + 2)
    return score - math.sqrt(smoothed * (1 - smoothed) / rows)


def break_even(spent: float, winner: tuple[float, float], other: tuple[float, float]) -> int | None:
    """The uses after which the winner's right answers have cost less each than the other's, the search included.

    Each design is its score and its cost per input. None if that never happens.
    """
    score, cost = winner
    other_score, other_cost = other
    if not other_score:
        return 1 if score else None
    saved = other_cost * score / other_score - cost
    return max(1, math.ceil(spent / saved)) if saved > 1e-9 * cost else None
