"""Programs that were written against a release keep working, and what it stored still opens.

Each folder in tests/release was made by its release's own code, from model-written programs and scripted models: see
tests/release/make.py. These tests use documented interfaces only. If one fails, mend the product, not the fixture.
"""

import contextlib
import gzip
import json
import runpy
import shlex
import shutil
import sqlite3
from operator import attrgetter
from pathlib import Path

import pytest

import metasearch
from metasearch.store import Store
from tests import letters
from tests.release import pins, world

RELEASES = sorted(path.parent for path in Path(__file__).with_name("release").glob("*/interface.json"))


class Release:
    """One release's fixtures, as a user would have them in the current folder."""

    def __init__(self, folder, cli):
        self.folder = folder
        self.cli = cli
        recorded = self.json("commands.json.gz")
        self.runs = recorded["runs"]
        self.commands = recorded["commands"]

    def text(self, name):
        data = (self.folder / name).read_bytes()
        if name.endswith(".gz"):
            data = gzip.decompress(data)
        return data.decode().replace(pins.FOLDER, str(Path.cwd()))

    def json(self, name):
        return json.loads(self.text(name))

    def unpack_files(self):
        shutil.copytree(self.folder / "programs", Path.cwd(), dirs_exist_ok=True)
        shutil.copy(self.folder / "letters.csv", Path.cwd())
        for name in ("agent.py", "stock_agent.py", "shared.json"):
            Path(name).write_text(self.text(f"{name}.gz"), encoding="utf-8")

    def unpack_archive(self):
        Path("runs").mkdir()
        with contextlib.closing(sqlite3.connect("runs/archive.db")) as database:
            database.executescript(self.text("archive.sql.gz"))

    def printed(self, name):
        """Give the JSON that the release printed for a command."""
        return self.commands[name]["output"]

    def repeat(self, name, *more):
        """Run a command as the release ran it, and check that its JSON has every field that it had."""
        recorded = self.commands[name]
        output = self.cli(*shlex.split(recorded["command"]), *more, "--json").json
        assert set(recorded["fields"]) - pins.fields(output) == set()
        return output

    def check(self, name, *paths):
        """Repeat a command, and check that it prints the release's values: those at `paths`, or else all."""
        output = self.repeat(name)
        printed = self.printed(name)
        if paths:
            assert picked(output, paths) == picked(printed, paths)
        else:
            assert without_additions(output, printed) == printed
        return output


@pytest.fixture(params=RELEASES, ids=attrgetter("name"))
def release(request, cli, server, monkeypatch):
    """Gives a release whose programs and files are in the current folder, with no archive."""
    server.script = world.script
    for name in pins.ADDRESS_VARIABLES:
        monkeypatch.setenv(name, server.url)
    found = Release(request.param, cli)
    found.unpack_files()
    return found


@pytest.fixture
def stored(release):
    """Gives the same with its archive in runs/, which no later code has opened yet."""
    release.unpack_archive()
    return release


def picked(value, paths):
    found = {}
    for path in paths:
        part = value
        for name in path.split("."):
            part = part[name]
        found[path] = part
    return found


