"""The first designs: a greedy pairwise covering array over the slots, cheapest rows first."""

from collections.abc import Mapping
from itertools import combinations, product
from random import Random

from metasearch.space import SLOTS, Space
from metasearch.strategies.history import History, Proposal

MOST_DESIGNS = 6
MOST_OF_A_LIMIT = 1 / 3


def warm_up(space: Space, history: History, rng: Random) -> Proposal | None:
    """The design that covers the most untried pairs of modules for its cost; None once warm-up is over.

    Pairs matter because some modules help only together.
    """
    later = history.trials[1:]
    if history.used > MOST_OF_A_LIMIT or len(later) >= MOST_DESIGNS or any(t.operator != "warmup" for t in later):
        return None
    covered = {pair for trial in history.trials for pair in _pairs(trial.factors)}
    choices = [dict(zip(SLOTS, names, strict=True)) for names in product(*(space.modules[slot] for slot in SLOTS))]
    rng.shuffle(choices)
    best = max(choices, key=lambda choice: len(_pairs(choice) - covered) / space.cost_guess(choice))
    if _pairs(best) <= covered:
        return None
    return Proposal(space.compose(best), "warmup", (str(history.trials[0].design_id),), "covers untried module pairs")


def _pairs(factors: Mapping[str, str]) -> set[tuple[tuple[str, str], ...]]:
    return set(combinations(((slot, factors[slot]) for slot in SLOTS), 2))
