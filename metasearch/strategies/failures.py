"""Find a design's failures on training rows, sort them by kind, and choose those that a brief should show."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from metasearch.design import Design
from metasearch.errors import Limit, LimitReached
from metasearch.evaluation.training import TrainingEvaluator
from metasearch.runtime.text import clipped
from metasearch.store import Episode, Trial
from metasearch.strategies.history import History
from metasearch.tasks.scorers import wrong_fields

MIN_FAILURES = 6
MAX_FAILURES = 24
EPISODES_PER_FAILURE = 150  # a brief shows one failure for so many of the episodes that the limits pay for
MINING_SHARE = 0.06  # of those episodes, that one brief may spend
MIN_MINED_ROWS = 24
SUCCESSES = 12
PER_FAILURE = 1
NEIGHBOURS = 20


class Findings(NamedTuple):
    """What is known of one design on training rows."""

    episodes: list[Episode]
    kinds: Counter[str]  # of all its failures
    failures: list[Episode]  # to show
    successes: list[Episode]  # to show beside them


def mine(evaluator: TrainingEvaluator, parent: Trial, history: History) -> Findings:
    """Run the parent on training rows until it has failed on enough that no author has seen, or the money says stop."""
    wanted = min(max(history.affordable // EPISODES_PER_FAILURE, MIN_FAILURES), MAX_FAILURES)
    queue = _rows_to_try(evaluator, parent, history)[: max(round(history.affordable * MINING_SHARE), MIN_MINED_ROWS)]
    while queue:
        episodes = known(evaluator, parent)
        fresh = sum(episode.score < 1 and not history.times_shown[episode.position] for episode in episodes)
        if fresh >= wanted:
            break
        size = max(wanted - fresh, len(episodes) // 4, MIN_FAILURES)
        try:
            evaluator.scan(Design(parent.source), queue[:size])
        except LimitReached as reached:
            if reached.limit is Limit.TIME or not episodes:
                raise
            break
        queue = queue[size:]
    episodes = known(evaluator, parent)
    failed = [episode for episode in episodes if episode.score < 1]
    metric = evaluator.task.metric
    failures = _spread(failed, history.times_shown, metric)[:wanted]
    kinds = Counter(kind for episode in failed for kind in kinds_of(episode, metric))
    return Findings(episodes, kinds, failures, _contrasts(evaluator, parent, failures))


def known(evaluator: TrainingEvaluator, trial: Trial) -> list[Episode]:
    """A row that the executor refused is left out, since the meta-model might refuse any brief that quoted it."""
    return [episode for episode in evaluator.known_episodes(trial.design_id) if episode.status != "refused"]


def kinds_of(episode: Episode, metric: str) -> list[str]:
    """How a failure went wrong. A record with several wrong fields is of several kinds."""
    if episode.failed:
        return [f"the agent's run ended as {episode.status}"]
    if episode.status == "truncated":
        return ["the reply was cut off"]
    if not episode.answer:
        return ["no answer could be read from the reply"]
    if metric in ("label", "choice"):
        return [f"answered {clipped(episode.answer, 60)} where the target is {clipped(episode.target, 60)}"]
    if metric == "json":
        paths = wrong_fields(json.loads(episode.answer), json.loads(episode.target))
        return [f"the field {clipped('.'.join(path), 60)} is wrong" if path else "wrong" for path in paths] or ["wrong"]
    return ["partly right" if episode.score else "wrong"]


def _rows_to_try(evaluator: TrainingEvaluator, parent: Trial, history: History) -> list[int]:
    """Rows that other designs missed and no author has seen come first, and then those that no design has tried."""
    tried: set[int] = set()
    missed: set[int] = set()
    for trial in history.scored:
        for episode in evaluator.known_episodes(trial.design_id):
            tried.add(episode.position)
            if episode.score < 1 and trial.status == "led":
                missed.add(episode.position)
    answered = {episode.position for episode in evaluator.known_episodes(parent.design_id)}
    rows = [row for row in range(len(evaluator.training_rows)) if row not in answered]
    return sorted(rows, key=lambda row: (history.times_shown[row] > 0, row not in missed, row in tried))


def _spread(failed: Sequence[Episode], times_shown: Counter[int], metric: str) -> list[Episode]:
    """Those shown least often come first. Among them the kinds take turns, two at a time and the commonest first."""
    groups: dict[tuple[int, str], list[Episode]] = defaultdict(list)
    counts = Counter(kind for episode in failed for kind in kinds_of(episode, metric))
    for episode in sorted(failed, key=lambda episode: episode.score):
        rarest_kind = min(kinds_of(episode, metric), key=lambda kind: counts[kind])
        groups[times_shown[episode.position], rarest_kind].append(episode)
    order = []
    for times in sorted({times for times, _ in groups}):
        kinds = sorted((kind for shown, kind in groups if shown == times), key=lambda kind: -counts[kind])
        pairs = (_in_pairs(groups[times, kind]) for kind in kinds)
        order += [episode for turn in zip_longest(*pairs, fillvalue=[]) for episode in chain(*turn)]
    return order


def _in_pairs(episodes: list[Episode]) -> list[list[Episode]]:
    """One failure may be a wrong label, but two of a kind show a pattern."""
    return [episodes[start : start + 2] for start in range(0, len(episodes), 2)]


def _contrasts(evaluator: TrainingEvaluator, parent: Trial, failures: Sequence[Episode]) -> list[Episode]:
    """For each failure, the parent's episode on the most similar row with another target.

    A rule must tell the two apart. If nothing does, the failure's target is probably a mistake.
    """
    rows = evaluator.training_rows
    taken = {failure.position for failure in failures}
    chosen = []
    for failure in failures[:SUCCESSES]:
        similar = [row for row in evaluator.similar_rows(failure.input)[:NEIGHBOURS] if row not in taken]
        for row in [row for row in similar if rows[row].target != failure.target or not failure.target][:PER_FAILURE]:
            taken.add(row)
            chosen.append(row)
    try:
        return [episode for episode in evaluator.scan(Design(parent.source), chosen) if episode.score == 1]
    except LimitReached:  # the meta-model's call reaches the limit too, if it matters
        return []
