"""Self-consistency at the winner's cost: the plain way to spend that much, which searched designs often lose to."""

import contextlib
from typing import NamedTuple

from metasearch.design import Design, set_knob
from metasearch.errors import LimitReached
from metasearch.evaluation.evaluator import Evaluator
from metasearch.space import load_space
from metasearch.store import Trial

PROBE_ROWS = 4
VOTES = (2, 64)


class Vote(NamedTuple):
    design: Design
    samples: int


def is_worth_trying(winner: Trial, baseline: Trial) -> bool:
    """A sample costs no less than the direct prompt does."""
    return round(winner.cost / (baseline.cost or 1)) >= VOTES[0]


def at_cost(evaluator: Evaluator, cost: float) -> Vote | None:
    """As many samples as `cost` buys, going by one on a few training rows. None if that is too few for a vote."""
    source = load_space().compose({"workflow": "self_consistency"}).source  # the shipped one, whatever --space has
    with contextlib.suppress(LimitReached):
        each = evaluator.cost(evaluator.episodes(Design(set_knob(source, "workflow.votes", 1)), "train", PROBE_ROWS))
        if each and (samples := min(round(cost / each), VOTES[1])) >= VOTES[0]:
            return Vote(Design(set_knob(source, "workflow.votes", samples)), samples)
    return None
