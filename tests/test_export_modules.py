"""An exported module is one that an engineer would merge and run in production."""

import asyncio
import json
import runpy
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from metasearch.design import Design
from metasearch.export import design_in
from metasearch.export.reading import read_export
from metasearch.home import Home
from metasearch.runtime.recall import Example, Memory
from metasearch.store import Store
from tests import helpdesk, letters
from tests.exporting import exported
from tests.loopback import Answer, Failure, Loopback, text_of
from tests.test_outside import save

PROMPT = "You triage support tickets for a shop. Recall our policy, then reply with one word."
TICKET = "Hello, I was charged twice."
# One that is a single request, one with code of its own, and one that needs the whole runtime.
WITH_EFFORT = Design("def workflow(ctx):\n    return ctx.llm(ctx.task, system=ctx.instructions, effort=None)\n")
FORMS = {"request": {}, "code": {"memory": "retrieved"}, "runtime": {"design": WITH_EFFORT}}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture
def searched(cli, server, worker):
    server.script = lambda request: "billing"
    letters.write_csv("tickets.csv", helpdesk.rows(96))
    flags = ("--prompt", save("prompt.txt", PROMPT), "--max-designs", 1, "--json")
    result = cli("search", "tickets.csv", *worker, *flags).json
    server.requests.clear()
    return result


@pytest.fixture
def waits(monkeypatch):
    """The waits of half a second or more, which are skipped."""
    skipped, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: skipped.append(seconds) if seconds >= 0.5 else sleep(seconds))
    return skipped


@pytest.mark.parametrize(("modules", "most"), [({}, 200), ({"memory": "fixed"}, 200), ({"memory": "retrieved"}, 365)])
def test_a_simple_design_is_a_short_module_with_no_code_in_strings(searched, modules, most):
    agent = exported(**modules)
    text = Path("agent.py").read_text()

    assert text.count("\n") <= most
    assert "exec(" not in text and "DESIGN" not in agent
    assert agent["run"](TICKET) == "billing"


@pytest.mark.lengthy
def test_each_form_passes_mypy(searched):
    for name, form in FORMS.items():
        exported(path=f"{name}_form.py", **form)
    # benchmarks/exports.py follows litellm's types too, which takes minutes.
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--disable-error-code", "import-not-found"]

    checked = subprocess.run([*command, *map(str, Path().glob("*_form.py"))], capture_output=True, text=True)

    assert checked.stdout.strip() == "Success: no issues found in 3 source files"


@pytest.mark.parametrize(
    "source",
    [
        "SEEN = []\ndef workflow(ctx):\n    SEEN.append(1)\n    return ctx.llm(f'''calls\n so far: {len(SEEN)}''')\n",
        "N = 0\ndef workflow(ctx):\n    global N\n    N += 1\n    return ctx.llm(f'calls\\n so far: {N}')\n",
        "def run(n): return f'calls\\n so far: {n}'\nMODEL = 1\ndef workflow(ctx): return ctx.llm(run(MODEL))\n",
    ],
    ids=["a list", "a global", "the module's own names"],
)
def test_each_input_gets_the_design_afresh_and_it_can_be_read_back(searched, server, source):
    run = exported(Design(source))["run"]

    assert [run("one"), run("two")] == ["billing", "billing"]
    assert list(map(text_of, server.requests)) == ["calls\n so far: 1"] * 2
    assert Design(design_in(Path("agent.py").read_text())).id == Design(source).id


def test_rows_leave_only_if_the_design_reads_them(searched):  # F46
    says_recall = Design("def workflow(ctx):\n    # ctx.recall\n    return ctx.llm('recall ' + ctx.task)\n")
    exported(memory="retrieved")
    assert Path("agent.rows.db").exists()

    exported(says_recall)

    assert "on order" not in Path("agent.py").read_text()
    assert not Path("agent.rows.db").exists()


def test_a_file_of_rows_recalls_what_the_search_did_and_is_missed_by_name(searched):
    stored = exported(memory="retrieved")["MEMORY"]
    with Store() as archive:
        rows = [Example(*row) for row in archive.snapshot(archive.searches()[0].snapshot_id)]

    for query in (TICKET, "", "naïve 顧客", rows[3].input):
        assert stored.recall(query, 5, asked=query) == Memory(rows).recall(query, 5, asked=query)
    Path("agent.rows.db").unlink()
    ended = subprocess.run([sys.executable, "agent.py", TICKET], capture_output=True, text=True)
    assert ended.returncode == 1 and "Put agent.rows.db beside it" in ended.stderr


