"""The verdict's interval, and the decisions of a race."""

import math
import random
from functools import cache

import pytest

from metasearch.evaluation import racing
from metasearch.evaluation.statistics import bootstrap, paired_interval, rank_correlation


@cache
def interval(wins, losses, rows):
    ties = [0] * (rows - wins - losses)
    return paired_interval([1] * wins + [0] * losses + ties, [0] * wins + [1] * losses + ties)


def probability(rows, win, loss, event):
    """Exact, by listing every count of wins and losses."""
    return sum(
        math.comb(rows, wins) * math.comb(rows - wins, losses) * win**wins * loss**losses * (1 - win - loss) ** ties
        for wins in range(rows + 1)
        for losses, ties in zip(range(rows - wins + 1), range(rows - wins, -1, -1), strict=True)
        if event(interval(wins, losses, rows))
    )


@pytest.mark.parametrize("rows", [3, 5, 10, 20, 30, 60])
def test_equal_designs_are_called_a_gain_at_most_three_times_in_a_hundred(rows):
    for each_way in (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5):
        assert probability(rows, each_way, each_way, lambda found: found.low > 0) <= 0.03


@pytest.mark.parametrize("rows", [3, 5, 10, 20, 30, 60])
def test_the_interval_covers_the_true_gain(rows):
    rates = (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
    for win, loss in ((win, loss) for win in rates for loss in rates if win + loss <= 1):
        covered = probability(rows, win, loss, lambda found, gain=win - loss: found.low <= gain <= found.high)
        assert covered >= 0.93, (win, loss)


def test_a_few_agreeing_rows_prove_nothing_and_many_do():
    assert interval(5, 0, 5).low < 0
    assert interval(0, 0, 10).high > 0.2
    assert interval(15, 1, 40).low > 0.1


def test_a_large_sample_gives_the_usual_interval():
    mean, low, high = interval(300, 100, 1000)
    margin = 1.96 * math.sqrt((0.4 - 0.2**2) / 1000)
    assert (mean, low, high) == pytest.approx((0.2, 0.2 - margin, 0.2 + margin), abs=0.001)


def test_the_bootstrap_of_many_rows_is_the_usual_interval():
    assert bootstrap([1, 0] * 200) == pytest.approx((0.5, 0.451, 0.549), abs=0.004)


def test_rank_correlation_shares_tied_ranks():
    assert rank_correlation([1, 2, 30], [0.9, 0.5, 0.4]) == pytest.approx(-1)
    assert rank_correlation([1, 2, 3, 4], [0, 0, 1, 1]) == pytest.approx(2 / math.sqrt(5))
    assert rank_correlation([1, 2, 3], [1, 1, 1]) is None


def race(challenger, leader, cost_ratio=1.0):
    for rows in racing.rungs(len(leader)):
        decision = racing.judge(challenger[:rows], leader, sample=len(leader), cost_ratio=cost_ratio, tried=3)
        if decision != "racing":
            return decision, rows
    raise AssertionError("the race never ended")


def simulated_races(ours, theirs):
    rng = random.Random(0)
    return [race(*([float(rng.random() < p) for _ in range(60)] for p in (ours, theirs))) for _ in range(300)]


def test_clear_losers_are_dropped_after_a_few_rows():
    races = simulated_races(0.1, 0.7)
    assert {decision for decision, _ in races} == {"dropped"}
    assert sum(rows for _, rows in races) / len(races) < 8


def test_clear_winners_are_rarely_dropped():
    assert sum(decision == "led" for decision, _ in simulated_races(0.8, 0.4)) > 0.9 * 300


def test_a_challenger_gets_to_the_rows_that_a_strong_leader_misses():
    assert race([1.0] * 60, [1.0] * 50 + [0.0] * 10) == ("led", 60)
    assert race([1.0] * 60, [1.0] * 60) == ("dropped", 5)


def test_an_equal_score_leads_only_if_it_is_cheaper():
    scores = [1.0, 0.0, 1.0] * 4
    assert [race(scores, scores, ratio)[0] for ratio in (0.25, 1, 4)] == ["led", "dropped", "dropped"]


@pytest.mark.parametrize("sample", [3, 4, 5, 12, 53, 200])
def test_rungs_rise_to_the_whole_sample(sample):
    rungs = racing.rungs(sample)
    assert rungs == sorted(set(rungs))
    assert rungs[-1] == sample