def without_additions(new, old):
    """Give `new` without the fields that `old` lacks, since later code may add fields."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: without_additions(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [without_additions(item, earlier) for item, earlier in zip(new, old, strict=True)]
    return new


def rows_of(table):
    """Read a table of the archive in the order of its key, with its JSON parsed."""
    with contextlib.closing(sqlite3.connect("runs/archive.db")) as database:
        database.row_factory = sqlite3.Row
        columns = database.execute(f'PRAGMA table_info("{table}")').fetchall()
        key = ", ".join(f'"{column["name"]}"' for column in columns if column["pk"])
        rows = [dict(row) for row in database.execute(f'SELECT * FROM "{table}" ORDER BY {key}')]
    holding_json = [column["name"] for column in columns if column["type"] == "JSON"]
    for row in rows:
        for name in holding_json:
            row[name] = json.loads(row[name] or "null")
    return rows


def rows_in_run(table, run):
    return [row for row in rows_of(table) if row["run_id"] == run]


def test_there_is_a_release_to_test():
    assert "bc0076d" in [folder.name for folder in RELEASES]


# What the release stored.


def test_the_archive_opens_with_every_value_of_every_row(stored, cli):
    with contextlib.closing(sqlite3.connect("runs/archive.db")) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables.remove("alembic_version")
    before = {table: rows_of(table) for table in tables}

    cli("archive", "runs")

    for table, rows in before.items():
        assert rows, table
        assert without_additions(rows_of(table), rows) == rows, table


def test_the_runs_are_listed_as_they_were(stored):
    listed = stored.repeat("runs")
    printed = stored.printed("runs")
    for run in printed:
        del run["started"]  # It is given in the local time zone.
        if run["status"] == "stopped":  # The release left out what a killed run had spent since its last race ended.
            charges = [charge for charge in rows_of("charge") if charge["run_id"] == run["id"]]
            run["spent_usd"] = pytest.approx(sum(charge["usd"] for charge in charges), abs=1e-6)
            run["tokens"] = sum(charge["tokens"] for charge in charges)
    assert without_additions(listed, printed) == printed
    assert {run["status"] for run in listed} == {"finished", "open", "stopped"}


def test_designs_episodes_and_results_are_shown_as_they_were(stored):
    for name in ("list", "show", "episodes", "diff", "recommend", "result"):
        stored.check(name)


def test_every_search_can_be_shown_and_reported(stored, cli):
    stored.check("report")
    assert "Count each r in" in Path("report.html").read_text()
    for name, run in stored.runs.items():
        assert "def workflow" in cli("archive", "show", run).out
        cli("report", run, "-o", f"{name}.html")
        assert run in Path(f"{name}.html").read_text()
    archive = metasearch.Archive()
    finished = [archive.result(run.id) for run in archive.runs() if run.outcome]
    assert {"budget", "design"} <= {result.stop_cause for result in finished}
    tree = cli("archive", "list", "--tree").out
    assert [design["id"] for design in stored.printed("list") if design["id"][:8] not in tree] == []


@pytest.mark.end_to_end
def test_the_killed_run_resumes_to_a_verdict(stored, server):
    run = stored.runs["killed"]
    trials = rows_in_run("trial", run)
    episodes = rows_in_run("episode", run)
    assert trials[-1]["status"] == "racing"

    result = stored.check("resume", "run", "status", "verdict", "designs", "test_rows", "baseline.test_score")

    resumed = rows_in_run("trial", run)[: len(trials)]
    assert [trial["design_id"] for trial in resumed] == [trial["design_id"] for trial in trials]
    assert resumed[-1]["rows"] > trials[-1]["rows"]
    assert result["estimated_usd"] == stored.printed("resume")["estimated_usd"] > 0  # The call in flight stays charged.
    paid_for = [step["messages"] for episode in episodes for step in episode["trace"] if "messages" in step]
    assert paid_for
    assert [sent for sent in server.to("worker") if sent["temperature"] == 0 and sent["messages"] in paid_for] == []


@pytest.mark.heavy
def test_the_held_run_finishes_with_the_verdict_that_the_release_gives(stored):
    stored.check("finish", "run", "status", "verdict", "gain.mean", "test_rows", "winner.id", "winner.test_score")


def test_a_finished_run_takes_a_design_from_an_outside_agent(stored):
    assert "Count each r in" in stored.repeat("brief")["brief"]
    assert stored.repeat("add")["rows"] > 0


def test_stored_designs_are_exported_over_their_old_exports_and_run(stored):
    for name in ("agent.py", "stock_agent.py"):
        with open(name, "a") as file:
            file.write("raise AssertionError('this is the old export')\n")
    stored.check("export")
    stored.check("export with tools")
    check_exports()


def test_a_stored_winner_can_be_called(stored):
    winner = metasearch.Archive().result(stored.runs["finished"]).winner
    assert winner("Count each r in strawberry") == "3"


def test_a_comparison_is_recognised_and_not_made_again(stored, server):
    runs = [run["id"] for run in rows_of("run")]
    output = stored.repeat("compare")
    standings = stored.printed("compare")["strategies"]
    assert without_additions(output["strategies"], standings) == standings
    assert [run["id"] for run in rows_of("run")] == runs
    assert server.requests == []


def test_a_comparison_on_the_users_own_space_is_recognised_until_that_changes(release, cli, worker):
    """Version 0.1 stored the strategy's code in `comparison`, and nothing of the space's."""
    data = letters.write_csv("t.csv", letters.rows(12))
    compare = ["compare", data, *worker, "--space", "my_space", "--strategy", "random", "--seeds", 1, "--budget", 1]
    compare += ["--max-designs", 1]
    cli(*compare)
    with Store() as archive:
        (run,) = archive.searches()
        run.settings = run.settings | {"comparison": "0123456789abcdef random"}
        archive.save(run)

    cli(*compare)
    assert len(rows_of("run")) == 1

    module = next(Path("my_space").glob("*/*.py"))
    module.write_text(module.read_text() + "\n# changed\n")
    cli(*compare)
    assert len(rows_of("run")) == 2


@pytest.mark.parametrize("name", ["calls", "calls that reason"])
def test_cached_calls_are_hits(stored, server, name):
    output = stored.repeat(name)
    assert server.requests == []
    assert output["failed"] == 0
    assert output["misses"][0]["reply"] == stored.printed(name)["misses"][0]["reply"]


def test_only_the_sampled_calls_are_sent_again_under_another_seed(stored, server):
    stored.repeat("calls", "--seed", 4)
    assert server.requests
    assert [request for request in server.requests if request.get("temperature") == 0] == []


def test_the_archive_is_copied_whole_into_postgresql(stored, cli, new_database):
    db = new_database()
    copied = cli("archive", "copy", "--db", db, "--json").json
    counts = {"runs": len(rows_of("run")), "episodes": len(rows_of("episode")), "calls": len(rows_of("call"))}
    assert without_additions(copied, counts) == counts
    printed = stored.printed("episodes")
    assert without_additions(stored.repeat("episodes", "--db", db), printed) == printed


def test_the_shared_file_is_imported_whole(release, cli):
    (run,) = release.check("import")["runs"]
    release.check("imported designs")
    winner = release.printed("search")["winner"]["id"]
    imported = cli("archive", "episodes", winner, "--run", run, "--runs-dir", "team", "--json").json
    release.unpack_archive()
    original = cli("archive", "episodes", winner, "--run", release.runs["finished"], "--json").json
    compared = ["split", "position", "input", "target", "reply", "score"]
    assert original
    assert [picked(each, compared) for each in imported] == [picked(each, compared) for each in original]


def test_a_stored_run_is_shared_as_it_was(stored):
    stored.check("share")


# What was written against the release.


def check_exports():
    """Run agent.py, which spells a word out, and stock_agent.py, which needs a tool."""
    assert runpy.run_path("agent.py")["run"]("Count each r in strawberry") == "3"
    tools = runpy.run_path("stock.py")["TOOLS"]
    assert runpy.run_path("stock_agent.py")["run"]("How many of P-7 are left?", tools=tools) == "115"


def test_the_old_exports_run(release):
    check_exports()


@pytest.mark.parametrize("name", ["evaluate", "evaluate with tools"])
def test_an_old_export_is_evaluated(release, name):
    release.check(name, "design", "status", "score", "rows", "failed", "calls")


@pytest.mark.heavy
def test_a_search_starts_from_an_old_export(release):
    release.check("start", "status", "verdict", "winner.id", "start.id", "start.test_score")


def test_the_task_file_is_read_as_it_was(release):
    release.check("inspect")


def test_the_plug_in_searches_the_modules_on_the_task_file(stored, cli, server):
    """The release made this search in the same archive, so every call is a hit, the meta-model's included."""
    result = stored.check("plug-in", "status", "stop_reason", "designs", "winner.description")
    designs = cli("archive", "list", "--run", result["run"], "--json").json
    printed = stored.printed("plug-in's designs")
    compared = ["operator", "description", "rationale"]
    assert result["run"] != stored.runs["held"]
    assert [picked(design, compared) for design in designs] == [picked(design, compared) for design in printed]
    assert server.to("writer") == []


