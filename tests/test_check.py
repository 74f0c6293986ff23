"""`check` scores an agent exactly as it is shipped, and its exit status says whether the agent has got worse."""

import contextlib
import gzip
import json
import os
import runpy
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

import metasearch
from benchmarks import check_power
from metasearch.models.embedded import EmbeddedServer
from metasearch.runtime.litellm_setup import load_litellm
from metasearch.wording.check import broken_title
from tests import letters
from tests.conftest import ROOT
from tests.loopback import Answer, Failure, text_of
from tests.release import world

RELEASE = ROOT / "tests" / "release" / "bc0076d"
CAREFUL = "Count with care."
AWKWARD = "a | b `c` <img src=x> [d](e) @f ]]> \x00\x1b[31m \ufffe\n# g"
PROGRAM = """
import json, os, urllib.request

def answer(text, system="Count with care."):
    body = {"model": "worker", "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(address, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

def hasty(text):
    return answer(text, "Guess.")
"""
DOORS = """
class Doors:
    def __init__(self, example):
        self.right = "open " + example["input"][-1]

    def reset(self):
        return "There are four doors."

    def step(self, action):
        return "It opens.", float(action == self.right), True, False, {}

environment = Doors

def examples():
    return [{"input": f"Open door {number}"} for number in range(4)]
"""
STUBBORN = """
def run(text, **_):
    import litellm
    for _ in range(1000):
        try:
            messages = [{{"role": "user", "content": text}}]
            reply = litellm.completion("openai/worker", messages, api_base={url!r}, max_tokens=10, num_retries=5)
            return reply.choices[0].message.content.removeprefix("Answer: ")
        except {caught}:
            pass
    return "0"
"""


def counter(request):
    """It is right if it is told to take care or is shown the word spelled out, unless it is the weak model."""
    word = letters.asked_word(request)
    is_helped = CAREFUL in text_of(request) or "-".join(word) in text_of(request)
    return f"Answer: {word.count('r') + (not is_helped or request['model'] == 'weak')}"


def save_request(name, system=CAREFUL, turns=(), **settings):
    messages = [{"role": "system", "content": system}, *turns]
    Path(name).write_text(json.dumps({"model": "worker", "messages": messages, "max_tokens": 20, **settings}))
    return name


def old_export(name="agent.py"):
    Path(name).write_bytes(gzip.decompress((RELEASE / f"{name}.gz").read_bytes()))
    return name


@pytest.fixture
def rows():
    return letters.rows(220)[200:]


@pytest.fixture
def check(cli, server, rows):
    """Runs the command on twenty rows that no search has seen."""
    server.script = counter
    letters.write_csv("new.csv", rows)

    def run(*arguments, data="new.csv", price=("--price", "1,2"), status=0):
        return cli("check", *arguments, data, "--api-base", server.url, *price, "--json", status=status)

    return run


@pytest.mark.end_to_end
def test_an_old_export_sends_its_own_requests_afresh_and_nothing_is_stored(check, server, rows):
    litellm = load_litellm()
    completion = litellm.completion
    result = check(old_export(), "--against", "agent.py", "--fail-under", 1).json
    checked, bill = list(server.requests), server.bill
    server.requests.clear()
    runpy.run_path("agent.py")["run"](rows[0]["question"], api_base=server.url)

    assert (result["status"], result["models"][0]["agent"]["score"], result["metric"]) == ("passed", 1, "number")
    assert len(checked) == 40 and checked.count(server.requests[0]) == 2
    assert result["spent_usd"] == pytest.approx(bill)
    assert result["models"][0]["agent"]["usd_per_input"] == pytest.approx(bill / 40)
    assert sorted(os.listdir()) == ["agent.py", "new.csv"] and litellm.completion is completion


