"""The value model's first labels: a greedy pairwise covering array, then balanced Bayesian sampling."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from random import Random

from metasearch.design import Design, set_knob
from metasearch.runtime.messages import EXECUTOR
from metasearch.space import SLOTS, Factors, Space
from metasearch.store import Trial
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.value_model import ValueModel

MOST_OF_A_LIMIT = 1 / 3
BATCH = 4  # half of its picks seek good designs, and half bad ones
KAPPA = 2.0
CANDIDATES = 300
BALANCED = ("may score high", "may score low")


def warm_up(space: Space, history: History, rng: Random, designs: int) -> Proposal | None:
    """The next of up to `designs` labels; None once warm-up is over."""
    later = [trial for trial in history.trials[1:] if trial.operator not in ("start", "archive")]
    if history.used > MOST_OF_A_LIMIT or len(later) >= designs or any(t.operator != "warmup" for t in later):
        return None
    tier = space.modules["workflow"].get("tier")
    for model, role in (("dearest", history.roles[-1]), ("cheapest", history.roles[0])):
        if tier and "roles" in tier.helps and role != EXECUTOR:  # what a cascade must beat; the baseline is one such
            alone = Design(set_knob(space.compose({"workflow": "tier"}).source, "workflow.model", model))
            if alone.id not in history.seen:
                return Proposal(alone, "warmup", (str(history.trials[0].design_id),), f"the {model} model alone")
    tried = {tuple(trial.factors[slot] for slot in SLOTS) for trial in history.trials}
    rows = list(product(*(space.modules[slot] for slot in SLOTS)))
    rng.shuffle(rows)
    choices = [dict(zip(SLOTS, names, strict=True)) for names in rows if names not in tried]
    if not choices:
        return None
    choice, why = _covering(space, history.trials, choices) or _balanced(space, history, choices[:CANDIDATES])
    return Proposal(space.compose(choice), "warmup", (str(history.trials[0].design_id),), why)


def _covering(space: Space, trials: Sequence[Trial], choices: list[Factors]) -> tuple[Factors, str] | None:
    """The design that covers the most untried pairs for its cost. Some modules help only together."""
    covered = {pair for trial in trials for pair in pairs(trial.factors)}
    callers = {name for name, module in space.modules["tools"].items() if module.helps == ("tools",)}
    if not any(trial.factors["tools"] in callers for trial in trials):  # a user's tools were given to be used
        choices = [choice for choice in choices if choice["tools"] in callers] or choices
    best = max(choices, key=lambda choice: len(pairs(choice) - covered) / space.cost_guess(choice))
    return None if pairs(best) <= covered else (best, "covers untried module pairs")


def _balanced(space: Space, history: History, choices: list[Factors]) -> tuple[Factors, str]:
    """By upper and lower confidence bounds in turn. The model is refitted between batches, not within one."""
    place = sum(trial.rationale in BALANCED for trial in history.trials) % BATCH
    model = ValueModel(space, History(history.trials[: len(history.trials) - place]).scored)
    sign = -1 if place % 2 else 1
    bounds = [sign * each.score + KAPPA * each.uncertainty for each in model.predict([(c, "") for c in choices])]
    return choices[bounds.index(max(bounds))], BALANCED[place % 2]


def pairs(factors: Mapping[str, str]) -> set[tuple[tuple[str, str], ...]]:
    return set(combinations(((slot, factors[slot]) for slot in SLOTS), 2))
