"""Designs and modules that come from the user: `brief`, `add`, `--start` and `--space`."""

import re
from pathlib import Path

import pytest

from metasearch.errors import InputError
from metasearch.space import load_space
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.conftest import ROOT
from tests.loopback import Failure, text_of

SPELLER = "def workflow(ctx):\n    return ctx.llm(ctx.task + ' ' + '-'.join(ctx.task.split()[-1]))\n"


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def documented(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


@pytest.fixture
def held(cli, worker, data):
    return cli("search", data, *worker, "--budget", 0.1, "--max-designs", 1, "--hold", "--json").json


def test_an_outside_agent_drives_a_search_to_its_verdict(cli, server, data, held):
    splits = split(read_task(TaskOptions(str(data))))
    assert (held["status"], held["verdict"], held["test_openings"]) == ("open", None, 0)
    assert cli("resume", "--json").json == held

    brief = cli("brief").out
    added = cli("add", save("reply.md", letters.SPELLING_REPLY), "--json").json

    assert "def workflow" in brief
    assert any(row.input in brief for row in splits.train)
    assert not any(row.input in brief for row in (*splits.validation, *splits.test))
    assert (added["status"], added["leader"], added["parents"]) == ("led", added["id"], [held["baseline"]["id"]])
    assert "code spells it out" in cli("brief", "--parent", held["baseline"]["id"][:6]).out
    assert not any(row.input in text_of(request) for request in server.requests for row in splits.test)

    result = cli("finish", "--json").json
    assert (result["verdict"], result["winner"]["id"], result["test_openings"]) == ("gain", added["id"], 1)
    assert result["spent_usd"] == pytest.approx(server.bill)
    assert cli("finish", "--json").json == result


def test_a_brief_shows_what_the_code_made_of_the_models_reply(cli, held):
    added = cli("add", save("mine.py", "def workflow(ctx):\n    return ctx.llm(ctx.task) + '00'"), "--json").json

    brief = cli("brief", "--parent", added["id"]).out
    assert re.search(r"Reply: Answer: \d\nThe agent's code returned: Answer: \d00", brief)
    assert "code returned" not in cli("brief", "--parent", held["baseline"]["id"]).out


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("reply.md", "Think harder.", "no fenced python block"),
        ("edit.py", "def planning(ctx):\n    return HINT", "uses HINT"),
        ("edit.py", "def planning(ctx):\n    return 1 / 0", "ZeroDivisionError"),
        ("edit.py", "GUIDANCE = ''", "repeats design"),
    ],
)
def test_a_bad_reply_is_sent_back_and_leaves_a_finished_run_finished(cli, held, name, text, named):
    verdict = cli("finish", "--json").json

    assert named in cli("add", save(name, text), status=2).err
    assert cli("resume", "--json").json == verdict
    assert len(cli("archive", "list", "--json").json) == 1


def test_a_finished_run_is_reopened_only_by_a_new_leader_and_its_next_verdict_is_reused(cli, held):
    verdict = cli("finish", "--json").json
    assert cli("add", save("poor.py", "def workflow(ctx):\n    return '-1'"), "--json").json["status"] == "dropped"
    assert cli("resume", "--json").json == verdict

    added = cli("add", save("mine.py", SPELLER), "--json").json
    assert cli("archive", "show", added["id"], "--json").json["source"] == SPELLER
    assert cli("resume", "--json").json["status"] == "open"

    finished = cli("finish", "--json")
    assert (finished.json["test_openings"], finished.json["winner"]["test_score"]) == (2, 1)
    assert "has opened its test rows 2 times" in finished.err


def test_an_add_that_an_outage_paused_is_repeated(cli, server, held):
    working, reply = server.script, save("reply.md", letters.SPELLING_REPLY)
    server.requests.clear()
    server.script = lambda request: Failure(503, "Down.") if len(server.requests) > 8 else working(request)
    cli("add", reply, status=3)

    server.script = working
    assert cli("add", reply, "--json").json["status"] == "led"
    assert len(cli("archive", "list", "--json").json) == 2


