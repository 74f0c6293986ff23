"""Paired races and the winner's confirmation, on made-up outcomes."""

from dataclasses import replace

import numpy as np
import pytest

from metasearch.evaluation import confirmation
from metasearch.evaluation.candidates import Aims, Batch, Candidate
from metasearch.evaluation.paired_racing import PairedStandings

ROWS = 400
AFFORDABLE = 20 * ROWS
SEEDS = range(10)


def strong(seed=0, miss=0.0):
    """Scores that are perfect on 85% of the rows."""
    return np.random.default_rng(seed).permutation([miss] * 60 + [1.0] * 340)


def edited(scores, fixes=0, breaks=0, seed=0):
    """The scores with so many points' worth of rows fixed and broken."""
    rng = np.random.default_rng([seed, fixes, breaks])
    child = scores.copy()
    child[rng.choice(np.flatnonzero(scores < 1), fixes * ROWS // 100, replace=False)] = 1
    child[rng.choice(np.flatnonzero(scores == 1), breaks * ROWS // 100, replace=False)] = scores.min()
    return child


def answered(scores, rows=ROWS, **fields):
    return Candidate(dict(enumerate(scores[:rows])), **fields)


class Race:
    """Each design in turn is paired with the leader, as the loop does it."""

    def __init__(self, table, costs=None):
        self.table = table
        self.candidates = [answered(table[0], 24)]
        for index in range(1, len(table)):
            cost = costs[index] if costs else 1
            self.candidates.append(Candidate({}, cost, base=self.standings.leader(), racing=True))
            while batch := self.standings.race_batch(index):
                self.run(batch)
            self.candidates[index] = replace(self.candidates[index], racing=False)

    @property
    def standings(self):
        return PairedStandings(self.candidates, ROWS, lambda _: True, AFFORDABLE)

    def run(self, batch):
        old = self.candidates[batch.candidate]
        scores = old.scores | {row: self.table[batch.candidate][row] for row in batch.rows}
        assert len(scores) > len(old.scores)
        self.candidates[batch.candidate] = replace(old, scores=scores)

    def after_finals(self):
        while batches := self.standings.finals_batches():
            self.run(batches[0])
        return self.standings.leader()


def test_a_child_that_fixes_three_points_takes_the_lead():
    leaders = [Race([strong(seed), edited(strong(seed), 3, seed=seed)]).standings.leader() for seed in SEEDS]

    assert sum(leaders) >= 8


def test_a_child_that_breaks_more_than_it_fixes_does_not_win():
    assert not any(Race([strong(seed), edited(strong(seed), 3, 8, seed)]).after_finals() for seed in SEEDS)


def test_a_child_that_breaks_much_is_let_go_early():
    race = Race([strong(), edited(strong(), 0, 40)])

    assert race.standings.leader() == 0
    assert len(race.candidates[1].scores) < ROWS / 4


def test_gains_add_up_along_a_line():
    line = [strong()]
    for step in range(3):
        line.append(edited(line[-1], 3, seed=step))
    candidates = [answered(line[0]), *(answered(line[step + 1], base=step) for step in range(3))]
    candidates.append(answered(edited(line[0], 5), base=0))

    standings = PairedStandings(candidates, ROWS, lambda _: True, AFFORDABLE)

    assert standings.gain(4).mean > standings.gain(3).mean
    assert standings.leader() == 3
    assert standings.estimate(3) == pytest.approx(0.09, abs=0.025)
    assert standings.scores() == pytest.approx([0.85, 0.88, 0.91, 0.94, 0.9])


def test_a_race_takes_the_aimed_rows_then_the_bases_misses_and_then_its_successes():
    base = answered(strong())
    misses = {row for row, score in base.scores.items() if score < 1}

    def next_batch(scores, **fields):
        child = Candidate(scores, base=0, racing=True, **fields)
        return PairedStandings([base, child], ROWS, lambda _: True, AFFORDABLE).race_batch(1)

    assert next_batch({}, aims=Aims(unanswered=(7, 90))) == Batch(1, [7, 90], training=True)
    first, last = next_batch({}), next_batch(dict.fromkeys(misses, 1.0))
    assert (first.candidate, first.training, last.candidate) == (1, False, 1)
    assert set(first.rows) <= misses
    assert set(last.rows).isdisjoint(misses)


def test_a_child_cannot_lead_on_its_bases_misses_alone():
    base = answered(strong())
    child = Candidate({row: 1.0 for row, score in base.scores.items() if score < 1}, base=0)

    standings = PairedStandings([base, child], ROWS, lambda _: True, AFFORDABLE)

    assert standings.gain(1).mean > 0
    assert standings.leader() == 0


def test_what_a_child_did_on_its_aimed_rows_is_where_its_race_starts():
    def expected(fixed, broken):
        child = Candidate({}, base=0, aims=Aims((), 20, fixed, broken, 150))
        return PairedStandings([answered(strong()), child], ROWS, lambda _: True, AFFORDABLE).gain(1).mean

    assert expected(15, 0) > expected(0, 0) > expected(0, 8)


def test_partial_credit_counts_by_its_size():
    base = strong(miss=0.75)
    better = Race([base, edited(base, 8)])

    assert better.after_finals() == 1
    assert better.standings.gain(1).mean == pytest.approx(0.02, abs=0.01)
    assert Race([base, edited(base, 2, 10)]).after_finals() == 0


def test_a_costlier_tie_does_not_lead_but_a_costlier_gain_does():
    assert not any(Race([strong(seed), strong(seed)], [1, 4]).standings.leader() for seed in SEEDS)
    assert Race([strong(), edited(strong(), 10)], [1, 4]).after_finals() == 1


def confirmed(table, ranked, costs=None, rows=40):
    """The winner, and how many rows each design has answered by then. The first design is the incumbent."""
    race = Race(table[:1])
    race.table = table
    race.candidates = [answered(scores, rows, cost=costs[n] if costs else 1) for n, scores in enumerate(table)]
    while True:
        means = [np.mean(list(candidate.scores.values())) for candidate in race.candidates]
        decision = confirmation.decide(race.candidates, ranked, 0, means, ROWS)
        if not decision.batch:
            return decision.winner, [len(candidate.scores) for candidate in race.candidates]
        race.run(decision.batch)


@pytest.mark.parametrize(("fixes", "breaks", "winner"), [(5, 0, 1), (0, 0, 0), (4, 4, 0), (2, 7, 0)])
def test_the_best_design_wins_only_if_it_proves_itself_against_the_incumbent(fixes, breaks, winner):
    assert confirmed([strong(), edited(strong(), fixes, breaks)], [1, 0])[0] == winner


def test_a_lucky_start_does_not_pass_the_gate():
    lucky = edited(strong(), 0, 6)
    lucky[:40] = strong()[:40]
    lucky[np.flatnonzero(lucky < 1)[0]] = 1

    assert confirmed([strong(), lucky], [1, 0])[0] == 0


def test_a_clear_gain_is_confirmed_on_few_rows():
    winner, rows = confirmed([strong(), np.ones(ROWS)], [1, 0])

    assert winner == 1
    assert max(rows) < ROWS / 2


def test_an_incumbent_that_may_not_win_is_no_gate():
    assert confirmed([strong(), edited(strong(), 0, 5)], [1])[0] == 1


def test_a_cheaper_design_wins_a_tie_on_the_whole_sample_and_nothing_less():
    best = edited(strong(), 8)
    one_row_worse = best.copy()
    one_row_worse[np.flatnonzero(best)[-1]] = 0

    winner, rows = confirmed([strong(), best, best], [1, 2, 0], [1, 4, 2])
    assert (winner, rows[1:]) == (2, [ROWS, ROWS])
    assert confirmed([strong(), best, one_row_worse], [1, 2, 0], [1, 4, 2])[0] == 1
    assert confirmed([strong(), best, best], [1, 2, 0], [1, 4, 8])[0] == 1
