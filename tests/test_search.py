"""The whole loop, through real litellm against a scripted server."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from metasearch.design import Design
from metasearch.loop.records import stored_settings
from metasearch.loop.warm_start import warm_start
from metasearch.space import load_space
from metasearch.store import Store
from metasearch.strategies.transfer import from_rows
from metasearch.strategies.value_model import ValueModel
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.conftest import KEY
from tests.loopback import text_of


@pytest.fixture
def data(tmp_path):
    return letters.write_csv(tmp_path / "letters.csv", letters.rows(56))


@pytest.mark.end_to_end
def test_a_design_that_only_the_meta_model_can_write_wins_and_the_spend_is_the_servers_bill(cli, server, models, data):
    result = cli("search", data, *models, "--max-designs", 8, "--json").json

    winner = cli("archive", "show", result["winner"]["id"], "--json").json
    first_perfect = next(entry for entry in cli("archive", "list", "--json").json if entry["score"] > 0.9)
    assert first_perfect["operator"] == "meta"
    assert '"-".join' in winner["source"]
    assert (result["status"], result["verdict"], result["test_openings"]) == ("finished", "gain", 1)
    assert result["winner"]["test_score"] == 1
    assert 0 < result["gain"]["low"] < result["gain"]["mean"] < result["gain"]["high"]
    assert result["gain"]["mean"] == pytest.approx(1 - result["baseline"]["test_score"])
    assert server.to("writer")
    assert result["calls"] == len(server.requests)
    assert result["spent_usd"] == pytest.approx(server.bill, abs=1e-9)
    assert json.loads(Path("runs", result["run"], "result.json").read_text()) == result


@pytest.mark.heavy
def test_without_the_meta_model_nothing_in_that_world_gains(cli, server, models, data):
    result = cli("search", data, *models, "--strategy", "random", "--max-designs", 4, "--json").json

    assert result["verdict"] == "no_clear_gain"
    assert result["winner"]["id"] == result["baseline"]["id"]
    assert not server.to("writer")


def test_the_design_limit_is_filled_with_distinct_designs(cli, server, models, data):
    result = cli("search", data, *models, "--max-designs", 4, "--json").json

    listed = cli("archive", "list", "--json").json
    assert result["designs"] == len({entry["id"] for entry in listed}) == 4
    assert listed[0]["operator"] == "baseline"
    assert [entry["id"] for entry in listed if entry["winner"]] == [result["winner"]["id"]]
    for index, entry in enumerate(listed):
        assert entry["run"] == result["run"]
        assert 0 <= entry["score"] <= 1
        assert set(entry["parents"]) <= {earlier["id"] for earlier in listed[:index]}


@pytest.mark.parametrize("strategy", ["mcts", "agentswift"])
@pytest.mark.lengthy
@pytest.mark.extended
def test_one_seed_gives_one_search_in_another_process_with_another_hash_seed(cli, server, models, strategy):
    data = letters.write_csv("small.csv", letters.rows(16))
    search = ["search", data, *models, "--strategy", strategy, "--max-designs", "5", "--runs-dir"]

    def record(folder):
        with Store(folder) as archive:
            trials = archive.trials(archive.searches()[0].id)
        requests, server.requests = sorted(json.dumps(sorted(each.items())) for each in server.requests), []
        return [(t.design_id, t.parents, t.status, t.score) for t in trials], requests

    cli(*search, "here")
    here = record("here")
    command = [sys.executable, "-m", "metasearch", *search, "there"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True, capture_output=True)

    assert record("there") == here


def test_the_callers_random_state_is_untouched(cli, models, data):
    before = random.getstate()
    cli("search", data, *models, "--max-designs", 4)
    assert random.getstate() == before


def test_held_out_rows_reach_neither_the_meta_model_nor_memory(cli, server, models, data):
    cli("search", data, *models, "--max-designs", 7)

    splits = split(read_task(TaskOptions(str(data))))
    held_out = {row.input.split()[-1] for row in (*splits.validation, *splits.test)}
    assert any(row.input in text_of(server.to("writer")[0]) for row in splits.train)
    assert not any(word in text_of(request) for request in server.to("writer") for word in held_out)
    assert any(len(request["messages"]) > 4 for request in server.to("worker")), "no design used memory"
    for request in server.to("worker"):
        assert {word for word in held_out if word in text_of(request)} <= {letters.asked_word(request)}


@pytest.mark.heavy
def test_test_rows_are_seen_last_and_only_by_winner_and_baseline(cli, server, models, data):
    result = cli("search", data, *models, "--max-designs", 6, "--json").json

    sealed = {row.input.split()[-1] for row in split(read_task(TaskOptions(str(data)))).test}
    opened = [request["model"] == "worker" and letters.asked_word(request) in sealed for request in server.requests]
    assert opened == sorted(opened)
    with Store() as archive:
        tested = {episode.design_id for episode in archive.episodes(result["run"]) if episode.split == "test"}
    assert tested == {result["winner"]["id"], result["baseline"]["id"]}


def test_a_second_run_is_told_that_the_test_rows_were_opened_before(cli, models, data):
    cli("search", data, *models, "--max-designs", 2)
    second = cli("search", data, *models, "--max-designs", 2, "--seed", 1, "--json")

    assert second.json["other_runs_on_test"] == 1
    assert "opened these test rows too" in second.err


@pytest.mark.heavy
def test_an_earlier_winner_is_tried_first_and_scored_again(cli, server, models, data):
    first = cli("search", data, *models, "--max-designs", 2, "--json").json
    other = letters.write_csv("other.csv", letters.rows(104)[56:])
    server.script = letters.world(lambda request: "No code here.")

    def second_trial(*flags):
        run = cli("search", other, *models, "--max-designs", 2, *flags, "--json").json["run"]
        return cli("archive", "list", "--run", run, "--json").json[1]

    assert second_trial("--no-warm-start")["operator"] != "archive"
    assert second_trial("--metric", "exact")["operator"] != "archive"
    warm = second_trial()
    assert (warm["id"], warm["operator"], warm["winner"]) == (first["winner"]["id"], "archive", True)
    server.script = lambda request: "Answer: 99"
    assert second_trial("--instructions", "Count.")["status"] == "dropped"


def test_the_prior_follows_the_likeness_of_the_task(cli, models, data):
    cli("search", data, *models, "--max-designs", 2)
    space = load_space()

    def prior(path):
        task = read_task(TaskOptions(str(path)))
        with Store() as archive:
            settings = stored_settings(archive.searches()[0])
            taught = from_rows(archive.snapshot(warm_start(settings, archive, task, split(task).train, space)[1]))
            baseline, spelling = archive.trials(archive.searches()[0].id)
        predicted = ValueModel(space, [baseline], taught).screen([Design(spelling.source), space.baseline])
        return predicted[0].score - predicted[1].score

    ships = letters.write_csv("ships.csv", [{"question": f"How old is ship {n}?", "answer": n} for n in range(40)])
    assert prior(data) > 2 * prior(ships) > 0


def test_an_earlier_winner_that_holds_this_tasks_rows_is_not_imported(cli, server, models, data):
    table = {row["question"]: row["answer"] for row in letters.rows(3)}
    reply = letters.SPELLING_REPLY.replace('return "Spelled: "', f'return str({table!r}.get(ctx.task, ""))')
    server.script = letters.world(lambda request: reply)
    assert cli("search", data, *models, "--max-designs", 2, "--json").json["verdict"] == "gain"

    cli("search", data, *models, "--max-designs", 2)
    assert "archive" not in {entry["operator"] for entry in cli("archive", "list", "--json").json}


@pytest.mark.heavy
def test_luck_on_validation_is_not_reported_as_a_gain(cli, server, worker, data):
    coin = random.Random(0)
    server.script = lambda request: f"Answer: {letters.asked_word(request).count('r') + coin.randrange(2)}"

    arguments = ["--strategy", "random", "--max-designs", 5, "--concurrency", 1, "--json"]
    assert cli("search", data, *worker, *arguments).json["verdict"] == "no_clear_gain"


def test_labels_are_listed_to_the_baseline_and_a_no_model_baseline_is_shown(cli, server, worker, tmp_path):
    topics = {"billing": "invoice charge refund", "delivery": "parcel courier late", "login": "password locked out"}
    rows = [{"text": f"{words} ticket {n}", "label": label} for label, words in topics.items() for n in range(16)]
    server.script = lambda request: "billing"

    finished = cli("search", letters.write_csv(tmp_path / "t.csv", rows), *worker, "--max-designs", 1, "--json")

    assert "billing; delivery; login" in text_of(server.requests[0])
    assert finished.json["baseline"]["test_score"] == pytest.approx(1 / 3)
    assert finished.json["no_model"] == {"description": "nearest training row", "test_score": 1}
    assert "(nearest training row) did at least as well as the direct prompt" in finished.err


@pytest.mark.end_to_end
def test_the_key_is_sent_and_written_nowhere(cli, server, models, data, tmp_path):
    finished = [cli("search", data, *models, "--max-designs", 4), cli("export"), cli("archive", "show")]

    assert server.keys == {KEY}
    assert not any(KEY in each.out + each.err for each in finished)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_the_result_names_the_next_command_and_that_command_works(cli, models, data):
    finished = cli("search", data, *models, "--max-designs", 4, "--runs-dir", "elsewhere")

    assert "Limits    $5.00, 4 designs" in finished.err
    assert finished.out.strip().startswith("Use the winner: ")
    commands = [line.partition("metasearch ")[2].split() for line in finished.out.splitlines() if "metasearch " in line]
    named = {command[0]: command for command in commands}
    assert named["browse"] == ["browse", "--runs-dir", str(Path("elsewhere").absolute())]  # it serves until stopped
    assert "Wrote design" in cli(*named["export"]).out
