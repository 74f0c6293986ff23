"""Why a design led or was dropped, and how its score is put."""

import pytest

from metasearch.explain.designs import RunDesigns, score_of
from metasearch.store import Run, Trial
from metasearch.store.tables import LIMIT

RIGHT = [1] * 8 + [0] * 2  # the baseline's rows


def trial(step, status, **fields):
    usual = {"design_id": str(step) * 12, "operator": "rewrite" if step else "baseline", "score": 0.8, "cost": 0.001}
    return Trial(run_id="run", step=step, status=status, rows=10, **usual | fields)


def fate(status, scores, settings=(), metric="label", **fields):
    trials = [trial(0, "led"), trial(1, status, lead=int(status == "led"), **fields)]
    run = Run(id="run", settings=dict(settings), task={"own_prompt": True, "metric": metric}, stop_cause="design")
    designs = RunDesigns(run, lambda: trials, lambda each: dict(enumerate(scores if each.step else RIGHT)))
    return str(designs.fates().of(trials[1]))


def test_a_leader_with_the_lower_estimate_is_explained_by_its_rows():
    said = fate("led", [1] * 9 + [0], score=0.75)

    assert said == "Leads: it fixed 1 and broke 0 of 10 shared rows against your prompt."


@pytest.mark.parametrize(
    ("status", "scores", "fields", "reason"),
    [
        ("led", RIGHT, {"cost": 0.0005}, "it tied with your prompt on 10 shared rows, and it costs 50% less."),
        ("dropped", [0] * 8, {}, "it fixed 0 and broke 8 of 8 shared rows against your prompt."),
        ("dropped", RIGHT, {}, "on 10 shared rows, which is no gain."),
        ("dropped", RIGHT, {"cost": 0.002}, "on 10 shared rows, and it costs 100% more."),
        ("dropped", [1] * 9, {}, "against your prompt: too little evidence to take the lead."),
        ("dropped", [1] * 9, {"cost": 0.003}, "too little evidence for 3.0 times the cost."),
        ("dropped", [0.5] * 10, {}, "it scored 30 points below your prompt on 10 shared rows."),
        ("failed", [0], {}, "it ended in an error on every row."),
        ("cut", [1], {}, "the run's limits left too little to finish its race and test it."),
    ],
)
def test_a_reason_rests_on_the_rows_and_the_costs(status, scores, fields, reason):
    assert fate(status, scores, **fields).endswith(reason)


@pytest.mark.parametrize(
    ("status", "scores", "cost", "reason"),
    [
        ("led", RIGHT, 0.0001, "tied with your prompt on 10 shared rows, and it costs 90% less."),
        ("dropped", [0, *RIGHT[1:]], 0.0001, "a loss of more than the 1 point allowed."),
        ("dropped", RIGHT, 0.00095, "it costs 5% less than your prompt, and must save at least 10%."),
        ("dropped", RIGHT, 0.0008, "the risk that it loses more than 1 point outweighs that."),
    ],
)
def test_under_a_goal_of_cost_a_reason_is_the_saving_or_the_loss(status, scores, cost, reason):
    assert fate(status, scores, {"goal": "cost"}, cost=cost).endswith(reason)


def test_a_ceiling_is_given_beside_the_figure_that_passed_it():
    costly = fate("over", RIGHT, {"ceilings": {"usd": 0.04}}, cost=0.000123)
    slow = fate("over", RIGHT, {"ceilings": {"seconds": 2}}, latency=3.5)

    assert costly == "Over a ceiling: it costs $0.123 per 1,000 inputs, and --max-cost is $0.040."
    assert slow == "Over a ceiling: it takes 3.50 s an input, and --max-latency is 2 s."


@pytest.mark.parametrize(("notes", "outcome"), [({LIMIT: "budget"}, "Skipped"), ({}, "Invalid")])
def test_a_proposal_that_the_limits_had_no_room_for_is_not_called_invalid(notes, outcome):
    assert fate("rejected", [], notes=notes, rationale="why") == f"{outcome}: why."


