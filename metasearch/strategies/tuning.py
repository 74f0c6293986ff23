"""Prompt tuning. A design's structure is fixed, and each function that calls a model gets advice or demonstrations."""

from collections.abc import Sequence
from typing import Any

from metasearch.design import Design
from metasearch.design.edit import TUNING
from metasearch.evaluation.trace import reply_in_words
from metasearch.evaluation.training import TaskInfo
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.space.space import assigned, constant
from metasearch.store import Episode, Trial
from metasearch.strategies.history import Exhausted, History, Proposal

Tuning = dict[str, dict[str, Any]]  # by function: its "advice" and its "demos"


def seed(space: Space, history: History, metric: str) -> Proposal | None:
    """Without a design of the user's, chain of thought is what is tuned; for labels, the direct prompt."""
    design = space.compose({"workflow": "chain_of_thought"})
    wanted = metric != "label" and history.start.operator != "start" and design.id not in history.seen
    return Proposal(design, "seed", (str(history.start.design_id),), "the program to tune") if wanted else None


def program(history: History) -> Trial:
    return next(iter(history.by("seed")), history.start)


def tuning_of(design: Design) -> Tuning:
    found = constant(design.source, TUNING, {})
    return (
        {site: dict(each) for site, each in found.items() if isinstance(each, dict)} if isinstance(found, dict) else {}
    )


def advice_of(design: Design) -> dict[str, str]:
    return {site: str(each.get("advice", "")) for site, each in tuning_of(design).items()}


def tuned(design: Design, changes: Tuning) -> Design:
    """With only what is set, in one order, so that equal tunings make one design."""
    old = tuning_of(design)
    whole = {site: old.get(site, {}) | changes.get(site, {}) for site in sorted(old | changes)}
    kept = {site: {key: each[key] for key in sorted(each) if each[key]} for site, each in whole.items()}
    kept = {site: each for site, each in kept.items() if each}
    return assigned(design, TUNING, kept) if kept or old else design


def advised(design: Design, advice: dict[str, str]) -> Design:
    return tuned(design, {site: {"advice": text} for site, text in advice.items()})


def calls(episode: Episode, site: str | None = None) -> list[dict[str, Any]]:
    return [call for call in episode.trace if "tool" not in call and site in (None, call.get("site"))]


def sites(episodes: Sequence[Episode], further: Sequence[str] = ()) -> list[str]:
    """The functions that called a model, in the order in which they first did."""
    called = [call["site"] for episode in episodes for call in calls(episode)]
    if not (found := list(dict.fromkeys([*called, *further]))):
        error = next((f": {episode.error[-200:]}" for episode in episodes if episode.failed), "")
        raise Exhausted(
            f"the design {'fails before it calls a' if error else 'calls no'} model, so it has no prompt to tune{error}"
        )
    return found


def call_text(call: dict[str, Any]) -> str:
    return f"Input: {clipped(call['messages'][-1]['content'], 1200)}\nOutput: {clipped(reply_in_words(call), 800)}"


def outcome_text(episode: Episode, task: TaskInfo) -> str:
    lines = {
        "Final answer": episode.answer,
        "Correct answer" if task.has_answers else "Checked against": episode.target,
    }
    lines |= {"Error": episode.error, "Feedback": episode.feedback, "Score": f"{episode.score:.2f}"}
    return "\n".join(f"{name}: {clipped(text, 800)}" for name, text in lines.items() if text)


def total(episodes: Sequence[Episode]) -> float:
    return round(sum(episode.score for episode in episodes), 9)
