"""The value model's first labels: a greedy pairwise covering array, then balanced Bayesian sampling."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from random import Random

from metasearch.design import Design, knobs, set_knob
from metasearch.runtime.messages import EXECUTOR
from metasearch.space import RETRIEVAL, SLOTS, Factors, Space
from metasearch.store import Trial
from metasearch.strategies.history import SURVEY, History, Proposal
from metasearch.strategies.value_model import ValueModel

MAX_WARMUP_SHARE = 1 / 3
MAX_RETRIEVAL_SHARE = 2 / 3  # no other module can make up for a passage that is missed
BATCH = 4  # half of its picks seek good designs, and half bad ones
KAPPA = 2.0  # standard deviations in a confidence bound
CANDIDATES = 300
BALANCED = ("may score high", "may score low")


def warm_up(space: Space, history: History, rng: Random, designs: int) -> Proposal | None:
    """The next of up to `designs` warm-up designs, or None once warm-up is over."""
    proposed = [trial for trial in history.trials[1:] if trial.operator not in ("start", "archive", "models")]
    search_has_begun = any(trial.operator != "warmup" for trial in proposed)
    if history.used > MAX_RETRIEVAL_SHARE or len(proposed) >= designs or search_has_begun:
        return None
    base = history.base(space)
    parents = (str(base.design_id),)
    has_room = history.used <= MAX_WARMUP_SHARE
    tries_models = has_room and history.noted(SURVEY) is None
    for model, design in _single_model_designs(space, base, history.roles) if tries_models else ():
        if design.id not in history.seen:
            return Proposal(design, "warmup", parents, f"the {model} model alone")
    for rationale, design in retrieval_designs(space, base):
        if design.id not in history.seen:
            return Proposal(design, "warmup", parents, rationale)
    choices = _untried_choices(space, history, rng) if has_room else []
    if not choices:
        return None
    choice, rationale = _covering(space, history.trials, choices) or _balanced(space, history, choices[:CANDIDATES])
    design = _built_on(space, base, choice)
    return None if design.id in history.seen else Proposal(design, "warmup", parents, rationale)


def _built_on(space: Space, base: Trial, choice: Factors) -> Design:
    """The base with the chosen modules. It keeps its prompt, and any part that its author wrote."""
    design = Design(base.source)
    for slot, name in choice.items():
        if name != base.factors[slot]:
            design = space.graft(design, space.modules[slot][name].source, slot)
    return design


def _single_model_designs(space: Space, base: Trial, roles: Sequence[str]) -> Iterator[tuple[str, Design]]:
    """The most and the least expensive model alone, which a cascade must beat. The executor alone is the baseline."""
    tier = space.modules["workflow"].get("tier")
    if not tier or "roles" not in tier.helps:
        return
    for model, role in (("dearest", roles[-1]), ("cheapest", roles[0])):
        if role != EXECUTOR:
            source = _built_on(space, base, {"workflow": "tier"}).source
            yield model, Design(set_knob(source, "workflow.model", model))


def retrieval_designs(space: Space, base: Trial) -> list[tuple[str, Design]]:
    """Each other way to find passages, the cheapest first."""
    if base.factors.get(RETRIEVAL) not in space.modules.get(RETRIEVAL, ()):
        return []
    found = []
    if any(knob.name == "retrieval.by" and "both" in knob.choices for knob in knobs(base.source)):
        found.append(("retrieval by meaning too", Design(set_knob(base.source, "retrieval.by", "both"))))
    for module in sorted(space.modules[RETRIEVAL].values(), key=lambda module: module.cost):
        if module.name != base.factors[RETRIEVAL]:
            found.append((f"{module.name} retrieval", _built_on(space, base, {RETRIEVAL: module.name})))
    return found


def _untried_choices(space: Space, history: History, rng: Random) -> list[Factors]:
    """Every untried choice of a module for each slot, in random order."""
    tried = {tuple(trial.factors[slot] for slot in space.slots) for trial in history.trials if trial.factors}
    base = history.base(space).factors
    plain = history.trials[0].factors  # a slot that the user's own design fills otherwise stays as it is
    options = [list(space.modules[slot]) if base[slot] == plain[slot] else [base[slot]] for slot in space.slots]
    everything = list(product(*options))
    rng.shuffle(everything)
    return [dict(zip(space.slots, names, strict=True)) for names in everything if names not in tried]


def _covering(space: Space, trials: Sequence[Trial], choices: list[Factors]) -> tuple[Factors, str] | None:
    """The choice that covers the most untried pairs of modules for its cost, since some help only together."""
    covered = {pair for trial in trials for pair in pairs(trial.factors)}
    tool_callers = {name for name, module in space.modules["tools"].items() if module.helps == ("tools",)}
    if not any(trial.factors.get("tools") in tool_callers for trial in trials):  # a user's tools were given to be used
        choices = [choice for choice in choices if choice["tools"] in tool_callers] or choices
    best = max(choices, key=lambda choice: len(pairs(choice) - covered) / space.cost_guess(choice))
    return None if pairs(best) <= covered else (best, "covers untried module pairs")


def _balanced(space: Space, history: History, choices: list[Factors]) -> tuple[Factors, str]:
    """Choose by upper and lower confidence bounds in turn. The model is refitted between batches, not within one."""
    place_in_batch = sum(trial.rationale in BALANCED for trial in history.trials) % BATCH
    before_batch = History(history.trials[: len(history.trials) - place_in_batch])
    model = ValueModel(space, before_batch.scored)
    predictions = model.predict([(choice, "") for choice in choices])
    turn = place_in_batch % 2
    sign = 1 if turn == 0 else -1
    bounds = [sign * prediction.score + KAPPA * prediction.uncertainty for prediction in predictions]
    return choices[bounds.index(max(bounds))], BALANCED[turn]


def pairs(factors: Mapping[str, str]) -> set[tuple[tuple[str, str], ...]]:
    modules = [(slot, factors[slot]) for slot in (*SLOTS, RETRIEVAL) if slot in factors]
    return set(combinations(modules, 2))
