"""Cost as an objective: ceilings, the front, the vote at the winner's cost, break-even and stopping early."""

import json
import time
from types import SimpleNamespace

import pytest

from metasearch import wording
from metasearch.api.settings import settings_from
from metasearch.evaluation import pareto
from metasearch.evaluation.latency import longest_path
from metasearch.loop import stopping
from metasearch.loop.lookahead import IN_TURN, Lookahead
from metasearch.store import Store, Trial
from tests import letters
from tests.loopback import Answer, Failure, text_of

PADDED = letters.SPELLING_REPLY.replace('"Spelled: "', '"Take your time. " * 80 + "Spelled: "')


@pytest.fixture
def data(server):
    """A world in which only a design that costs several times the baseline is any better."""
    server.script = letters.world(lambda request: PADDED)
    return letters.write_csv("letters.csv", letters.rows(56))


def trial(step, score, cost=1, rows=100, status="dropped"):
    return Trial(run_id="r", step=step, operator="", score=score, cost=cost, rows=rows, status=status)


def test_a_dear_winner_is_shown_beside_a_vote_of_its_cost_with_the_front_and_the_break_even(cli, models, data):
    finished = cli("search", data, *models, "--max-designs", 2, "--json")

    result = finished.json
    winner, baseline, vote = (result[role] for role in ("winner", "baseline", "self_consistency"))
    assert vote["samples"] >= 3
    assert vote["usd_per_input"] == pytest.approx(winner["usd_per_input"], rel=0.2)
    assert (vote["test_rows"], vote["test_score"], vote["gain"]) == (14, baseline["test_score"], result["gain"])
    assert [entry["id"] for entry in result["front"]] == [baseline["id"], winner["id"]]
    each = [(entry["test_score"], entry["usd_per_input"]) for entry in (winner, baseline)]
    assert result["break_even"] == pareto.break_even(result["spent_usd"], *each)
    assert f"the most common of {vote['samples']} answers" in finished.err
    lucky = result | {"self_consistency": vote | {"test_rows": 1, "gain": {"mean": 0, "low": -1, "high": 1}}}
    assert "vote" not in [line.role for line in wording.score_table(lucky)[1]]
    assert "a vote" not in " ".join(wording.caveats(lucky))
    assert len(cli("archive", "list", "--front", "--json").json) == 2


def test_a_design_over_the_cost_ceiling_cannot_win_and_the_meta_model_is_told(cli, server, models, data):
    result = cli("search", data, *models, "--max-designs", 2, "--max-cost", 0.2, "--json").json

    dear = cli("archive", "list", "--json").json[1]
    assert (result["winner"]["id"], dear["status"], dear["rows"]) == (result["baseline"]["id"], "over", 4)
    assert 1000 * result["winner"]["usd_per_input"] < 0.2 < 1000 * dear["cost"]
    assert "at most $0.2 per 1,000 inputs" in text_of(server.to("writer")[0])


@pytest.mark.lengthy
def test_a_slow_design_cannot_win_even_when_its_calls_are_cached(cli, server, models, data):
    script = server.script
    server.script = lambda request: Answer(script(request), seconds=1.6 * ("Spelled: " in text_of(request)[-60:]))
    search = ["search", data, *models, "--max-designs", 2, "--no-warm-start", "--max-latency", "1500ms", "--json"]

    for _ in range(2):
        result = cli(*search).json
        slow = cli("archive", "list", "--run", result["run"], "--json").json[1]
        assert (result["winner"]["id"], slow["status"]) == (result["baseline"]["id"], "over")
        assert slow["latency"] > 1.6
    assert result["calls"] == 0


def test_a_ceiling_that_no_design_meets_is_reported(cli, models, data):
    finished = cli("search", data, *models, "--max-designs", 2, "--max-cost", 0.001, "--json")

    assert finished.json["winner"]["id"] == finished.json["baseline"]["id"]
    assert "which is over the --max-cost of $0.001" in finished.err


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        (["--max-cost", 0], "above zero"),
        (["--max-latency", "soon"], "--max-latency 'soon'"),
        (["--max-cost", 1], "free"),
    ],
)
def test_a_ceiling_that_cannot_be_used_is_refused(cli, data, flag, said):
    assert said in cli("search", data, *flag, status=2).err


def test_durations():
    assert [
        settings_from("orders", None, {"max_latency": text}).ceilings.seconds for text in ("2", "1.5s", "250ms", "1m")
    ] == [2, 1.5, 0.25, 60]


