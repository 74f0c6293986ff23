"""Edits that need no model. Each yields every child that it can make of a parent."""

from collections.abc import Callable, Iterator

from metasearch.design import Design, DesignError, check, knobs, set_knob
from metasearch.space import NONE, Space
from metasearch.space.space import GUIDANCE, SLOTS
from metasearch.store import Trial
from metasearch.strategies.history import History, Proposal

MATES = 3


def swap(space: Space, parent: Trial, history: History) -> Iterator[Proposal]:
    """Another module in one slot."""
    for slot, modules in space.modules.items():
        for name, module in modules.items():
            if name != parent.factors[slot]:
                child = space.graft(Design(parent.source), module.source, slot)
                yield Proposal(child, "swap", (str(parent.design_id),), f"{slot}: {parent.factors[slot]} to {name}")


def knob(space: Space, parent: Trial, history: History) -> Iterator[Proposal]:
    """Another value for one knob."""
    for setting in knobs(parent.source):
        for value in setting.choices:
            child = Design(set_knob(parent.source, setting.name, value))
            yield Proposal(child, "knob", (str(parent.design_id),), f"{setting.name}: {setting.value} to {value}")


def crossover(space: Space, parent: Trial, history: History) -> Iterator[Proposal]:
    """One slot, or the guidance, as it stands in one of the other good designs. This spreads invented code."""
    others = [trial for trial in history.scored if trial is not parent and trial.score]
    for mate in sorted(others, key=lambda trial: (trial.status == "led", trial.score or 0), reverse=True)[:MATES]:
        for part in (*SLOTS, GUIDANCE):
            if mate.factors.get(part.lower(), NONE) != NONE:
                child = space.graft(Design(parent.source), mate.source, part)
                parents = (str(parent.design_id), str(mate.design_id))
                yield Proposal(child, "crossover", parents, f"{part.lower()} from {mate.design_id}")


OPERATORS: dict[str, Callable[[Space, Trial, History], Iterator[Proposal]]] = {
    "swap": swap,
    "knob": knob,
    "crossover": crossover,
}


def children(operator: str, space: Space, parent: Trial, history: History) -> list[Proposal]:
    """The operator's children that are new and valid. A part need not fit a parent that a model wrote."""
    found: dict[str, Proposal] = {}
    try:
        for proposal in OPERATORS[operator](space, parent, history):
            if proposal.design and proposal.design.id not in history.seen and _is_valid(proposal.design):
                found.setdefault(proposal.design.id, proposal)
    except DesignError:  # the child would pass the size limit
        pass
    return list(found.values())


def _is_valid(design: Design) -> bool:
    try:
        check(design.source)
    except DesignError:
        return False
    return True