def test_a_new_export_keeps_its_prompt_and_the_rows_that_chose_it_are_apart(cli, check, server, models, data, rows):
    Path("prompt.txt").write_text("Count the letters, as our style guide says.")
    server.script = letters.world()
    cli("search", data, *models, "--prompt", "prompt.txt", "--max-designs", 2)
    cli("export", "-o", "agent.py")
    splits = cli("inspect", data, "--json").json["splits"]
    server.requests.clear()

    result = check("agent.py", data=letters.write_csv("grown.csv", [*letters.rows(), *rows])).json

    assert all("as our style guide says" in text_of(request) for request in server.requests)
    assert (len(server.requests), result["models"][0]["agent"]["score"]) == (140, 1)
    assert splits["train"] < result["seen_rows"] <= splits["train"] + splits["validation"]
    assert result["judged_rows"] == 140 - result["seen_rows"]


def test_an_old_export_is_given_its_tools(check, server):
    server.script = world.script
    shutil.copy(RELEASE / "programs" / "stock.py", ".")
    result = check(old_export("stock_agent.py"), "--limit", 4, data="stock.py").json
    assert (result["models"][0]["agent"]["score"], result["metric"]) == (1, "number")

    server.requests.clear()
    assert "needs the tools" in check("stock_agent.py", "--metric", "number", status=2).err
    assert server.requests == []


@pytest.mark.end_to_end
def test_a_request_is_sent_exactly_and_read_by_its_schema(check, server, rows):
    schema = {"type": "object", "properties": {"why": {"type": "string"}, "answer": {"type": "integer"}}}
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    server.script = lambda request: json.dumps({"answer": letters.asked_word(request).count("r"), "why": "99"})

    result = check(save_request("agent.json", response_format=form, temperature=0.3), "--concurrency", 1).json

    body = json.loads(Path("agent.json").read_text())
    body["messages"].append({"role": "user", "content": rows[0]["question"]})
    assert server.requests[0] == body
    assert result["models"][0]["agent"]["score"] == 1


def test_a_low_score_and_a_clear_loss_are_regressions_but_one_broken_row_is_not(check, server, rows):
    old, new = save_request("old.json"), save_request("new.json", "Guess.")
    lost = check(new, "--against", old, status=1)
    (model,) = lost.json["models"]
    assert (model["lost"], model["too_low"], model["difference"]["mean"], len(model["broken"])) == (True, False, -1, 20)
    assert rows[0]["question"] in lost.err and "loses to old.json" in lost.err
    assert check(old, "--against", new).json["models"][0]["broken"] == []

    def slips(request):
        is_slip = "Guess." in text_of(request) and rows[3]["question"] in text_of(request)
        return f"Answer: {letters.asked_word(request).count('r') + is_slip}"

    server.script = slips
    (broken,) = check(new, "--against", old, "--fail-under", 0.95).json["models"][0]["broken"]
    assert (broken["input"], broken["against_answer"]) == (rows[3]["question"], str(rows[3]["answer"]))
    assert "95.0%, which is under 96%" in check(new, "--fail-under", 0.96, status=1).err


def test_several_models_make_one_paired_table(check, server):
    flags = ["--model", "openai/worker", "--model", "weak", "--against", save_request("old.json", "Guess.")]
    prices = ["--price", "worker=1,2", "--price", "weak=0,0"]
    finished = check(old_export(), *flags, "--fail-under", 0.5, price=prices, status=1)
    strong, weak = finished.json["models"]

    assert [(each["agent"]["score"], each["against"]["score"]) for each in (strong, weak)] == [(1, 0), (0, 0)]
    assert (strong["too_low"], weak["too_low"], strong["agent"]["from_first"]) == (False, True, None)
    assert (weak["agent"]["from_first"]["mean"], weak["agent"]["usd_per_input"]) == (-1, 0)
    assert (len(server.to("worker")), len(server.to("weak"))) == (40, 40)
    assert finished.json["spent_usd"] == pytest.approx(server.bill) and "vs first model" in finished.err


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["agent.json", "--fail-under", "85"], "For 85%, pass 0.85."),
        (["agent.json", "--model", "worker", "--model", "other"], "price of openai/other is unknown"),
        (["agent.json", "--against", "gone.py"], "There is no file gone.py"),
        (["notes.py"], "notes.py is not an export"),
        (["list.json"], "list.json is not a request"),
        (["agent.json", "--junit", "notes.py"], "Choose another name with --junit"),
        (["agent.json", "--markdown", "notes.py"], "Choose another name with --markdown"),
        (["agent.json", "--allow-code"], "--allow-code is only for a .py export"),
        (["agent.json", "--rubric", "It is polite."], "--judge-model"),
    ],
)
def test_bad_input_is_refused_before_any_spend(check, server, arguments, cure):
    save_request("agent.json")
    Path("notes.py").write_text("print('mine')")
    Path("list.json").write_text("[]")
    assert cure in check(*arguments, price=["--price", "worker=1,2"], status=2).err
    assert server.requests == [] and Path("notes.py").read_text() == "print('mine')"


