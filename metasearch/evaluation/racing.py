"""Which design should meet which rows next, and which leads. Pure decisions: the loop runs the episodes."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

from metasearch.evaluation.difficulty import Fit, Forecast, Outcomes

FIRST_ROWS = 4
FEWEST_ROWS = 3  # of a later batch, which is otherwise a third of the rows met so far
HEAT_SHARE = 0.75  # of the sample; the rest stays fresh for the finals
SMALL_SAMPLE = 12  # rows that heats may always use
# A pair races on while the score expected from settling it is at least this, at ten rows of ordinary cost.
HEAT_WORTH, FINAL_WORTH = 0.007, 0.0007
FINALISTS = 8
CAUTION = 0.5  # standard deviations taken off an ability, so that a few lucky rows do not lead
COST_HANDICAP = 0.06  # the ability that doubling the cost must buy: about one point of score
COSTS = (1 / 4, 64)  # multiples of the first design's cost, beyond which there is no further handicap


class Entrant(NamedTuple):
    outcomes: Outcomes
    cost: float = 1
    forecast: Forecast | None = None


class Batch(NamedTuple):
    entrant: int
    rows: list[int]


class Standings:
    """Entrants are named by their place in the list. Only those that are `eligible` can lead."""

    def __init__(
        self, entrants: Sequence[Entrant], sample: int, eligible: Callable[[int], bool] = lambda _: True
    ) -> None:
        self._entrants, self.sample, self._eligible = entrants, sample, eligible
        self.fit = Fit([entrant.outcomes for entrant in entrants], sample, [entrant.forecast for entrant in entrants])
        costs = np.array([entrant.cost for entrant in entrants])
        self._costs = (costs / (costs[0] or 1)).clip(*COSTS)
        self._merit = self.fit.ability - COST_HANDICAP * np.log2(self._costs)

    def scores(self) -> list[float]:
        return list(map(float, self.fit.scores()))

    def leader(self, besides: int | None = None) -> int | None:
        return next(iter(self._best(-CAUTION, 1, besides)), None)

    def heat(self, challenger: int) -> Batch | None:
        """The next batch of the challenger's race against the best other design, or None if that race is over."""
        rows = max(round(self.sample * HEAT_SHARE), min(self.sample, SMALL_SAMPLE))
        rival = self.leader(besides=challenger)
        if not self._entrants[challenger].outcomes:
            return self._batch(challenger, challenger if rival is None else rival, range(rows))
        if rival is None:
            return None
        if self._worth(challenger, rival, range(rows)) >= HEAT_WORTH:
            return self._turn(challenger, rival, range(rows))
        # Only rows that the leader misses can show a better design.
        leader = self.leader() or 0
        return self._batch(leader, leader, range(rows)) if min(self._entrants[leader].outcomes.values()) == 1 else None

    def final(self) -> list[Batch]:
        """The next batches for the leader and its rivals, the most useful first. None once the winner is settled."""
        leader, rows = self.leader(), range(self.sample)
        if leader is None:
            return []
        worth = {rival: self._worth(rival, leader, rows) for rival in self._best(1, FINALISTS, besides=leader)}
        rivals = sorted((rival for rival in worth if worth[rival] >= FINAL_WORTH), key=lambda rival: -worth[rival])
        batches = filter(None, (self._turn(rival, leader, rows) for rival in rivals))
        return list({batch.entrant: batch for batch in reversed(list(batches))}.values())[::-1]

    def winner(self) -> int | None:
        """The leader, or a cheaper design that the rows cannot tell from it."""
        leader = self.leader()
        if leader is None:
            return None
        equals = [each for each in self._best(0, FINALISTS, besides=leader) if self._is_cheaper_equal(each, leader)]
        return min(equals, key=lambda each: self._entrants[each].cost, default=leader)

    def _is_cheaper_equal(self, other: int, leader: int) -> bool:
        """On shared rows. A quarter of the cost excuses one standard error, and a smaller saving less."""
        ours, theirs = self._entrants[other], self._entrants[leader]
        gaps = [theirs.outcomes[row] - score for row, score in ours.outcomes.items() if row in theirs.outcomes]
        if ours.cost >= theirs.cost or 2 * len(gaps) < len(theirs.outcomes):
            return False
        excused = min(1, math.log(theirs.cost / max(ours.cost, theirs.cost / 4), 4))
        return fmean(gaps) <= excused * float(np.std(gaps)) / math.sqrt(len(gaps))

    def _best(self, deviations: float, count: int, besides: int | None) -> list[int]:
        order = map(int, np.argsort(-self._merit - deviations * np.sqrt(self.fit.variance), kind="stable"))
        return list(islice((i for i in order if i != besides and self.fit.rows[i] and self._eligible(i)), count))

    def _worth(self, challenger: int, rival: int, rows: range) -> float:
        """The score to be expected from letting both meet all of `rows`, over the root of what a batch costs."""
        information, pair = self._information(challenger, rival)[: len(rows)], (challenger, rival)
        to_learn = 0.0
        for each in pair:
            variance = self.fit.variance[each]
            to_learn += variance - 1 / (1 / variance + information[self._unmet(each, rows)].sum())
        if to_learn < 1e-9:
            return 0
        z, normal = abs(self._merit[challenger] - self._merit[rival]) / math.sqrt(to_learn), NormalDist()
        gain = information.mean() * math.sqrt(to_learn) * (normal.pdf(z) - z * normal.cdf(-z))
        ordinary = self._costs @ self.fit.rows / self.fit.rows.sum()
        spend = min(self.fit.rows[each] * self._costs[each] / ordinary for each in pair)
        return float(gain / math.sqrt(spend / 10))

    def _turn(self, challenger: int, rival: int, rows: range) -> Batch | None:
        """The one that has met fewer rows goes next."""
        first, second = sorted((challenger, rival), key=lambda each: self.fit.rows[each])
        return self._batch(first, second, rows) or self._batch(second, first, rows)

    def _batch(self, runner: int, other: int, rows: range) -> Batch | None:
        """The most informative rows, with a preference for those that the other has met."""
        information, met = self._information(runner, other), self._entrants[other].outcomes
        unmet = sorted(self._unmet(runner, rows), key=lambda row: -information[row] * (1.2 if row in met else 1))
        size = max(FEWEST_ROWS, self.fit.rows[runner] // 3) if self.fit.rows[runner] else FIRST_ROWS
        return Batch(runner, unmet[:size]) if unmet else None

    def _information(self, first: int, second: int) -> np.ndarray:
        low, high = sorted(self.fit.ability[[first, second]])
        return self.fit.information(0.3 * low + 0.7 * high)

    def _unmet(self, entrant: int, rows: range) -> list[int]:
        met = self._entrants[entrant].outcomes
        return [row for row in rows if row not in met]


class FullEvaluation(Standings):
    """The papers' protocol: every design meets every row, and the highest mean wins. The cheaper breaks a tie."""

    def heat(self, challenger: int) -> Batch | None:
        unmet = (Batch(each, self._unmet(each, range(self.sample))) for each in (0, challenger))
        return next((batch for batch in unmet if batch.rows), None)

    def final(self) -> list[Batch]:
        return []

    def winner(self) -> int | None:
        return self.leader()

    def _best(self, deviations: float, count: int, besides: int | None) -> list[int]:
        def merit(each: int) -> tuple[float, float]:
            return -round(sum(self._entrants[each].outcomes.values()), 9), self._entrants[each].cost

        order = sorted(range(len(self._entrants)), key=merit)
        return list(islice((i for i in order if i != besides and self.fit.rows[i] and self._eligible(i)), count))
