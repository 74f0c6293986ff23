"""What any proposal must pass before it races, whichever strategy made it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metasearch.design import Design, DesignError
from metasearch.errors import LimitReached
from metasearch.evaluation.evaluator import Evaluator
from metasearch.space import Space
from metasearch.store import Episode, Trial
from metasearch.strategies import MetaAgent, Proposal
from metasearch.strategies.history import TWIN

PROBE_ROW = 0
_INCIDENTAL = ("site", "order", "latency")  # of a trace's entry: they change no request


def checked(proposal: Proposal, meta: MetaAgent) -> Proposal:
    """The proposal, or the reason why its design may not race."""
    try:
        return replace(proposal, design=meta.checked(proposal.design)) if proposal.design else proposal
    except DesignError as error:
        return replace(proposal, design=None, rationale=str(error))


def unless_twin(proposal: Proposal, space: Space, trials: Sequence[Trial], validation: Evaluator) -> Proposal:
    """Designs that send the same requests are one design, so the later one is declined."""
    if proposal.design is None:
        return proposal
    with contextlib.suppress(LimitReached):  # the race reaches the limit too, and records that
        if original := _original(proposal.design, trials, validation):
            twin = {"id": proposal.design.id, "factors": space.factors(proposal.design)}
            reason = f"it sends the same requests as design {original.design_id}"
            return replace(proposal, design=None, rationale=reason, notes={**proposal.notes, TWIN: twin}, declined=True)
    return proposal


def _original(design: Design, trials: Sequence[Trial], validation: Evaluator) -> Trial | None:
    """The earlier design that this one behaves like on every row that it has answered.

    Only the first row costs anything, since the calls of a true twin are all cached.
    """
    [probe] = validation.run([(design, PROBE_ROW)])
    if not probe.trace or probe.failed:
        return None
    raced = [trial for trial in trials if trial.rows and validation.has(trial.design_id, PROBE_ROW)]
    for trial in sorted(raced, key=lambda trial: -trial.rows):
        rows = [PROBE_ROW, *trial.positions]
        if all(_is_same(validation.run([(design, row), (Design(trial.source), row)])) for row in rows):
            return trial
    return None


def _is_same(pair: Sequence[Episode]) -> bool:
    first, second = ((episode.reply, list(map(_request_and_reply, episode.trace))) for episode in pair)
    return first == second


def _request_and_reply(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if name not in _INCIDENTAL}