def test_the_script_prints_what_it_did(release, capsys):
    runpy.run_path("script.py", run_name="__main__")
    assert capsys.readouterr().out == release.text("script.txt")


@pytest.mark.parametrize("task", ["stock.py", "doors.py"])
@pytest.mark.lengthy
def test_the_shipped_modules_send_the_requests_that_they_did(release, cli, server, task):
    pinned = release.json("designs.json")[task]
    found = pins.behaviour(lambda: cli(*shlex.split(pinned["command"])), server, pinned["modules"])
    wanted = {name: _still_pinned(name, entry) for name, entry in pinned["designs"].items()}
    assert without_additions(found, wanted) == wanted


def _still_pinned(name, entry):
    """These two now learn from all the affordable rows. So their source differs, and training caches more calls."""
    module, _, state = name.partition(", ")
    if module not in ("workflow/router", "workflow/cascade"):
        return entry
    changed = ("id", "requests", "digest") if state == "trained" else ("id",)
    return {field: value for field, value in entry.items() if field not in changed}


def test_the_other_commands_print_the_fields_and_names_that_they_did(release):
    release.repeat("dry run")
    release.repeat("doctor")
    for command in ("tasks", "strategies"):
        names = {entry["name"] for entry in release.repeat(command)}
        assert set(release.commands[command]["names"]) - names == set()


