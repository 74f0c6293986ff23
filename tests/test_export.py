"""An export behaves as its design did when it was scored."""

import asyncio
import contextlib
import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from metasearch.design import Design
from metasearch.export import write_module
from metasearch.home import Home
from metasearch.loop.observer import Observer
from metasearch.loop.opening import open_search
from metasearch.loop.records import stored_settings
from metasearch.runtime.tools import functions_in
from metasearch.space import SLOTS, load_space
from metasearch.store import Store, Trial
from tests import letters
from tests.conftest import KEY, ROOT
from tests.loopback import Failure, text_of
from tests.test_outside import save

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


@pytest.mark.end_to_end
def test_the_export_sends_the_same_requests_and_gives_the_same_answers(cli, server, models, tmp_path):  # F28
    rows = [row | {"solution": AWKWARD} for row in letters.rows(48)]
    data = letters.write_csv(tmp_path / "it's\nhere.csv", rows)
    result = search_with(cli, server, models, data, WITH_MEMORY_AND_VOTES, "--instructions", AWKWARD)
    with Store() as archive:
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


@pytest.mark.lengthy
def test_an_export_runs_as_a_script_and_can_be_evaluated(cli, server, models, worker, data):
    result = search_with(cli, server, models, data, letters.SPELLING_REPLY)

    script = subprocess.run(
        [sys.executable, result["export"], "Count each r in terror"], capture_output=True, text=True
    )
    evaluation = cli("evaluate", result["export"], data, *worker, "--json").json

    assert (script.stdout, script.stderr) == ("3\n", "")
    assert (evaluation["design"], evaluation["score"], evaluation["rows"]) == (result["winner"]["id"], 1, 120)


@pytest.mark.heavy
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
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as busy:  # as in a server, whose descriptors pass what select() can take
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], min(limits[1], 2048)), limits[1]))
        busy.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1025):
            busy.enter_context(open(os.devnull))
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


@pytest.mark.end_to_end
@pytest.mark.extended
@pytest.mark.filterwarnings("ignore:.*agent.* (no effect|no use for)")
def test_every_starting_design_sends_the_same_requests_once_exported(cli, server, worker):
    """Each shipped module and each shipped design is scored in one run, and exported from it."""
    space, tools = load_space("full"), save("tools.py", "def spell(word: str): return '-'.join(word)")
    designs = {space.compose({slot: name}) for slot in SLOTS for name in space.modules[slot]}
    written = {Design(path.read_text()) for path in (ROOT / "archive").glob("*.py")}
    designs |= written
    rows = [row | {"question": f"Of 2 and 3: {row['question']}", "solution": "2 + 3"} for row in letters.rows(12)]
    reply = '1. Why?\nCase 1: 5\n```python\nprint(6 * 7)\n```\nAction: spell {"word": "or"}\n2 + 2\nAnswer: '
    server.script = lambda request: f"{reply}{len(text_of(request)) % 7}"
    cli("search", letters.write_csv("t.csv", rows), *worker, "--tools", tools, "--max-designs", 1)
    with Store() as archive:
        (run,) = archive.searches()

    def sent(calls):
        return sorted(json.dumps([c["messages"], c.get("temperature"), c["max_tokens"] or 1024]) for c in calls)

    with open_search(run, stored_settings(run), Home.of(), Observer(), None, proposing=False) as search:
        for design in designs:
            (scored,) = search.session.test.run_first_rows([design], 1)
            trial = Trial(design_id=design.id, source=design.source, operator="swap")
            name = f"{'written' if design in written else 'shipped'}_{design.id}.py"
            write_module(search.session.archive, run, trial, Path(name).absolute())
            server.requests.clear()
            answer = runpy.run_path(name)["run"](scored.input, tools=functions_in(tools), allow_code=True)
            assert (answer, scored.status) == (scored.answer, "ok"), space.factors(design)
            assert sent(server.requests) == sent(call for call in scored.trace if "tool" not in call)
    assert len(designs) >= 30
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", *Path().glob("shipped_*.py")]
    assert subprocess.run(lint, capture_output=True, text=True).stdout.strip() == "All checks passed!"


@pytest.mark.end_to_end
def test_no_file_and_no_output_holds_the_key(cli, server, models, data):  # F29
    finished = [cli("search", data, *models, "--max-designs", 2), cli("export"), cli("report"), cli("doctor")]
    finished += [cli("archive", "export", "--rows"), cli("archive", "episodes", "--json")]
    server.keys.clear()
    assert runpy.run_path("agent.py")["run"]("Count each r in error") == "3" and server.keys == {KEY}
    server.script = lambda request: Failure(401, f"Incorrect API key: {KEY}")
    finished.append(cli("search", data, *models, "--seed", 1, "--instructions", "Other.", status=3))

    assert not any(KEY in each.out + each.err for each in finished)
    assert [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


@pytest.mark.lengthy
def test_an_export_is_lint_free_says_where_it_came_from_and_serves_many_inputs_at_once(cli, server, models, data):
    result = search_with(cli, server, models, data, WITH_MEMORY_AND_VOTES)
    text, agent = Path(result["export"]).read_text(), runpy.run_path(result["export"])

    async def many():
        return await asyncio.gather(*(agent["arun"](f"Count each r in x{'r' * n}") for n in range(8)))

    assert asyncio.run(many()) == list("01234567")
    header = " ".join(text.partition("\n\n")[0].split("\n# "))
    assert all(part in header for part in (result["run"], "What it does: ", "It scored 100%", "60 training rows"))
    assert "def mcp_server" not in text and "def in_child" not in text
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F,E9", result["export"]]
    assert subprocess.run(lint, capture_output=True, text=True).stdout.strip() == "All checks passed!"


@pytest.mark.heavy
def test_model_written_code_runs_in_a_child_with_limits_and_no_keys(cli, server, worker, data):
    design = save("d.py", "def workflow(ctx): return ctx.python(ctx.llm(ctx.task))")
    cli("search", data, *worker, "--start", design, "--max-designs", 2, "--strategy", "random", "--metric", "exact")
    cli("export", cli("archive", "list", "--json").json[1]["id"])
    agent = runpy.run_path("agent.py")["run"]
    server.script = lambda request: text_of(request)

    assert "NOT CONFINED" in Path("agent.py").read_text()[:2000]
    assert (
        agent(f"import os; os.getpid() != {os.getpid()}, dict(os.environ), os.listdir()", allow_code=True)
        == "(True, {}, [])"
    )
    assert agent("len(bytes(2**31))", allow_code=True) == "MemoryError:"
    with pytest.raises(RuntimeError, match="without an answer"):
        agent("import os; os._exit(0)", allow_code=True)
    server.script = lambda request: Failure(401, "bad key")
    with pytest.raises(Exception, match="bad key"):
        agent("1", allow_code=True)