def test_a_twin_is_named_by_the_short_id_that_the_log_shows():
    said = fate("rejected", [], rationale="it sends the same requests as design 0123456789ab")

    assert said.endswith("as design 01234567.")


def test_rows_are_not_counted_under_f1():
    said = fate("dropped", [1] * 10, metric="macro_f1", score=0.79)

    assert said == "Dropped: it is estimated to be 1 point below your prompt."


def fates(trials, is_held=True, **settings):
    """Each design gets one row more right than the design before it."""

    def row_scores(each):
        return {row: int(row < 5 + each.step) for row in range(10)}

    run = Run(id="run", settings=settings, task={"own_prompt": True}, stop_cause="design")
    found = RunDesigns(run, lambda: trials, row_scores, is_held=lambda: is_held).fates()
    return [str(found.of(each)) for each in trials]


def test_a_design_that_leads_again_does_not_change_the_reasons_of_the_others():
    child = {"parents": ["0" * 12]}
    baseline_again = [trial(0, "led", lead=3), trial(1, "led", lead=1, **child), trial(2, "led", lead=2, **child)]
    first_again = [trial(0, "led"), trial(1, "led", lead=3), trial(2, "led", lead=2, base=1)]
    in_between = [trial(0, "led", lead=2), trial(1, "led", lead=1), trial(2, "led", lead=3)]

    assert fates(baseline_again) == [
        "Leads: no design proved to be better.",
        "Led for a time: it fixed 1 and broke 0 of 10 shared rows against your prompt.",
        "Led for a time: it fixed 1 and broke 0 of 10 shared rows against 11111111.",
    ]
    assert fates(first_again)[2] == "Led for a time: it fixed 1 and broke 0 of 10 shared rows against 11111111."
    assert fates(in_between) == [
        "Led for a time: it is the starting point.",
        "Led for a time: it fixed 1 and broke 0 of 10 shared rows against your prompt.",
        "Leads: it fixed 2 and broke 0 of 10 shared rows against your prompt.",
    ]


def test_your_own_design_is_the_starting_point_only_if_it_was_handed_the_lead():
    trials = [trial(0, "led"), trial(1, "led", lead=1, operator="start")]

    assert fates(trials, goal="cost")[1] == "Leads: it is the starting point."
    assert fates(trials)[1] == "Leads: it fixed 1 and broke 0 of 10 shared rows against your prompt."


def test_only_the_design_that_leads_now_is_said_to_be_closest_to_a_ceiling():
    def reasons(*costs):
        trials = [trial(step, "led", lead=step, cost=cost / 1000) for step, cost in enumerate(costs)]
        return [said.partition(", though it costs")[0] for said in fates(trials, ceilings={"usd": 2})[1:]]

    assert reasons(1, 3, 1) == [
        "Led for a time: it fixed 1 and broke 0 of 10 shared rows against your prompt",
        "Leads: it is within the ceiling, and 11111111 is not.",
    ]
    assert reasons(5, 4, 3) == [
        "Led for a time: it is closer to the ceiling than your prompt",
        "Leads: no design comes closer to the ceiling",
    ]


def test_a_design_races_only_while_a_process_holds_its_run():
    trials = [trial(0, "led"), trial(1, "racing")]

    assert fates(trials) == ["Leads: it is the starting point.", "Racing: it has answered 10 rows so far."]
    assert fates(trials, is_held=False)[1] == "Interrupted: its race stopped after 10 rows."


def test_counts_are_counts_and_estimates_are_marked():
    weak = trial(1, "dropped", score=0.19)
    paired = trial(1, "dropped", score=0.9, base=0)

    assert score_of(weak) == "est. 19%"
    assert score_of(weak, [0] * 8) == "0 of 8 rows right (est. 19% on all rows)"
    assert score_of(paired, [0] * 5) == "0 of 5 hard rows right (est. 90% on all rows)"
    assert score_of(paired, [1] * 9 + [0]) == "9 of 10 rows right"
    assert score_of(paired, [0.8, 1]) == "a mean of 90% on 2 rows"