def test_latency_adds_steps_and_takes_the_slowest_branch():
    branches = [((2, 0, 1), 1.0), ((2, 0, 2), 1.0), ((2, 1, 1), 1.5), ((2, 2, 1, 0, 1), 0.5)]
    assert longest_path([((1,), 3.0), *branches, ((3,), 4.0), ((0, 1), 0.25)]) == 3 + 2 + 4 + 0.25


def test_the_front_leaves_out_the_dearer_and_no_better_and_the_merely_lucky():
    trials = [trial(0, 0.3, 1, status="led"), trial(1, 0.6, 2), trial(2, 0.5, 3), trial(3, 0.7, 4, rows=4)]
    trials += [trial(4, 0.8, 5, status="led"), trial(5, 0, 0, status="failed")]
    assert [each.step for each in pareto.front(trials)] == [0, 1, 4]


def test_break_even_counts_the_uses_until_a_right_answer_has_cost_less():
    assert pareto.break_even(10, (0.5, 0.25), (0.5, 0.5)) == 40
    assert pareto.break_even(10, (1, 1.5), (0.5, 1)) == 20
    assert pareto.break_even(10, (0.6, 3), (0.5, 1)) is None
    assert pareto.break_even(10, (0.5, 1), (0.5, 1)) is None


def test_a_search_stalls_after_forty_designs_without_a_gain_and_later_if_gains_came_late():
    def reason(gain_at, designs, lookahead=IN_TURN):
        trials = [trial(step, 0.5) for step in range(designs)]
        trials[gain_at], trials[-2] = trial(gain_at, 0.7, status="led"), trial(designs - 2, 0.705, status="led")
        return stopping.no_gain_expected(trials, [SimpleNamespace(score=0)], lookahead=lookahead)

    assert [reason(5, 45), reason(5, 46), reason(30, 90), reason(30, 91)] == [None, stopping.STALLED] * 2
    assert [reason(5, designs, Lookahead(8, 8, 2)) for designs in (45, 46)] == [None, stopping.STALLED]
    assert [reason(5, designs, Lookahead(64, 64, 5)) for designs in (18, 19)] == [None, stopping.STALLED]


def test_a_stalled_search_keeps_its_money_and_a_design_limit_takes_it_up_again(cli, worker, data, monkeypatch):
    monkeypatch.setattr(stopping, "STALL_DESIGNS", 2)
    flags = ["--strategy", "random", "--space", "one_call", "--concurrency", 1, "--json"]
    result = cli("search", data, *worker, *flags).json

    assert (result["stop_reason"], result["designs"]) == (stopping.STALLED.text, 3)
    assert cli("resume", "--max-designs", 4, "--json").json["designs"] == 4


def test_without_racing_every_design_meets_every_row(cli, worker, data):
    cli("search", data, *worker, "--strategy", "random", "--space", "one_call", "--max-designs", 3, "--no-racing")

    listed = cli("archive", "list", "--json").json
    with Store() as archive:
        episodes = [episode for episode in archive.episodes(listed[0]["run"]) if episode.split == "validation"]
    for entry in listed:
        scores = [episode.score for episode in episodes if episode.design_id == entry["id"]]
        assert (entry["rows"], entry["score"]) == (14, pytest.approx(sum(scores) / 14, abs=1e-4))


@pytest.mark.heavy
def test_designs_race_side_by_side_at_high_concurrency_and_resume_alike_at_low(cli, server, worker, data):
    search = ["search", data, *worker, "--strategy", "random", "--space", "one_call", "--concurrency", 32]

    def record(folder):
        entries = cli("archive", "list", "--runs-dir", folder, "--json").json
        for figures in [*entries, *filter(None, (entry["tested"] for entry in entries))]:
            figures |= {"run": 0, "latency": 0}
        return json.dumps(entries)

    def racing():
        with Store("broken") as archive:
            return [each.status for each in archive.trials(archive.searches()[0].id)].count("racing")

    def failure():
        """The first design's calls can come before the second is stored, so they wait for it."""
        deadline = time.monotonic() + 10
        while racing() < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return Failure(401, "bad key")

    cli(*search, "--max-designs", 8, "--runs-dir", "whole")
    script, server.requests = server.script, []
    server.script = lambda request: script(request) if len(server.requests) < 25 else failure()
    cli(*search, "--max-designs", 8, "--runs-dir", "broken", status=3)
    assert racing() > 1
    server.script = script
    cli("resume", "--concurrency", 2, "--runs-dir", "broken")

    assert record("broken") == record("whole")
