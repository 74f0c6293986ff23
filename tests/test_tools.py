"""The user's functions as tools, from the search to the export."""

import re
import runpy
import time
from pathlib import Path
from typing import Literal

import pytest

import metasearch
from metasearch.errors import Paused
from metasearch.evaluation import episode_host
from metasearch.evaluation.tool_monitor import Caller, ToolMonitor
from metasearch.runtime.tools import Toolbox, functions_in
from tests import letters
from tests.loopback import Answer, text_of
from tests.test_outside import documented, save


def tool_user(request):
    if observed := re.search(r"Observation: (\d+)", text_of(request)):
        return f"Answer: {observed[1]}"
    if "count(word: str, letter: str) -> int: How often" in text_of(request):
        return f'Action: count {{"word": "{letters.asked_word(request)}", "letter": "r"}}'
    return letters.worker(request)


@pytest.fixture
def data():
    return letters.write_csv("letters.csv", letters.rows(48))


@pytest.mark.heavy
def test_a_search_finds_a_design_that_uses_the_documented_tool_and_its_export_takes_it(cli, server, models, data):
    tools = save("tools.py", documented("tools.md", "python"))
    server.script = lambda request: "No code." if request["model"] == "writer" else tool_user(request)

    finished = cli("search", data, *models, "--tools", tools, "--max-designs", 9, "--json")

    assert (finished.json["verdict"], finished.json["winner"]["test_score"]) == ("gain", 1)
    assert "will call them many times" in finished.err
    assert "count(word: str" in text_of(server.to("writer")[0])
    agent = runpy.run_path(finished.json["export"])["run"]
    assert agent("Count each r in terror", tools=functions_in(tools)) == "3"
    with pytest.raises(ValueError, match="needs the tools count"):
        agent("Count each r in terror")


def test_only_a_files_own_public_functions_are_tools_and_only_fitting_calls_reach_them():
    source = """
from os.path import exists
def _secret(): return "hidden"
async def double(number: int): return {"twice": 2 * number}
def leave(): raise SystemExit(1)
"""
    toolbox = Toolbox(functions_in(save("tools.py", source)))

    assert toolbox.descriptions == {"double": "double(number: int)", "leave": "leave()"}
    assert toolbox.call("double", {"number": "4"}) == '{"twice": 8}'
    for name, args in [("double", {"number": "x"}), ("double", {"other": 1}), ("_secret", {}), ("leave", {})]:
        assert toolbox.call(name, args).startswith("Error: ")


@pytest.mark.parametrize(
    ("source", "named"), [(None, "There is no file"), ("import nowhere", "nowhere"), ("X = 1", "defines no function")]
)
def test_a_bad_tools_file_is_refused_before_any_call(cli, server, worker, data, source, named):
    if source:
        save("tools.py", source)
    assert named in cli("search", data, *worker, "--tools", "tools.py", status=2).err
    assert not server.requests


@pytest.mark.parametrize(
    ("calls", "status", "named"),
    [
        ([0, 9], 0, "no result in time"),
        ([9], 3, "does not answer"),
        ([0, 9, 9], 0, "2 tool calls have timed out"),
        ([-1], 3, "lost"),
    ],
)
def test_a_slow_call_is_abandoned_and_a_tool_that_is_down_pauses_the_run(
    cli, worker, monkeypatch, calls, status, named
):
    monkeypatch.setattr(episode_host, "TOOL_SECONDS", 0.5)
    tools = save("tools.py", "import time\ndef wait(s):\n    if s < 0: raise ConnectionError\n    time.sleep(s)")
    design = save("waiter.py", f"def workflow(ctx): return [ctx.call('wait', s=s) for s in {calls}][-1]")
    data = letters.write_csv("one.csv", letters.rows(1))

    finished = cli("evaluate", design, data, *worker, "--tools", tools, "--json", status=status)
    assert named in finished.out and finished.json["rows"] == (not status)


WAITER = "import time\ndef wait(s):\n    time.sleep(s)\n    return 'done'"


@pytest.mark.parametrize("calls", [[0, 9, 9], [9, 9]])
def test_a_design_that_makes_a_tool_time_out_fails_and_the_search_goes_on(cli, worker, monkeypatch, calls):  # F43
    monkeypatch.setattr(episode_host, "TOOL_SECONDS", 0.2)
    design = save("waiter.py", f"def workflow(ctx): return [ctx.call('wait', s=s) for s in {calls}][-1]")
    flags = ["--tools", save("tools.py", WAITER), "--start", design, "--max-designs", 3, "--json"]

    result = cli("search", letters.write_csv("t.csv", letters.rows(12)), *worker, *flags).json

    assert (result["status"], result["designs"]) == ("finished", 3)
    assert result["start"]["failed"] == result["test_rows"]


def test_a_tool_that_keeps_a_second_design_waiting_is_taken_to_be_down():  # F43
    monitor = ToolMonitor()

    def time_out(design, row, answers_at_start):
        monitor.timed_out("wait", Caller(design, row, trusted=False), answers_at_start)
        monitor.check("wait", 60)

    time_out("first", "a", 0)
    monitor.answered("wait")
    time_out("slow while others were answered", "a", 0)
    time_out("second", "a", 1)
    time_out("second", "b", 1)

    with pytest.raises(Paused, match="does not answer"):
        time_out("third", "a", 1)


@pytest.mark.parametrize("answers_left", [0, 3])
def test_a_tool_that_stops_answering_during_the_test_is_no_score(server, monkeypatch, answers_left):
    monkeypatch.setattr(episode_host, "TOOL_SECONDS", 0.3)
    left = [10**6]

    def count(word: str) -> int:
        left[0] -= 1
        time.sleep(2 if left[0] < 0 else 0)
        return word.count("r")

    server.script = lambda request: Answer("Answer: 99", seconds=0.2 * ("Error" in text_of(request)))
    design = "def workflow(ctx):\n    n = ctx.call('count', word=ctx.task.split()[-1])\n    ctx.llm(n)\n    return n"
    flags = {"model": "openai/worker", "api_base": server.url, "price": "1,2", "max_designs": 2, "hold": True}
    common = {"tools": [count], "progress": False}
    metasearch.search(letters.write_csv("t.csv", letters.rows(30)), start=save("d.py", design), **flags, **common)

    left[0] = answers_left
    assert metasearch.finish(**common).status == "paused"

    left[0] = 10**6
    result = metasearch.resume(**common)
    assert (result.verdict, result.winner.test_score) == ("gain", 1)


def test_a_functions_signature_becomes_its_schema():
    def book(city: str, nights: int = 1, *, room: Literal["single", "double"], agent: Path | object = None):
        """Book a hotel."""

    spec = Toolbox([book]).specs["book"]
    properties = spec["parameters"]["properties"]

    assert (spec["name"], spec["description"], spec["parameters"]["required"]) == (
        "book",
        "Book a hotel.",
        ["city", "room"],
    )
    assert (properties["city"], properties["nights"]) == ({"type": "string"}, {"type": "integer", "default": 1})
    assert (properties["room"]["enum"], "agent" in properties) == (["single", "double"], True)
