"""The archive's schema and its locks, on SQLite and on PostgreSQL."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psycopg
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import make_url, select
from sqlmodel import SQLModel
from starlette.testclient import TestClient

import metasearch
from metasearch.errors import InputError
from metasearch.home import Home
from metasearch.store import CachedResponse, Run, Store, databases, queries
from metasearch.web.server import Site
from tests import letters


def add_run(archive, name="run-1", **fields):
    archive.add_snapshot("none", [])
    empty = {"kind": "search", "created": 0, "settings": {}, "task": {}, "wire": {}, "snapshot_id": "none"}
    archive.save(Run(id=name, **empty | fields))


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(database):
    with Store() as archive, archive.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_an_archive_of_the_first_schema_is_upgraded_with_its_rows(database, monkeypatch):
    upgrade = command.upgrade
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
        with Store() as archive, archive.transaction() as connection:
            for statement in (
                "snapshot (id, rows) VALUES ('s', '[]')",
                "run (id, kind, created, status, settings, task, wire, snapshot_id, seconds, stop_reason, "
                "test_openings, result) VALUES ('r', 'search', 0, 'open', '{}', '{}', '{}', 's', 0, '', 0, '{}')",
                "trial (run_id, step, source, parents, operator, rationale, factors, description, status, score, rows, "
                "cost) VALUES ('r', 0, 'code', '[]', 'baseline', '', '{}', 'direct', 'led', 0.5, 4, 1)",
            ):
                connection.exec_driver_sql(f"INSERT INTO {statement}")

    with Store() as archive:
        assert [(t.score, t.notes, t.positions) for t in archive.trials("r")] == [(0.5, {}, [0, 1, 2, 3])]
        run, (trial,) = archive.find("r")[0], archive.trials("r")
        assert (run.paired, run.affordable_episodes) == (False, None)
        assert (trial.base, trial.gain, trial.gain_error, trial.expected_gain) == (None, None, None, 0)
        assert (trial.traced, trial.shown, trial.proposal_usage) == ({}, [], {})


def test_an_archive_from_a_later_release_is_refused(database):
    with Store() as archive, archive.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(InputError, match="newer metasearch"):
        Store()


def test_a_file_that_is_no_database_is_refused_and_kept():
    Path("archive.db").write_text("my notes " * 100)

    with pytest.raises(InputError, match="Cannot open"):
        Store(".")
    assert Path("archive.db").read_text() == "my notes " * 100


def test_a_migration_that_is_cut_short_leaves_nothing_half_made(database, monkeypatch):
    def cut_short(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.add_column", cut_short)
        Store()

    with Store() as archive:
        assert archive.searches() == []


@pytest.mark.parametrize("text", ["a\x00b", "\\u0000 \\\x00", "\ufdd0\ufdd1 \ufdd0\x00", "% _ ' \" 😀"])
def test_any_text_and_a_large_count_come_back_whole(database, text):
    counts = {"input_tokens": 2**40, "cached_tokens": 0, "output_tokens": 0, "seconds": 0.1 + 0.2}
    with Store() as archive:
        archive.save(CachedResponse(key="k", text=text, truncated=False, **counts))
        add_run(archive, task={"name": f"Tickets {text}", text: [text]}, stop_reason=text, tokens=2**40)

        assert archive.call("k").model_dump(include={"text", *counts}) == {"text": text, **counts}
        (run,) = queries.runs(archive, queries.Window("tICKETS", "task")).rows
        assert (run.task, run.stop_reason, run.tokens) == ({"name": f"Tickets {text}", text: [text]}, text, 2**40)


def test_a_run_has_one_owner_until_that_process_dies(database):
    holder = "from metasearch.store import Store\nwith Store().sole_owner('run-1'):\n print(flush=True); input()"
    with Store() as archive, subprocess.Popen([sys.executable, "-c", holder], stdin=-1, stdout=-1) as other:
        add_run(archive)
        other.stdout.readline()

        def listed():
            return [queries.runs(archive, queries.Window(), status).total for status in ("running", "stopped")]

        assert listed() == [1, 0]
        with pytest.raises(InputError, match="Another process"), archive.sole_owner("run-1"):
            pass
        other.kill()
        other.wait()
        assert any(listed() == [0, 1] for _ in range(500))
        with archive.sole_owner("run-1"):
            assert archive.is_held("run-1")
        assert not archive.is_held("run-1")


def test_several_users_search_and_browse_at_once_and_each_gets_their_own_latest_run(new_database, server):
    db, flags = new_database(), {"model": "openai/worker", "api_base": server.url, "price": (1, 2), "progress": False}
    site, statuses = TestClient(Site(Home(Path("reader"), db)).app(), base_url="http://localhost"), set()
    with ThreadPoolExecutor(2) as pool:
        searches = [
            pool.submit(metasearch.search, letters.rows(rows), runs_dir=user, db=db, max_designs=2, **flags)
            for user, rows in (("ann", 24), ("bob", 32))
        ]
        stamps = {site.get("/changes").text}
        while not all(search.done() for search in searches):
            statuses |= {site.get(page).status_code for page in ("/", "/designs?q=Direct&sort=-cost")}
            wait(searches, timeout=0.3)
    ann, bob = (search.result() for search in searches)

    assert statuses == {200} and site.get("/changes").text not in stamps
    assert ann.spent_usd + bob.spent_usd == pytest.approx(server.bill)
    assert [metasearch.Archive(user, db).result().run for user in ("ann", "bob")] == [ann.run, bob.run]
    with pytest.raises(InputError, match="was begun in reader"):
        metasearch.resume(runs_dir="reader", db=db)
    design = f"/runs/{ann.run}/designs/{ann.baseline.id}"
    pages = ["/?sort=gain", f"/runs/{bob.run}", design, f"{design}?q=%00&outcome=wrong", f"{design}/test/0"]
    assert [site.get(page).status_code for page in pages] == [200] * 5
    assert [site.get(f"{design}/test/{'9' * digits}").status_code for digits in (12, 5000)] == [404, 404]
    assert ann.winner("Count each r in terror") and not list(Path().glob("*/archive.db"))


def test_an_archive_is_copied_whole_and_its_run_goes_on_there(cli, new_database, server, models, data):
    db = new_database()
    cli("search", data, *models, "--max-designs", 2, "--hold")
    cli("evaluate", metasearch.Archive().design().id, data, *models[:6], "--limit", 2)

    def contents(home):
        with Store(home) as archive:
            tables = {
                t.name: [c for c in t.c if c is not t.c.get("id") or t.name != "charge"]
                for t in SQLModel.metadata.sorted_tables
            }
            return {name: sorted(map(repr, archive.read(select(*columns)))) for name, columns in tables.items()}

    assert [cli("archive", "copy", "--db", db, "--json").json[key] for key in ("runs", "skipped")] == [2, 2]
    assert contents(Home(Path("runs"), db)) == contents(Home(Path("runs")))
    assert all(contents(Home(Path("runs"))).values())
    assert cli("finish", "--db", db, "--json").json["status"] == "finished"
    assert "Name the database" in cli("archive", "copy", status=2).err


def test_a_lost_database_pauses_the_run_and_the_password_is_never_shown_or_stored(cli, new_database, server, models):
    db, data = new_database(), letters.write_csv("letters.csv", letters.rows(32))
    url, working = make_url(db), server.script
    search = ["search", data, *models, "--max-designs", 3, "--json"]
    unbroken = cli(*search).json
    server.requests.clear()

    def allow(connections):
        with psycopg.connect(db.replace(url.database, "postgres"), autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS {connections}")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [url.database])

    server.script = lambda request: (len(server.requests) == 20 and allow(False)) or working(request)
    shown = [cli(*search, "--db", db, status=3), cli("resume", "--db", db, status=2)]
    allow(True)
    shown += [cli("resume", "--db", db), cli("archive", "runs", "--db", db), cli("report", "--db", db)]
    wrong = [f"{db}x", db.replace("@", "x@"), db.replace("@", "@x@"), f"{db}?password={url.password}&x=1", db[2:]]
    shown += [cli("archive", "runs", "--db", each, status=2) for each in wrong]

    result = metasearch.Archive(db=db).result()
    assert (result.winner.id, result.gain.mean) == (unbroken["winner"]["id"], unbroken["gain"]["mean"])
    assert "cannot be used" in shown[0].err and f"--db postgresql://tester@127.0.0.1:{url.port}/" in shown[2].out
    with Store(Home.of(db=db)) as archive:
        stored = [repr(archive.read(select(table))) for table in SQLModel.metadata.sorted_tables]
    files = [path.read_text("latin-1") for path in Path().rglob("*") if path.is_file()]
    everything = [
        *stored,
        *files,
        *(each.out + each.err for each in shown),
        str(pickle.dumps(result)),
        repr(result._home),
    ]
    assert not any(url.password in text for text in everything)


def test_a_run_whose_lock_alone_is_lost_pauses(cli, new_database, server, worker, data, monkeypatch):
    monkeypatch.setattr(databases, "LOCK_CHECK_SECONDS", 0.01)
    db, working = new_database(), server.script

    def script(request):
        if len(server.requests) == 5:
            with psycopg.connect(db, autocommit=True) as admin:
                own = "(SELECT oid FROM pg_database WHERE datname = current_database())"
                admin.execute(
                    f"SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND database = {own}"
                )
        return working(request)

    server.script = script
    assert "locks the run" in cli("search", data, *worker, "--db", db, status=3).out


@pytest.mark.parametrize("rest", ["me:hunter2/db", "127.0.0.1:1/db?password=a@hunter2", "127.0.0.1/db?port=hunter2"])
def test_a_malformed_url_is_refused_without_being_quoted(cli, rest):
    told = cli("archive", "runs", "--db", f"postgresql://{rest}", status=2).err
    assert "--db" in told and "hunter2" not in told