@pytest.mark.parametrize("caught", ["Exception", "BaseException"])
def test_an_edited_export_cannot_outlast_the_budget_or_hide_an_outage(check, server, caught):
    text = Path(old_export()).read_text()
    Path("agent.py").write_text(text + STUBBORN.format(url=server.url, caught=caught))
    server.script = lambda request: f"Answer: {letters.asked_word(request).count('r')}"

    result = check("agent.py", "--budget", 0.0003, "--fail-under", 0, status=3).json
    agent = result["models"][0]["agent"]
    assert (result["status"], result["stop_reason"], agent["score"]) == ("stopped", "the budget limit was reached", 1)
    assert 0 < server.bill == pytest.approx(result["spent_usd"]) and server.bill <= 0.0003
    assert agent["unscored"] == 20 - agent["rows"] > 0

    server.requests.clear()
    server.script = lambda _: Failure(503, "down")
    (model,) = check("agent.py", "--concurrency", 1, "--fail-under", 0.5, status=3).json["models"]
    assert (len(server.requests), model["agent"]["score"], model["too_low"], model["broken"]) == (4, None, False, [])


def test_an_interruption_gives_no_verdict(check, server):
    def interrupted(request):
        if len(server.requests) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return Answer(counter(request), seconds=0.05)

    server.script = interrupted
    result = check(save_request("agent.json"), "--concurrency", 1, "--junit", "out.xml", status=3).json
    assert (result["stop_reason"], ElementTree.parse("out.xml").getroot().get("errors")) == ("it was interrupted", "1")


@pytest.mark.end_to_end
def test_passing_faults_are_retried_and_a_refused_row_is_a_miss(check, server, rows):
    def flaky(request):
        if rows[0]["question"] in text_of(request):
            return Failure(400, "This model's maximum context length is 10 tokens.")
        return Failure(503, "busy") if len(server.requests) in (4, 9) else counter(request)

    server.script = flaky
    (model,) = check(old_export(), "--concurrency", 1).json["models"]
    assert (model["agent"]["score"], model["agent"]["errors"]) == (0.95, 1)
    assert "maximum context length" in model["broken"][0]["error"]


@pytest.mark.end_to_end
def test_a_judge_is_paid_for_once_and_is_no_part_of_the_agents_cost(check, server):
    def judged(request):
        if request["model"] != "writer":
            return counter(request)
        seal = text_of(request).partition('"seal": "')[2][:16]
        return json.dumps({"reason": "It is so.", "met": "prompt to a model" in text_of(request), "seal": seal})

    server.script = judged
    judge = ["--rubric", "It asks a model.", "--judge-model", "openai/writer", "--judge-price", "10,30"]
    result = check(old_export(), *judge, "--limit", 3).json
    agent = result["models"][0]["agent"]
    assert (agent["score"], len(server.to("writer")), result["spent_usd"]) == (1, 3, pytest.approx(server.bill))
    assert 3 * agent["usd_per_input"] < server.bill / 10


def test_programs_share_no_replies_and_one_budget(check, server):
    Path("app.py").write_text(PROGRAM)
    flags = ["--limit", 8, "--concurrency", 2]
    same = check("--program", "app.py:answer", "--against", "app.py:answer", *flags).json
    assert (same["models"][0]["agent"]["score"], len(server.requests)) == (1, 16)
    assert same["spent_usd"] == pytest.approx(server.bill) and not Path("runs").exists()

    against = ["--program", "app.py:hasty", "--against", save_request("old.json"), *flags]
    assert check(*against, status=1).json["models"][0]["difference"]["mean"] == -1
    assert check("old.json", "--against", "app.py:answer", *flags, "--budget", 0.001, status=3).json["spent_usd"] > 0


