"""Which design should meet which rows next, and which leads. Pure decisions: the loop runs the episodes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from metasearch.evaluation.difficulty import Fit, Forecast, Outcomes
from metasearch.evaluation.statistics import expected_improvement

FIRST_ROWS = 4
FEWEST_ROWS = 3  # of a later batch, which is otherwise a third of the rows met so far
HEAT_SHARE = 0.75  # of the sample; the rest stays fresh for the finals
SMALL_SAMPLE = 12  # rows that heats may always use
# A pair races on while the score expected from settling it is at least this, at ten rows of ordinary cost.
HEAT_WORTH, FINAL_WORTH = 0.007, 0.0007
FINALISTS = 8
CAUTION = 0.5  # standard deviations taken off an ability, so that a few lucky rows do not lead
COST_HANDICAP = 0.06  # the ability that doubling the cost must buy: about one point of score
SAVING = 0.05  # the least that makes a design cheaper, as cost varies with the rows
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
        return next(self._ranked(-CAUTION, besides), None)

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
        """The next batches for the leader and its rivals, the most useful first. Empty once the winner is settled."""
        leader, rows = self.leader(), range(self.sample)
        if leader is None:
            return []
        worth = {rival: self._worth(rival, leader, rows) for rival in islice(self._ranked(1, leader), FINALISTS)}
        batches: dict[int, Batch] = {}
        for rival in sorted(worth, key=lambda rival: -worth[rival]):
            if worth[rival] >= FINAL_WORTH and (batch := self._turn(rival, leader, rows)):
                batches.setdefault(batch.entrant, batch)
        if not batches and (equals := self._cheaper_equals(leader)):  # it must keep up on all of the leader's rows
            return list(filter(None, [self._batch(equals[0], leader, list(self._entrants[leader].outcomes))]))
        return list(batches.values())

    def winner(self) -> int | None:
        """The leader, or a cheaper design that at least half of the leader's rows cannot tell from it."""
        leader = self.leader()
        if leader is None:
            return None
        measured = (i for i in self._cheaper_equals(leader) if 2 * len(self._gaps(i, leader)) >= self.fit.rows[leader])
        return next(measured, leader)

    def _cheaper_equals(self, leader: int) -> list[int]:
        """Cheapest first. A quarter of the cost excuses a gap of one standard error, and a smaller saving less."""
        cost, found = self._entrants[leader].cost, []
        cheaper = (each for each in self._ranked(0) if self._entrants[each].cost < (1 - SAVING) * cost)
        for each in islice(cheaper, FINALISTS):
            gaps, saving = self._gaps(each, leader), math.log(cost / max(self._entrants[each].cost, cost / 4), 4)
            if not gaps or fmean(gaps) <= saving * float(np.std(gaps)) / math.sqrt(len(gaps)):
                found.append(each)
        return sorted(found, key=lambda each: self._entrants[each].cost)

    def _gaps(self, behind: int, ahead: int) -> list[float]:
        """On the rows that both have met."""
        ours, theirs = self._entrants[behind].outcomes, self._entrants[ahead].outcomes
        return [theirs[row] - score for row, score in ours.items() if row in theirs]

    def _ranked(self, deviations: float, besides: int | None = None) -> Iterator[int]:
        """Those that may lead, the best first."""
        return (
            each for each in self._order(deviations) if each != besides and self.fit.rows[each] and self._eligible(each)
        )

    def _order(self, deviations: float) -> Iterable[int]:
        return map(int, np.argsort(-self._merit - deviations * np.sqrt(self.fit.variance), kind="stable"))

    def _worth(self, challenger: int, rival: int, rows: Sequence[int]) -> float:
        """The score to be expected from letting both meet all of `rows`, over the root of what a batch costs."""
        information, pair = self._information(challenger, rival)[: len(rows)], (challenger, rival)
        to_learn = 0.0
        for each in pair:
            variance = self.fit.variance[each]
            to_learn += variance - 1 / (1 / variance + information[self._unmet(each, rows)].sum())
        if to_learn < 1e-9:
            return 0
        gap = abs(self._merit[challenger] - self._merit[rival])
        gain = information.mean() * expected_improvement(-gap, math.sqrt(to_learn))
        ordinary = self._costs @ self.fit.rows / self.fit.rows.sum()
        spend = min(self.fit.rows[each] * self._costs[each] / ordinary for each in pair)
        return float(gain / math.sqrt(spend / 10))

    def _turn(self, challenger: int, rival: int, rows: Sequence[int]) -> Batch | None:
        """The one that has met fewer rows goes next."""
        first, second = sorted((challenger, rival), key=lambda each: self.fit.rows[each])
        return self._batch(first, second, rows) or self._batch(second, first, rows)

    def _batch(self, runner: int, other: int, rows: Sequence[int]) -> Batch | None:
        """The most informative rows, with a preference for those that the other has met."""
        information, met = self._information(runner, other), self._entrants[other].outcomes
        unmet = sorted(self._unmet(runner, rows), key=lambda row: -information[row] * (1.2 if row in met else 1))
        size = max(FEWEST_ROWS, self.fit.rows[runner] // 3) if self.fit.rows[runner] else FIRST_ROWS
        return Batch(runner, unmet[:size]) if unmet else None

    def _information(self, first: int, second: int) -> np.ndarray:
        low, high = sorted(self.fit.ability[[first, second]])
        return self.fit.information(0.3 * low + 0.7 * high)

    def _unmet(self, entrant: int, rows: Sequence[int]) -> list[int]:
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

    def _order(self, deviations: float) -> Iterable[int]:
        merits = [(-round(sum(entrant.outcomes.values()), 9), entrant.cost) for entrant in self._entrants]
        return sorted(range(len(merits)), key=merits.__getitem__)
