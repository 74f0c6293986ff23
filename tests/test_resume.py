"""A run that stops early loses nothing."""

import json
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from metasearch.api import searches
from metasearch.home import Home
from metasearch.loop.observer import Observer
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits
from metasearch.models.options import ModelOptions
from metasearch.runtime.litellm_setup import load_litellm
from metasearch.store import Store, databases
from metasearch.tasks import TaskOptions
from tests import letters
from tests.loopback import Answer, Failure, text_of


def record(runs_dir):
    with Store(runs_dir) as archive:
        return [(t.design_id, t.status, t.score, t.rows) for t in archive.trials(archive.searches()[0].id)]


@pytest.fixture
def data():
    return letters.write_csv("letters.csv", letters.rows(48))


@pytest.fixture
def unbroken(cli, server, models, data):
    result = cli("search", data, *models, "--max-designs", 5, "--runs-dir", "unbroken", "--json").json
    server.requests.clear()
    server.bill = 0
    return result


@pytest.mark.parametrize("share", [0, 0.4, 0.95])
def test_an_outage_pauses_the_run_and_is_never_a_score(cli, server, models, data, unbroken, share):
    working = server.script
    server.script = lambda r: Failure(503, "Down.") if len(server.requests) > share * unbroken["calls"] else working(r)

    paused = cli("search", data, *models, "--max-designs", 5, "--json", status=3)
    assert (paused.json["status"], paused.json["verdict"]) == ("paused", None)
    assert paused.json["winner"]["test_score"] is None
    assert "metasearch resume" in paused.err
    assert "no winner yet" in cli("export", status=2).err

    server.script = working
    resumed = cli("resume", "--json").json
    assert record("runs") == record("unbroken")
    assert resumed["spent_usd"] == pytest.approx(server.bill) == unbroken["spent_usd"]
    assert (resumed["gain"], resumed["test_openings"]) == (unbroken["gain"], 1)
    assert cli("resume", "--json").json == resumed


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
@pytest.mark.lengthy
def test_a_search_that_is_stopped_resumes_to_the_same_result(cli, server, models, data, unbroken, number, status):
    working, midway, go_on = server.script, threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) == unbroken["calls"] // 2:
            midway.set()
            go_on.wait(60)
        return working(request)

    server.script = script
    command = [sys.executable, "-m", "metasearch", "search", data, *models, "--max-designs", "5"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as search:
        assert midway.wait(120)
        assert "Another process is running" in cli("resume", status=2).err
        go_on.set()
        search.send_signal(number)
        assert "Traceback" not in search.communicate()[1]
    assert search.returncode == status

    resumed = cli("resume", "--json").json
    assert resumed["gain"] == unbroken["gain"]
    assert record("runs") == record("unbroken")
    assert resumed["spent_usd"] >= server.bill - 1e-9
    assert len(server.requests) - unbroken["calls"] <= (8 if number == signal.SIGKILL else 0)


def test_a_changed_file_is_not_resumed(cli, server, models, data):
    server.script = lambda request: Failure(401, "Bad key.")
    cli("search", data, *models, status=3)
    letters.write_csv(data, letters.rows(100))

    assert "has changed since" in cli("resume", status=2).err


@pytest.mark.heavy
def test_ctrl_c_after_a_failed_proposal_resumes_to_the_same_counts(cli, server, models, data):
    def search(folder, interrupt_at, status):
        server.requests.clear()
        world = letters.world(lambda request: "No code here.")

        def script(request):
            if len(server.requests) == interrupt_at:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return world(request)

        server.script = script
        return cli("search", data, *models, "--max-designs", 4, "--runs-dir", folder, "--json", status=status).json

    whole = search("unbroken", None, 0)
    search("runs", whole["calls"] - 16, 3)

    assert cli("resume", "--json").json["spent_usd"] == whole["spent_usd"]
    assert record("runs") == record("unbroken")
    assert [status for _, status, *_ in record("runs")].count("rejected") == 1


def test_a_full_disk_pauses_the_run(cli, server, models, data, unbroken, monkeypatch):
    def small_disk(connection, _):
        configure(connection, _)
        connection.execute("PRAGMA max_page_count=32")

    configure = databases._configure
    with monkeypatch.context() as patch:
        patch.setattr(databases, "_configure", small_disk)
        paused = cli("search", data, *models, "--max-designs", 5, "--json", status=3).json
    assert "disk is full" in paused["stop_reason"]
    assert 0 < len(server.requests) < unbroken["calls"]

    assert cli("resume", "--json").json["spent_usd"] >= server.bill - 1e-9
    assert record("runs") == record("unbroken")


@pytest.mark.heavy
def test_a_larger_budget_extends_a_finished_run_and_its_verdict_is_reused(cli, server, worker, data):
    first = cli("search", data, *worker, "--strategy", "random", "--budget", 0.009, "--json").json

    assert "whole budget" in cli("resume", "--budget", 0.001, status=2).err
    assert cli("resume", "--time", "1h", "--json").json == first
    extended = cli("resume", "--budget", 0.02, "--json")

    assert first["spent_usd"] < extended.json["spent_usd"] == pytest.approx(server.bill)
    assert server.bill <= 0.02
    assert extended.json["designs"] > first["designs"]
    assert extended.json["test_rows"] >= first["test_rows"]
    assert (extended.json["run"], extended.json["test_openings"]) == (first["run"], 2)
    assert "has opened its test rows 2 times" in extended.err


@pytest.mark.heavy
def test_three_designs_and_then_two_more_are_the_five_of_one_run(cli, server, models, data):
    flags = [*models, "--warmup", 0, "--max-designs"]
    cli("search", data, *flags, 5, "--runs-dir", "unbroken")
    cli("search", data, *flags, 3)

    assert cli("resume", "--max-designs", 5, "--json").json["designs"] == 5
    assert record("runs") == record("unbroken")


@pytest.mark.heavy
def test_two_searches_share_an_archive(server, data):
    """Both make the same calls at the same time, and so race to store them."""
    model = ModelOptions("openai/worker", server.url, (1, 2))
    settings = Settings(TaskOptions(str(data)), model, limits=Limits(designs=3), strategy="random")
    load_litellm()

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: searches.search(settings, Home.of(), Observer()), range(2)))

    assert [result["status"] for result in results] == ["finished"] * 2
    assert results[0]["gain"] == results[1]["gain"]
    assert sum(result["spent_usd"] for result in results) == pytest.approx(server.bill)


def test_a_trace_is_in_the_designs_order_whatever_order_its_calls_end_in(cli, server, worker):
    server.script = lambda request: Answer("1", seconds=0.3 * (text_of(request) == "slow"))
    Path("d.py").write_text(
        "def workflow(ctx): return ctx.llm('first') + ctx.map(ctx.llm, ['slow', 'quick'])[0] + ctx.llm('last')"
    )

    cli("evaluate", "d.py", letters.write_csv("one.csv", letters.rows(1)), *worker)

    with sqlite3.connect("runs/archive.db") as connection:
        trace = json.loads(connection.execute("SELECT trace FROM episode").fetchone()[0])
    assert list(map(text_of, trace)) == ["first", "slow", "quick", "last"]