def test_quoted_rows_are_counted_apart_unless_too_few_others_are_left(check, server, rows):
    def turns(quoted):
        return [{"role": "user", "content": row["question"]} for row in rows[:quoted]]

    def remembers(request):
        word = letters.asked_word(request)
        return f"Answer: {word.count('r') + (text_of(request).count(word) == 1)}"

    server.script = remembers
    finished = check(save_request("agent.json", turns=turns(8)), "--fail-under", 0.3, status=1)
    agent = finished.json["models"][0]["agent"]
    assert (agent["score"], agent["rows"], agent["seen_score"]) == (0, 12, 1) and "8 seen" in finished.err
    assert 'Of the 20 rows, 8 are "seen": they may have gone into making the agent.' in finished.err

    some_seen = finished.json["models"][0] | {"broken": [{"seen": False}, {"seen": True}, {"seen": True}]}
    assert broken_title(some_seen, 10).endswith("missed 3 rows, counting 2 that were seen")

    finished = check(save_request("agent.json", turns=turns(15)), "--fail-under", 0.3)
    assert finished.json["models"][0]["agent"]["score"] == 0.75 and "Too few others are left" in finished.err


def test_reports_keep_any_text_as_text(server):
    server.script = lambda _: AWKWARD
    data = [{"input": f"{AWKWARD} {number}", "target": f"words {number}"} for number in range(3)]
    flags = {"api_base": server.url, "price": (1, 2), "metric": "exact", "junit": "out/j.xml", "markdown": "out/s.md"}
    for _ in range(2):  # the second replaces the first one's reports
        result = metasearch.check(save_request("<b>|.json"), data, fail_under=0.5, progress=False, **flags)

    assert isinstance(result, metasearch.CheckResult) and not result.passed and not Path("runs").exists()
    root = ElementTree.parse("out/j.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("2", "1", "0")
    assert root.find(".//failure").text.count("<img src=x>") == 6
    summary = Path("out/s.md").read_text()
    cell = "`` a \\| b `c` <img src=x> [d](e) @f ]]> \ufffd\ufffd[31m \ufffd # g"
    assert summary.count(cell) == 6 and "- On worker, \\<b\\>\\|.json scores 0.0%" in summary
    assert summary.index("scores 0.0%") < summary.index("| model |")


def test_the_decision_seldom_fails_an_unchanged_agent_and_catches_ten_points():
    assert check_power.share_failed(1500, 200, 0.3, 0, False) <= 0.03
    assert check_power.share_failed(300, 200, 0.1, 0.1, False) >= 0.8


@pytest.mark.end_to_end
def test_an_embedded_model_is_started_once_and_is_free(cli, server, data, monkeypatch):
    started = []

    def stand_in(name, _):
        started.append(name)
        return contextlib.nullcontext(EmbeddedServer(server.url, "own-key", "weights", 1, embeds=False))

    monkeypatch.setattr("metasearch.checking.metering.embedded_server", stand_in)
    agents = [old_export(), "--against", save_request("old.json")]
    result = cli("check", *agents, data, "--model", "local:some/repo", "--limit", 2, "--json").json

    assert (started, server.keys, len(server.to("local"))) == (["local:some/repo"], {"own-key"}, 4)
    assert (result["models"][0]["agent"]["score"], result["spent_usd"]) == (1, 0)


def test_an_export_is_scored_by_what_it_does_in_an_environment(check):
    Path("doors.py").write_text(DOORS)
    acts = "def run(text, environment, **_):\n    environment.reset()\n    environment.step('open 1')\n    return 'won'"
    Path("agent.py").write_text(f"{Path(old_export()).read_text()}\n{acts}")
    (model,) = check("agent.py", data="doors.py").json["models"]
    assert (model["agent"]["score"], model["broken"][0]["answer"]) == (0.25, "open 1")
