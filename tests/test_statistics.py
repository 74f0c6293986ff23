"""The verdict's interval, and the decisions of a race."""

import math
from functools import cache

import pytest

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