def test_every_command_takes_the_flags_that_it_did(release, cli):
    """Flags are parsed before --help is answered, so one that is unknown ends the command with status 2."""
    cli("search", "--no-such-flag", "--help", status=2)
    for command, flags in release.json("interface.json")["flags"].items():
        cli(*command.split(), *flags.split(), "--help")


def test_every_function_takes_the_arguments_that_it_did(release):
    for name, pinned in release.json("interface.json")["functions"].items():
        found = pins.parameters(attrgetter(name)(metasearch))
        assert found["positional"][: len(pinned["positional"])] == pinned["positional"], name
        assert without_additions(found["defaults"], pinned["defaults"]) == pinned["defaults"], name
        added = found["defaults"].keys() - pinned["defaults"].keys()
        assert [each for each in added if found["defaults"][each] == "required"] == [], name


@pytest.mark.parametrize("name", ["search", "resume", "finish", "compare", "evaluate"])
def test_a_function_takes_the_keywords_that_it_did(release, name):
    """With no such data or run, a keyword that is known leads to an `InputError`, and any other to a `TypeError`."""
    pinned = release.json("interface.json")["functions"][name]
    function = getattr(metasearch, name)
    arguments = ["calls.py", "absent.csv"] if name == "evaluate" else ["absent.csv"]
    with pytest.raises(TypeError):
        function(*arguments, progress=False, no_such_keyword=1)
    assert pinned["keywords"]
    for keyword, value in pinned["keywords"].items():
        with pytest.raises(metasearch.InputError) as refusal:
            function(*arguments, progress=False, **{keyword: value})
        assert f"{keyword}= must be" not in str(refusal.value)


def test_the_public_names_and_their_fields_are_there(release):
    interface = release.json("interface.json")
    assert [name for name in interface["names"] if not hasattr(metasearch, name)] == []
    for name, fields in interface["models"].items():
        assert set(fields) - pins.model_fields(getattr(metasearch, name)) == set(), name
