"""`metasearch archive`, `browse`, `report` and `recommend`: what past searches tried."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metasearch.cli import flags
from metasearch.cli.exits import conclude
from metasearch.cli.help import Command, Group
from metasearch.display.terminal import console, show_json, show_next, text
from metasearch.errors import InputError
from metasearch.home import RUNS, Home
from metasearch.wording import command, count

if TYPE_CHECKING:
    from pydantic import BaseModel

    from metasearch.api.archive import Archive

app = typer.Typer(
    cls=Group, help="Look at, compare and share the designs that searches have tried.", no_args_is_help=True
)

Name = Annotated[str | None, typer.Argument(metavar="[DESIGN|RUN]", help="An id, or its start.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV on standard output.")]


@app.command(cls=Command)
def runs(runs_dir: flags.RunsDir = RUNS, db: flags.Db = None, json: flags.Json = False, csv: Csv = False) -> None:
    """List the runs, newest first."""
    from metasearch.api.results import RunInfo
    from metasearch.display import listings

    empty = f"No runs in {Home.of(runs_dir, db)} yet. Try: metasearch search orders --time 5m"
    _list(_archive(runs_dir, db).runs(), RunInfo, json, csv, listings.show_runs, empty)


@app.command("list", cls=Command)
def list_designs(
    run: flags.Within = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Words in its name, run, id, rationale or code.")] = "",
    operator: Annotated[str | None, typer.Option(metavar="NAME", help="How it was made, such as meta or swap.")] = None,
    status: Annotated[str | None, typer.Option(metavar="NAME", help="led, dropped, failed, over or cut.")] = None,
    min_score: Annotated[float | None, typer.Option(metavar="0.5", min=0, max=1, help="The lowest score.")] = None,
    front: Annotated[bool, typer.Option("--front", help="Only each search's best design at each cost.")] = False,
    sort: Annotated[str, typer.Option(metavar="KEY", help="score, rows, cost or latency; -score for best first.")] = "",
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N.")] = None,
    tree: Annotated[bool, typer.Option("--tree", help="Show each design under its parent.")] = False,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
    csv: Csv = False,
) -> None:
    """List the designs of every search, in the order in which they were tried."""
    from metasearch.api.results import Design
    from metasearch.display import listings

    found = _archive(runs_dir, db).designs(
        run, text=search, operator=operator, status=status, min_score=min_score, front=front, sort=sort, limit=limit
    )
    if search or operator or status or min_score:
        empty = "No design matches."
    else:
        empty = f"No designs in {Home.of(runs_dir, db)} yet. Try: metasearch search orders --time 5m"
    _list(found, Design, json, csv, lambda out, entries: listings.show_designs(out, entries, tree), empty)


@app.command(cls=Command)
def show(
    name: Name = None,
    run: flags.Within = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Show a design with its source, or a run's leading design. Default: the latest run's."""
    from metasearch.display import listings

    archive = _archive(runs_dir, db)
    design = archive.design(name, run)
    about = next(each for each in archive.runs() if each.id == design.run)
    error = next((episode.error for episode in archive.episodes(design.id, design.run) if episode.error), None)
    entry = design.model_dump() | {"task": about.task, "model": about.model, "error": error, "source": design.source}
    if json:
        show_json(entry)
    else:
        listings.show_design(console(), entry)


@app.command(cls=Command)
def episodes(
    name: Name = None,
    run: flags.Within = None,
    wrong: Annotated[bool, typer.Option("--wrong", help="Only those that scored under 1.")] = False,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
    csv: Csv = False,
) -> None:
    """List a design's episodes. JSON and CSV have every prompt and reply."""
    from metasearch.api.results import Episode
    from metasearch.display import listings

    found = _archive(runs_dir, db).episodes(name, run)
    if wrong:
        found = [episode for episode in found if episode.score < 1]
    _list(found, Episode, json, csv, listings.show_episodes, "It has no such episodes here.")