def test_another_file_with_the_name_of_the_rows_is_left_alone(cli, searched):
    Path("agent.rows.db").write_text("mine")

    with pytest.raises(Exception, match="is not an export's rows"):
        exported(memory="retrieved")
    exported()

    assert Path("agent.rows.db").read_text() == "mine"


@each_form
def test_it_outlasts_rate_limits_and_outages_but_not_a_wrong_key(searched, server, waits, form):  # F47
    run = exported(**form)["run"]
    server.script = lambda request: "billing" if sum(waits) >= 20 else Failure(429, "Slow down")
    assert run(TICKET) == "billing"

    replies = iter([Failure(529, "Overloaded"), Failure(429, "Slow down", {"retry-after": "7"}), "shipping"])
    server.script = lambda request: next(replies)
    assert run(TICKET) == "shipping"
    assert 7 <= waits[-1] < 9

    for failure, options, attempts in ((Failure(503, "Down"), {"retries": 2}, 3), (Failure(401, "Bad key"), {}, 1)):
        server.requests.clear()
        server.script = lambda request, failure=failure: failure
        with pytest.raises(Exception, match=failure.message):
            run(TICKET, **options)
        assert len(server.requests) == attempts


@each_form
def test_a_call_that_takes_too_long_is_sent_again(searched, server, waits, form):
    run = exported(**form)["run"]
    replies = iter([Answer("shipping", seconds=0.45), "billing"])
    server.script = lambda request: next(replies, "billing")

    assert run(TICKET, timeout=0.2) == "billing"


@each_form
def test_a_missing_key_is_reported_at_once(searched, monkeypatch, waits, form):
    run = exported(**form)["run"]
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("it looked up a host"))

    with pytest.raises(Exception, match="OPENAI_API_KEY"):
        run(TICKET, model="openai/gpt-4o-mini")
    assert not waits


@each_form
def test_the_address_in_the_environment_comes_before_the_searchs_own(searched, server, monkeypatch, form):
    run = exported(**form)["run"]
    production = Loopback(lambda request: "technical")
    monkeypatch.setenv("OPENAI_BASE_URL", production.url)
    try:
        assert (run(TICKET), run(TICKET, api_base=server.url)) == ("technical", "billing")
    finally:
        production.stop()


@each_form
def test_a_script_says_so_when_it_reads_no_answer(searched, server, monkeypatch, capsys, form):
    exported(**form)
    server.script = lambda _: "I do not know."
    monkeypatch.setattr(sys, "argv", ["agent.py", TICKET])

    runpy.run_path("agent.py", run_name="__main__")

    assert tuple(capsys.readouterr()) == ("\n", "No answer could be read in the model's reply.\n")


@each_form
def test_an_argument_with_no_effect_says_so(searched, form):
    run = exported(**form)["run"]

    with pytest.warns(UserWarning, match="allow_code"):
        assert run(TICKET, allow_code=True) == "billing"


@each_form
def test_a_result_is_parsed_and_checked_where_there_is_a_schema(cli, server, worker, form):
    schema = {"type": "object", "properties": {"queue": {"enum": ["billing", "shipping", "technical"]}}}
    rows = [row | {"queue": json.dumps({"queue": row["queue"]})} for row in helpdesk.rows(48)]
    server.script = lambda request: '{"queue": "billing"}'
    flags = ("--schema", save("schema.json", json.dumps(schema)), "--max-designs", 1)
    cli("search", letters.write_csv("t.csv", rows), *worker, *flags)
    run_parsed = exported(**form)["run_parsed"]

    assert run_parsed(TICKET) == {"queue": "billing"}
    server.script = lambda request: '{"queue": "sales"}'
    with pytest.raises(ValueError, match="sales"):
        run_parsed(TICKET)


