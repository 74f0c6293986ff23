"""The verdict on a cheaper design: its rules, how often it errs, and the figures beside it."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from metasearch import wording
from metasearch.evaluation.non_inferiority import (
    gain_interval,
    rows_to_show_within,
    saving_interval,
    smallest_tolerance,
)
from metasearch.loop.outcome import advised
from metasearch.store import Store
from tests.priced_models import Model, World, files, misses, number_in, two_cheap_models_agree_when_right, wordy

CLEAR_SAVING = (0.5, 0.4, 0.6)


def verdict(gain, saving=CLEAR_SAVING, tolerance=2, **changes):
    """The result of a finished search, whose winner costs $1 for each 1,000 inputs in place of $3."""
    result = {
        "goal": "cost",
        "tolerance": tolerance,
        "status": "finished",
        "gain": dict(zip(("mean", "low", "high"), gain, strict=True)),
        "saving": saving and dict(zip(("share", "low", "high"), saving, strict=True)),
        "winner": {"id": "winner", "usd_per_input": 0.001},
        "baseline": {"id": "baseline", "usd_per_input": 0.003},
        "spent_usd": 0.501,
        "priced": True,
        "test_rows": 100,
    }
    return advised(SimpleNamespace(result=result | changes, task={}, stop_cause=""))


@pytest.mark.parametrize(
    ("gain", "saving", "outcome", "recommended", "reason"),
    [
        ((0, -0.0199, 0.02), CLEAR_SAVING, "cheaper", "winner", "loses no more than 2 points"),
        ((0.1, 0.05, 0.15), CLEAR_SAVING, "cheaper", "winner", "clearly cheaper"),
        ((0, -0.02, 0.02), CLEAR_SAVING, "unclear", "winner", "too few to rule out a larger loss"),
        ((-0.02, -0.05, 0.01), CLEAR_SAVING, "unclear", "winner", "too few to rule out a larger loss"),
        ((-0.0201, -0.05, 0.01), CLEAR_SAVING, "unclear", "baseline", "though that may be luck"),
        ((-0.05, -0.08, -0.02), CLEAR_SAVING, "unclear", "baseline", "though that may be luck"),
        ((-0.05, -0.08, -0.0201), CLEAR_SAVING, "worse", "baseline", "clearly loses more than 2 points"),
        ((0, -0.01, 0.01), (0.1, 0, 0.2), "unclear", "winner", "its saving may be luck"),
        ((0, -0.01, 0.01), (0, -0.1, 0.1), "unclear", "baseline", "no cheaper"),
        ((0, -0.01, 0.01), (None, None, None), "unclear", "baseline", "no cheaper"),
        ((0.1, 0.001, 0.2), (0.1, -0.1, 0.2), "better", "winner", "not clearly cheaper"),
    ],
)
def test_cheaper_takes_both_intervals_and_the_advice_follows_the_means(gain, saving, outcome, recommended, reason):
    result = verdict(gain, saving)

    assert (result["outcome"], result["recommended"]) == (outcome, recommended)
    assert reason in wording.advice(result)
    assert (result["payback"] is None) == (recommended == "baseline")


def test_a_winner_that_met_no_test_row_is_not_advised():
    result = verdict((None, None, None), None, test_rows=0)
    assert (result["outcome"], result["recommended"], result["payback"]) == ("unclear", "baseline", None)


def test_the_users_own_design_is_what_the_loss_and_the_payback_are_measured_from():
    start = {"id": "start", "usd_per_input": 0.011, "gain": {"mean": 0, "low": -0.01, "high": 0.01}}

    result = verdict((-0.5, -0.6, -0.4), start=start)

    assert (result["outcome"], result["incumbent"], result["recommended"]) == ("cheaper", "start", "winner")
    assert result["payback"] == pytest.approx({"usd_per_1000_inputs": 10, "inputs": 51})


def differences(rng, rows, fixed, broken):
    return rng.choice([1, -1, 0], rows, p=[fixed, broken, 1 - fixed - broken]).tolist()


def share_called_cheaper(rows, fixed, broken, tolerance, tests=400):
    rng = np.random.default_rng(0)
    gains = (gain_interval(differences(rng, rows, fixed, broken), [0] * rows) for _ in range(tests))
    return sum(verdict(gain, tolerance=tolerance)["outcome"] == "cheaper" for gain in gains) / tests


@pytest.mark.parametrize(("rows", "tolerance"), [(30, 10), (100, 5), (300, 2), (600, 1)])
def test_a_design_that_loses_just_more_than_the_tolerance_is_seldom_called_cheaper(rows, tolerance):
    assert share_called_cheaper(rows, 0.05, 0.05 + 1.01 * tolerance / 100, tolerance) <= 0.05


@pytest.mark.parametrize(
    ("rows", "tolerance"),
    [
        (30, 12),
        (300, 5),
        (300, 2),
        (440, 1),
    ],
)
def test_nor_is_one_that_only_ever_breaks_rows(rows, tolerance):
    """The chance is exact: the number of broken rows is binomial."""
    loss = 1.01 * tolerance / 100
    chance = 0
    for broken in range(rows // 10):
        gain = gain_interval([0] * broken + [1] * (rows - broken), [1] * rows)
        if verdict(gain, tolerance=tolerance)["outcome"] == "cheaper":
            chance += math.comb(rows, broken) * loss**broken * (1 - loss) ** (rows - broken)

    assert 0 < chance <= 0.05


@pytest.mark.parametrize(("fixed", "broken", "tolerance"), [(3, 3, 3), (10, 10, 5), (2, 4, 5), (1, 1, 2)])
def test_the_rows_that_are_said_to_be_needed_show_it_about_four_times_in_five(fixed, broken, tolerance):
    seen = [1] * fixed + [-1] * broken + [0] * (100 - fixed - broken)

    rows = rows_to_show_within(tolerance / 100, seen)

    assert 0.75 <= share_called_cheaper(rows, fixed / 100, broken / 100, tolerance) <= 0.9


def test_the_smallest_tolerance_of_a_planned_test_is_shown_about_four_times_in_five():
    assert 0.75 <= share_called_cheaper(300, 0.025, 0.025, 100 * smallest_tolerance(300)) <= 0.9


def test_no_number_of_rows_is_promised_for_a_loss_as_large_as_the_tolerance():
    assert rows_to_show_within(0.02, [-1] * 2 + [0] * 98) is None
    assert rows_to_show_within(0, [0] * 100) is None


def capped_thinking(rng, rows):
    """The incumbent's cost is lognormal, and the winner's is the same but never over 2."""
    theirs = rng.lognormal(0, 1.5, rows)
    return np.minimum(theirs, 2), theirs


def rare_fallbacks(rng, rows):
    """One row in twenty goes on to the incumbent."""
    theirs = rng.lognormal(0, 1, rows)
    return 0.1 + theirs * (rng.random(rows) < 0.05), theirs


def unrelated_tails(rng, rows):
    return 0.5 * rng.lognormal(0, 1.5, rows), rng.lognormal(0, 1.5, rows)


@pytest.mark.parametrize(
    ("costs", "rows"),
    [
        (unrelated_tails, 60),
        (capped_thinking, 300),
        (capped_thinking, 60),
        (rare_fallbacks, 60),
    ],
)
def test_the_interval_of_a_saving_covers_the_truth_under_heavy_tails(costs, rows):
    rng = np.random.default_rng(0)
    ours, theirs = costs(rng, 10**6)
    truth = 1 - ours.sum() / theirs.sum()

    intervals = [saving_interval(*costs(rng, rows)) for _ in range(150)]

    assert np.mean([low <= truth <= high for _, low, high in intervals]) >= 0.92
    assert np.median([high - low for _, low, high in intervals]) < 1.5


@pytest.fixture
def search(cli, server):
    def run(world, *flags, sizes=(10, 20, 30)):
        flags = *world.serve(server), "--goal", "cost", "--max-designs", 2, *flags
        return cli("search", *files(*sizes), *flags, "--json")

    return run


def test_one_table_sets_each_model_beside_the_winner_on_the_same_rows(search, server):
    world = two_cheap_models_agree_when_right()
    world.models["nano"] = Model(
        (0.1, 0.4), misses(*range(7)), seconds=lambda each: 0.1 * (each.number in (3003, 3004, 3005))
    )

    finished = search(world, "--tolerance", 10)

    result = finished.json
    models = {each["name"]: each for each in result["models"]}
    assert list(models) == ["nano", "mini", "flash", "pro"]
    assert [each["test_score"] for each in models.values()] == pytest.approx([0.3, 0.8, 0.8, 1])
    assert [each["gain"]["mean"] for each in models.values()] == pytest.approx([-0.7, -0.2, -0.2, 0])
    for name, figures in models.items():
        billed = [(number_in(each), usd) for each, usd in world.bills if each["model"] == name]
        tested = sorted(each for each in billed if each[0] >= 3000)
        assert [number for number, _ in tested] == list(range(3000, 3030))
        assert figures["usd_per_input"] == pytest.approx(sum(usd for _, usd in tested) / 30)
        assert (figures["test_rows"], figures["call_shares"]) == (30, {name: 1})
    assert result["winner"]["call_shares"] == pytest.approx({"mini": 30 / 69, "flash": 30 / 69, "pro": 9 / 69})

    with Store() as archive:
        episodes = archive.episodes(result["run"], models["nano"]["id"])
    seconds = sorted(episode.latency for episode in episodes if episode.split == "test")
    assert seconds[14] <= models["nano"]["median_seconds"] <= seconds[15]
    assert 0.1 <= seconds[27] <= models["nano"]["p95_seconds"] <= seconds[28]

    columns, lines = wording.score_table(result)
    assert columns == ["test", "per 1,000 inputs", "median time", "p95 time"]
    alone = ["nano", "mini", "flash"]
    assert [line.role for line in lines if line.role != "no model"] == ["winner", "baseline", *alone]
    assert "calls: mini 43%, flash 43%, pro 13%" in finished.err

    saved = 0.6 * models["pro"]["usd_per_input"]
    assert result["payback"] == pytest.approx(
        {"usd_per_1000_inputs": 1000 * saved, "inputs": math.ceil(world.bill / saved)}
    )


def test_a_model_too_dear_for_every_row_is_compared_on_those_that_it_met(search):
    world = wordy(World({"pro": Model((10, 40)), "flash": Model((1, 4)), "ultra": Model((30, 120), misses(0, 1, 2))}))

    finished = search(world, "--tolerance", 10, "--budget", 4, "--max-designs", 1)

    result = finished.json
    ultra = result["models"][-1]
    met = [number_in(each) for each, _ in world.bills if each["model"] == "ultra" and number_in(each) >= 3000]
    assert 10 <= len(met) == ultra["test_rows"] < result["test_rows"] == 30
    assert ultra["gain"]["mean"] == pytest.approx(-sum(number % 10 < 3 for number in met) / len(met))
    assert f"(design {ultra['id'][:8]}), on the first {len(met)} rows" in finished.err
    assert result["spent_usd"] == pytest.approx(world.bill) and world.bill <= 4


def test_too_few_rows_are_said_to_be_too_few_with_how_many_it_would_take(search):
    finished = search(World({"pro": Model((10, 40)), "flash": Model((1, 4))}))

    result = finished.json
    assert (result["tolerance"], result["outcome"], result["recommended"]) == (1, "unclear", result["winner"]["id"])
    assert f"about {result['rows_needed']} test rows would narrow that to 1 point" in finished.err
    assert result["rows_needed"] < 500
    assert verdict(gain_interval(*[[1] * result["rows_needed"]] * 2), tolerance=1)["outcome"] == "cheaper"


def test_a_winner_that_fails_on_the_test_rows_is_not_shipped(cli, search):
    flash = Model((1, 4), lambda question: question.number < 3000 or question.number % 2)

    finished = search(World({"pro": Model((10, 40)), "flash": flash}), "--tolerance", 10)

    result = finished.json
    assert (result["outcome"], result["winner"]["test_score"], result["rows_needed"]) == ("worse", 0.5, None)
    assert result["incumbent"] == result["recommended"] == result["exported"] != result["winner"]["id"]
    assert cli("recommend", "--json").json["design"]["id"] == result["incumbent"]
    assert "Payback" not in finished.err
