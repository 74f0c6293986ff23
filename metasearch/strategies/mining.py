"""Which training rows a design should try next, so that few episodes find many failures of different kinds."""

from collections import Counter, defaultdict

from metasearch.evaluation.training import TrainingEvaluator
from metasearch.store import Episode, Trial
from metasearch.strategies.history import History

CLASS_METRICS = ("label", "choice")
NEIGHBOURS = 20  # the most similar rows, among which one that is like a failure is sought
# A class's miss rate starts from so many misses in so many rows.
PRIOR_MISSES = 0.7
PRIOR_ROWS = 3


def next_rows(evaluator: TrainingEvaluator, parent: Trial, history: History, count: int) -> list[int]:
    """Earlier leaders' misses that no author has seen come first, and then rows of the classes that are most missed.

    A class's turn comes less often once failures have been found in it.
    """
    leaders = [trial for trial in history.scored if trial.status == "led" and trial is not parent]
    latest = {each.position: each for trial in [*leaders, parent] for each in evaluator.known_episodes(trial.design_id)}
    answered = {episode.position for episode in evaluator.known_episodes(parent.design_id)}
    rows = evaluator.training_rows
    classes = [row.target if evaluator.task.metric in CLASS_METRICS else "" for row in rows]
    unseen_misses = [row for row, episode in latest.items() if episode.score < 1 and not history.times_shown[row]]
    chosen = sorted(set(unseen_misses) - answered)[: count // 2]
    queues: dict[str, list[int]] = defaultdict(list)  # with the next row last
    for row in sorted(range(len(rows)), key=lambda row: (history.times_shown[row], row in latest, row), reverse=True):
        if row not in answered and row not in chosen:
            queues[classes[row]].append(row)
    tried = Counter(classes[row] for row in latest)
    missed = Counter(classes[row] for row, episode in latest.items() if episode.score < 1)
    rates = {name: (missed[name] + PRIOR_MISSES) / (tried[name] + PRIOR_ROWS) for name in queues}
    found = {name: 1.0 for name in queues}
    for row in unseen_misses:
        found[classes[row]] = found.get(classes[row], 1) + 1
    while len(chosen) < count and any(queues.values()):
        name = max((name for name in queues if queues[name]), key=lambda name: rates[name] / found[name])
        chosen.append(queues[name].pop())
        found[name] += max(rates[name], 0.5)
    return chosen


def nearest_row(evaluator: TrainingEvaluator, episode: Episode, taken: set[int], same_target: bool) -> int | None:
    """The most similar training row that has the episode's target, or the most similar that has another."""
    rows = evaluator.training_rows
    for row in evaluator.similar_rows(episode.input)[:NEIGHBOURS]:
        is_same = bool(episode.target) and rows[row].target == episode.target
        if row not in taken and row != episode.position and is_same == same_target:
            return row
    return None