@app.command(cls=Command)
def diff(
    first: Annotated[str, typer.Argument(metavar="DESIGN", help="Alone, it is compared with its parent.")],
    second: Annotated[str | None, typer.Argument(metavar="[DESIGN]", help="The later of the two.")] = None,
    run: flags.Within = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Show how two designs' prompts and code differ, and the rows that the second fixed and broke."""
    from metasearch.display import listings

    difference = _archive(runs_dir, db).diff(first, second, run).model_dump()
    if json:
        show_json(difference)
    else:
        listings.show_difference(console(), difference)


@app.command("export", cls=Command)
def export_runs(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Default: every finished search.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.json", help="Where to.")] = Path(
        "shared.json"
    ),
    rows: Annotated[bool, typer.Option("--rows", help="Include your rows, and every prompt and reply.")] = False,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Write designs and scores to a file, for another machine or team to import."""
    done = _archive(runs_dir, db).export_runs(output, names or (), rows=rows)
    held = f"your rows and {count(done['episodes'], 'episode')}" if rows else "the task's instructions, and no rows"
    said = f"Wrote {count(done['designs'], 'design')} of {count(len(done['runs']), 'run')} to {output}, with {held}."
    if done["withheld"]:
        said += f" {count(done['withheld'], 'design')} that quote rows were left out."
    console(stderr=json).print(text(said))
    conclude(done, json)


@app.command("import", cls=Command)
def import_runs(
    file: Annotated[Path, typer.Argument(metavar="FILE.json", help="A file of `archive export`.")],
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Add another archive's runs. Later searches try their winners, in the sandbox, and score them anew."""
    done = _archive(runs_dir, db).import_runs(file)
    out = console(stderr=json)
    skipped = f" {count(done['skipped'], 'run')} had been added before." if done["skipped"] else ""
    out.print(text(f"Added {count(done['designs'], 'design')} of {count(len(done['runs']), 'run')}.{skipped}"))
    out.print("Their code is untrusted, and their scores are only claims until a search here has raced them.")
    show_next(out, [command(f"archive list --run {name}", Home.of(runs_dir, db)) for name in done["runs"][:3]])
    conclude(done, json)


@app.command(cls=Command)
def copy(runs_dir: flags.RunsDir = RUNS, db: flags.Db = None, json: flags.Json = False) -> None:
    """Copy a folder's whole archive into PostgreSQL: runs, episodes, charges and cached calls."""
    home = Home.of(runs_dir, db)
    done = _archive(runs_dir, "").copy_to(home.db)
    out = console(stderr=json)
    copied = f"{count(done['runs'], 'run')}, {count(done['episodes'], 'episode')} and {count(done['calls'], 'call')}"
    skipped = f" {count(done['skipped'], 'run')} had been copied before." if done["skipped"] else ""
    out.print(text(f"Copied {copied if done['runs'] else 'no run'} to {home}.{skipped} {home.file} is kept."))
    show_next(out, [command("archive runs", home)])
    conclude(done, json)


def browse(
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8765, or a free one.")
    ] = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Browse the archive in a web page on this machine, until Ctrl-C. It follows a running search."""
    from metasearch.web.server import serve

    def announce(url: str) -> None:
        console(stderr=json).print(
            text(f"The archive in {Home.of(runs_dir, db)} is at ") + text(url, "cyan") + " until Ctrl-C."
        )
        conclude({"url": url}, json)

    serve(Home.of(runs_dir, db), port, announce)


def report(
    run: flags.Run = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to.")] = Path(
        "report.html"
    ),
    rows: Annotated[bool, typer.Option(" /--no-rows", help="Leave out the example rows.", show_default=False)] = True,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Write a run as one HTML file, fit to send to a colleague."""
    _archive(runs_dir, db).report(run, output, rows=rows)
    warning = " It holds some of your rows; --no-rows leaves them out." if rows else ""
    console(stderr=json).print(text(f"Wrote {output}.{warning}"))
    conclude({"path": str(output), "rows": rows}, json)


def recommend(
    run: flags.Run = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The most it may cost per 1,000 inputs.")
    ] = None,
    max_latency: Annotated[str | None, typer.Option(metavar="2s", help="The longest it may take, on average.")] = None,
    max_tokens: Annotated[
        float | None, typer.Option(metavar="N", help="The most tokens an input, if it is free.")
    ] = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Name a run's best design under other limits of cost or latency. Nothing is searched or called."""
    from metasearch.display import listings

    archive = _archive(runs_dir, db)
    found = archive.recommend(run, max_cost=max_cost, max_latency=max_latency, max_tokens=max_tokens)
    result = archive.result(found.run).model_dump()
    listings.show_recommendation(console(stderr=json), found.model_dump(), result, Home.of(runs_dir, db))
    conclude(found.model_dump(), json)


def _archive(runs_dir: Path, db: str | None) -> "Archive":
    from metasearch.api.archive import Archive

    return Archive(runs_dir, db)


def _list(
    found: Sequence["BaseModel"], kind: type["BaseModel"], json: bool, csv: bool, show: Callable[..., Any], empty: str
) -> None:
    from metasearch.display.listings import show_csv

    entries = [each.model_dump() for each in found]
    if json and csv:
        raise InputError("Pass either --json or --csv.")
    if json:
        show_json(entries)
    elif csv:
        show_csv(entries, list(kind.model_fields))
    elif entries:
        show(console(), entries)
    else:
        console().print(text(empty))
