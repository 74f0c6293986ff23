"""When more designs are unlikely to pay, though no limit has been reached."""

from collections.abc import Sequence
from itertools import takewhile

from metasearch.store import Episode, Trial, leader

PATIENCE = 8  # designs that may try to undercut a leader that has missed no row
STALL = 40  # the fewest designs in a row that must bring no gain; twice as many as came before, if that is more
GAIN = 0.01
UNUSABLE, DECLINES = 4, 25  # proposals in a row
PERFECT = "nothing can beat a perfect validation score"
STALLED = "the later designs brought no gain, so more are unlikely to pay"


def fruitless(trials: Sequence[Trial]) -> str:
    """Why a strategy that keeps yielding no design should stop. Empty if it should not."""
    latest = list(takewhile(lambda trial: trial.status == "rejected", reversed(trials)))
    if latest[UNUSABLE - 1 :] and not any(trial.declined for trial in latest[:UNUSABLE]):
        return f"{UNUSABLE} proposals in a row were unusable; the last because {latest[0].rationale[:200]}"
    return f"the strategy turned down {DECLINES} of its own ideas in a row" * (len(latest) >= DECLINES)


def reason(trials: Sequence[Trial], leading: Sequence[Episode]) -> str:
    """`leading` are the leader's validation episodes. Empty if the search should go on."""
    ahead = leader(trials)
    if _designs_after(trials, ahead.step) >= PATIENCE and all(episode.score == 1 for episode in leading):
        return PERFECT
    equals = (t.step for t in trials if t.status == "led" and (t.score or 0) >= (ahead.score or 0) - GAIN)
    reached = next(equals, ahead.step)
    return STALLED if _designs_after(trials, reached) >= max(STALL, 2 * reached) else ""


def _designs_after(trials: Sequence[Trial], step: int) -> int:
    return sum(trial.rows > 0 for trial in trials[step + 1 :])
