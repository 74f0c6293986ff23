"""A run that stops early loses nothing."""

import signal
import subprocess
import sys
import threading

import pytest

from metasearch.store import Archive
from tests import letters
from tests.loopback import Failure


def record(runs_dir):
    with Archive(runs_dir) as archive:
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


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 3), (signal.SIGKILL, -9)])
def test_a_search_that_is_stopped_resumes_to_the_same_result(cli, server, models, data, unbroken, number, status):
    working, midway = server.script, threading.Event()

    def script(request):
        if len(server.requests) == unbroken["calls"] // 2:
            midway.set()
        return working(request)

    server.script = script
    command = [sys.executable, "-m", "metasearch", "search", data, *models, "--max-designs", "5"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as search:
        assert midway.wait(120)
        search.send_signal(number)
        assert "Traceback" not in search.communicate()[1]
    assert search.returncode == status

    assert cli("resume", "--json").json["gain"] == unbroken["gain"]
    assert record("runs") == record("unbroken")


def test_a_changed_file_is_not_resumed(cli, server, models, data):
    server.script = lambda request: Failure(401, "Bad key.")
    cli("search", data, *models, status=3)
    letters.write_csv(data, letters.rows(100))

    assert "has changed since" in cli("resume", status=2).err