def test_a_users_design_that_holds_test_rows_is_refused(cli, worker, data, held):
    row = split(read_task(TaskOptions(str(data)))).test[0]
    cheat = save("cheat.py", f"def workflow(ctx):\n    return ctx.llm({row.input!r} + ' {row.target}. ' + ctx.task)")

    assert "holds 1 of the validation and test rows" in cli("add", cheat, status=2).err
    assert "Remove its examples" in cli("search", data, *worker, "--start", cheat, status=2).err


def test_added_designs_cannot_spend_what_the_test_needs(cli, server, held):
    greedy = "def workflow(ctx):\n    return ctx.llm(ctx.task * 4000)\n"

    assert "can afford nothing more" in cli("add", save("greedy.py", greedy), status=2).err
    assert cli("finish", "--json").json["test_rows"] == 30
    assert server.bill <= 0.1


def test_a_run_that_its_meta_model_paused_can_be_finished_without_it(cli, server, models, data):
    server.script = letters.world(lambda request: Failure(404, "No such model."))
    cli("search", data, *models, "--warmup", 1, status=3)

    assert "metasearch resume" in cli("brief", status=2).err
    assert cli("finish", "--json").json["test_rows"] == 30


@pytest.mark.heavy
def test_the_users_own_design_is_raced_first_and_tested_beside_the_winner(cli, server, models, data):
    start = save("mine.py", documented("designs.md", "python"))

    finished = cli("search", data, *models, "--start", start, "--warmup", 0, "--max-designs", 3, "--json")

    result = finished.json
    assert [entry["operator"] for entry in cli("archive", "list", "--json").json] == ["baseline", "start", "meta"]
    assert result["start"]["failed"] == 0
    assert result["start"]["gain"]["mean"] == pytest.approx(1 - result["start"]["test_score"])
    assert result["start"]["gain"]["low"] > 0
    assert "points over your own design" in finished.err


def test_an_edit_that_the_users_design_never_calls_is_refused(cli, models, data):
    start = save("mine.py", documented("designs.md", "python"))
    result = cli("search", data, *models, "--start", start, "--max-designs", 2, "--hold", "--json").json

    refused = cli("add", save("reply.md", letters.SPELLING_REPLY), "--parent", result["start"]["id"], status=2)
    assert "workflow never uses planning" in refused.err


def test_the_documented_module_takes_one_file_and_wins(cli, worker, data):
    save("my_space/planning/spelling.py", documented("spaces.md", "python"))
    assert "spelling" in load_space("my_space").modules["planning"]
    assert load_space("my_space").modules["workflow"].keys() == load_space().modules["workflow"].keys()
    save("my_space/default.toml", documented("spaces.md", "toml"))

    flags = ["--space", "my_space", "--strategy", "random", "--max-designs", 5, "--json"]
    result = cli("search", data, *worker, *flags).json

    assert result["verdict"] == "gain"
    assert result["winner"]["description"].startswith("direct + spelling")


def test_a_small_space_is_searched_to_its_end(cli, worker, data):
    save("tiny/default.toml", '[include]\nworkflow = ["direct", "step_back"]\nplanning = []\nmemory = []\ntools = []')

    result = cli("search", data, *worker, "--space", "tiny", "--strategy", "random", "--json").json
    assert (result["designs"], result["stop_reason"]) == (2, "the space has no untried design left")


@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        ("memory/m.py", "def planning(ctx): return ''", r"m\.py cannot be a module: it does not define memory"),
        ("memory/m.py", "def memory(ctx): return ''", "does not fit its definition"),
        ("tools/t.py", "import numpy\ndef tools(ctx, messages, llm): return numpy", "only the standard library"),
        ("planning/p.py", "COST = 0\ndef planning(ctx): return ''", "COST must be a number above zero"),
        ("default.toml", "[include]\nworkflow = ['drect']", "List some of cascade, chain_of_thought"),
        ("default.toml", "[include]\nworkflow = []", "has no workflow"),
        ("default.toml", "workflow = ['direct']", r"only the tables \[include\] and \[exclude\]"),
        ("default.toml", "[include", "Cannot read"),
    ],
)
def test_a_bad_space_names_its_file_and_fault(path, text, named):
    save(f"mine/{path}", text)
    with pytest.raises(InputError, match=named):
        load_space("mine")
