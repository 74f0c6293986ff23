"""An export behaves as its design did when it was scored."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest

from metasearch.store import Archive
from tests import letters
from tests.loopback import text_of

AWKWARD = "quote ''' \"\"\" back\\slash \x1b[31m {braces} \u2028 é"
WITH_MEMORY_AND_VOTES = f"""```python
import random
from typing import Literal

GUIDANCE = {AWKWARD!r}

def planning(ctx, encoding: Literal["dashes", "dots"] = "dashes"):
    return "-".join(ctx.task.split()[-1]) + f" {{random.random()}}"

def memory(ctx, messages):
    return with_examples(messages, ctx.recall(ctx.task, 2), True)

def workflow(ctx):
    return majority(ctx, ctx.map(lambda _: answer(ctx, opening(ctx), 0.6), range(3)))
```"""
# Importing any of these fails, as it would where only litellm is installed.
WITHOUT_METASEARCH = "import sys; sys.modules.update(dict.fromkeys(['metasearch', 'search_spaces', 'sqlmodel']))"


def search_with(cli, server, models, data, reply, *flags):
    server.script = letters.world(lambda request: reply)
    result = cli("search", data, *models, "--max-designs", 2, "--json", *flags).json
    assert result["verdict"] == "gain"
    return result


def test_the_export_sends_the_same_requests_and_gives_the_same_answers(cli, server, models, tmp_path):
    rows = [row | {"solution": AWKWARD} for row in letters.rows()]
    data = letters.write_csv(tmp_path / "it's\nhere.csv", rows)
    result = search_with(cli, server, models, data, WITH_MEMORY_AND_VOTES, "--instructions", AWKWARD)
    with Archive() as archive:
        episodes = [e for e in archive.episodes(result["run"], result["winner"]["id"]) if e.split == "test"][:5]
    inputs = [episode.input for episode in episodes]
    scored = [r for r in server.to("worker") if r["messages"][-1]["content"].partition("\n\nPlan:")[0] in inputs]
    scored = [request for request in scored if "Plan:" in text_of(request)]
    cli("export", "-o", "empty/agent.py")
    shutil.rmtree("runs")
    data.unlink()
    server.requests.clear()

    program = f"{WITHOUT_METASEARCH}; import agent, json; print(json.dumps([agent.run(x) for x in {inputs!r}]))"
    answers = subprocess.run([sys.executable, "-c", program], cwd="empty", capture_output=True, check=True).stdout

    assert json.loads(answers) == [episode.answer for episode in episodes]
    assert len(scored) == 15
    assert sorted(map(json.dumps, server.requests)) == sorted(map(json.dumps, scored))
    assert text_of(scored[0]).count(AWKWARD) == 4


def test_an_export_runs_as_a_script_and_can_be_evaluated(cli, server, models, worker, data):
    result = search_with(cli, server, models, data, letters.SPELLING_REPLY)

    script = subprocess.run(
        [sys.executable, result["export"], "Count each r in terror"], capture_output=True, text=True
    )
    evaluation = cli("evaluate", result["export"], data, *worker, "--json").json

    assert (script.stdout, script.stderr) == ("3\n", "")
    assert (evaluation["design"], evaluation["score"], evaluation["rows"]) == (result["winner"]["id"], 1, 120)


def test_an_export_can_be_pointed_at_another_model(cli, server, models, data):
    agent = runpy.run_path(search_with(cli, server, models, data, letters.SPELLING_REPLY)["export"])

    assert agent["run"]({"question": "Count each r in error"}, model="openai/other", api_base=server.url) == "3"
    assert server.requests[-1]["model"] == "other"


def test_a_design_that_executes_model_written_code_needs_consent(cli, server, models, data):
    reply = letters.SPELLING_REPLY.replace('"Spelled: "', "ctx.python('1 + 1')")
    agent = runpy.run_path(search_with(cli, server, models, data, reply)["export"])
    server.requests.clear()

    with pytest.raises(PermissionError, match="allow_code=True"):
        agent["run"]("Count each r in error")
    assert not server.requests
    assert agent["run"]("Count each r in error", allow_code=True) == "3"


def test_export_overwrites_its_own_files_and_no_others(cli, server, models, data):
    result = search_with(cli, server, models, data, letters.SPELLING_REPLY)
    before = data.read_bytes()

    cli("export")
    assert cli("export", result["baseline"]["id"][:6], "--json").json["design"] == result["baseline"]["id"]
    assert "is not an export" in cli("export", "-o", data, status=2).err
    assert data.read_bytes() == before
    assert os.path.exists("agent.py")


def test_a_design_that_two_tasks_tried_is_not_exported_with_a_guess_at_which(cli, worker, data):
    first = cli("search", data, *worker, "--max-designs", 1, "--instructions", "FIRST", "--json").json
    cli("search", data, *worker, "--max-designs", 1, "--instructions", "SECOND")

    assert "Choose with --run" in cli("export", first["winner"]["id"], status=2).err
    cli("export", first["winner"]["id"], "--run", first["run"])
    assert runpy.run_path("agent.py")["INSTRUCTIONS"].startswith("FIRST")
