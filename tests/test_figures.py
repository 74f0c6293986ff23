"""Figures as a reader sees them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metasearch import wording
from metasearch.wording import check


def gain(mean, low=-0.1, high=0.1):
    return {"mean": mean, "low": low, "high": high}


@given(st.floats(-1, 1), st.integers(0, 1))
def test_zero_has_no_sign_and_one_point_is_singular(mean, places):
    said = wording.gain_in_points(gain(mean), places=places)

    assert not re.match(r"[+-]0(\.0+)? |[+-]1 points", said)
    assert not re.fullmatch(r"-0(\.0)?%", wording.percent(mean, places))
    assert float(said.split()[0]) == pytest.approx(100 * mean, abs=0.5)


def test_a_small_figure_keeps_its_sign_and_its_size():
    assert wording.points(gain(0.01, 0.0003, -1e-9)) == ["+1", "+0.03", "0"]
    assert wording.gain_in_points(gain(0.01), "macro_f1") == "+1 point of macro F1"
    assert [wording.percent(share) for share in (0.996, 1, 0.002, 0)] == ["99.6%", "100%", "0.2%", "0%"]


def test_amounts_that_are_read_together_have_the_same_places():
    assert [wording.dollars(each) for each in (0.023, 0.04, 0, 0.0999, 1234.5, 0.00074)] == (
        ["$0.023", "$0.040", "$0.00", "$0.10", "$1,234.50", "$0.00074"]
    )
    assert wording.dollars_alike([0.023, 1.2, 0]) == ["$0.023", "$1.200", "$0.000"]
    assert wording.spend_against(0.023, 0.04) == "$0.023 of $0.040"
    assert wording.spend_against(0.047, 5) == "$0.05 of $5.00"


@pytest.mark.parametrize(
    ("difference", "finding"),
    [
        (gain(0.3, 0.1, 0.5), "beats old.py by more than luck explains: +30.0 points"),
        (gain(0.05), "scores higher than old.py, though that may be luck"),
        (gain(0), "scores the same as old.py: 0 points"),
        (gain(-0.05), "scores lower than old.py, though that may be luck"),
        (gain(-0.3, -0.5, -0.1), "loses to old.py by more than luck explains"),
    ],
)
def test_a_check_calls_a_gain_a_gain(difference, finding):
    agents = {"agent": {"name": "new.py", "model": "mini"}, "against": {"name": "old.py"}}
    model = agents | {"difference": difference, "lost": difference["high"] < 0, "never_ran": False}

    (said,) = check.findings({"status": "passed", "fail_under": None, "models": [model]})

    assert said.startswith(f"On mini, new.py {finding}")


def test_a_winner_that_never_pays_for_its_run_has_a_cost_and_no_payback():
    assert wording.payback_label({"break_even": None, "payback": {"inputs": None}}) == "Cost"
    assert wording.payback_label({"break_even": 25_000, "payback": {"inputs": None}}) == "Cost"
    assert wording.payback_label({"break_even": None, "payback": {"inputs": 900}}) == "Payback"


def test_a_comparison_says_which_strategy_to_use():
    def advice(low):
        standings = [{"strategy": "mcts"}, {"strategy": "gepa", "difference": gain(0.05, low)}]
        return wording.leaderboard_advice({"strategies": standings})

    assert advice(0.01).startswith("Use --strategy gepa: ")
    assert advice(-0.01).startswith("Keep to --strategy mcts: ")