def test_an_edited_export_is_never_lost(cli, searched):
    module = Path("agent.py")
    cli("export")
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    assert cli("export", "--json").json["backup"] is None
    edited = module.read_text().replace("one word", "a single word")
    module.write_text(edited)

    assert "was edited" in cli("export", status=2).err
    assert module.read_text() == edited
    assert "kept as" in cli("export", "--force").out
    assert Path("agent.py.bak").read_text() == edited
    assert "one word" in module.read_text()


@each_form
def test_a_cancelled_arun_sends_no_further_request(searched, server, form, waits):
    agent = exported(**form)

    async def cancelled():
        loop, running = asyncio.get_running_loop(), asyncio.create_task(agent["arun"](TICKET))
        done = threading.Event()
        running.add_done_callback(lambda _: done.set())

        def cancel_and_fail(request):
            loop.call_soon_threadsafe(running.cancel)
            done.wait(10)
            return Failure(503, "Overloaded.")

        server.script = cancel_and_fail
        await asyncio.wait([running])

    asyncio.run(cancelled())  # it waits for the thread too

    assert len(server.requests) == 1


def test_an_export_under_a_licence_and_on_another_model_is_read_as_it_stands(searched):
    module = Path(searched["export"])
    module.write_text(
        '# Copyright.\n"""Triage."""\n\n' + module.read_text().replace("MODEL = 'openai/worker", "MODEL = 'a/b")
    )

    info = read_export(module)

    assert (info.model, info.run, info.target) == ("a/b", searched["run"], "queue")


def test_force_keeps_the_rows_of_an_edited_export_and_they_count_as_seen(cli, searched, monkeypatch):
    monkeypatch.setattr("metasearch.export.reading.MAX_SEEN_ROWS", 0)
    exported(memory="retrieved")
    rows = Path("agent.rows.db").read_bytes()
    assert len(read_export(Path("agent.py")).seen) == 48
    Path("agent.py").write_text(Path("agent.py").read_text() + "# Reviewed.\n")

    cli("export", "--force")

    assert Path("agent.rows.db.bak").read_bytes() == rows


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'content': text", "'content': text + '!'", "can take only its prompt"),
        ("INPUTS = ", "INPUTS = 5  # ", "no longer"),
    ],
)
def test_a_search_refuses_an_edit_to_an_export_that_it_cannot_take(cli, searched, worker, old, new, message):
    module = Path(searched["export"])
    module.write_text(module.read_text().replace(old, new))

    assert message in " ".join(cli("search", "tickets.csv", *worker, "--start", module, status=2).err.split())


def test_rows_that_an_export_was_chosen_on_stay_out_of_the_test_in_another_archive(cli, searched, worker):
    letters.write_csv("tickets.csv", helpdesk.rows(144))
    info = read_export(Path(searched["export"]))

    cli("search", "tickets.csv", *worker, "--start", searched["export"], "--max-designs", 2, "--runs-dir", "clone")

    with Store(Home(Path("clone"))) as archive:
        [run] = archive.searches()
        tested = {episode.input for episode in archive.episodes(run.id) if episode.split == "test"}
    assert len(info.seen) == 72 and len(tested) >= 30 and not any(map(info.has_seen, tested))


def test_check_fails_an_agent_that_ends_in_an_error_on_every_row(cli, searched, worker):
    module = Path(searched["export"])
    module.write_text(module.read_text().replace("reply.choices[0]", "reply.choices[1]"))

    result = cli("check", module, "tickets.csv", *worker[2:], "--limit", 3, status=1)

    assert "every row" in " ".join(result.out.split())


def test_evaluate_says_what_it_replaced_in_an_export(cli, searched, worker):
    said = " ".join(cli("evaluate", searched["export"], "tickets.csv", *worker, "--limit", 2).err.split())

    assert "its prompt of 15 words" in said and "metasearch check" in said


def test_a_search_goes_on_from_an_export_with_its_prompt(cli, searched, server, worker):
    module = Path(searched["export"])
    module.write_text(module.read_text().replace("one word", "a single word"))

    cli("search", "tickets.csv", *worker, "--start", module, "--max-designs", 2)

    edited = PROMPT.replace("one word", "a single word")
    answering = [text for text in map(text_of, server.requests) if not text.startswith("You design LLM agents")]
    assert answering and all(text.startswith(edited) for text in answering)
