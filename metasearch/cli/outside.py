"""`brief` and `add`: drive a search from outside."""

from pathlib import Path
from typing import Annotated

import typer

from metasearch import cli
from metasearch.cli import flags
from metasearch.display.terminal import console, show_json, show_next, text
from metasearch.home import RUNS, Home
from metasearch.wording import command, count, dollars, percent

Parent = Annotated[str | None, typer.Option(metavar="DESIGN", help="The design to edit. Default: the tree's choice.")]


def brief(
    run: flags.Run = None,
    parent: Parent = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Print what the meta-agent would see next, for another agent to answer."""
    from metasearch.api import outside
    from metasearch.display.progress import Progress

    with Progress(introduce=False, began=cli.STARTED) as progress:
        result = outside.brief(run, parent, Home.of(runs_dir, db), progress)
    if json:
        return show_json(result)
    console().print(text(f"{result['system']}\n\n{result['brief']}"), soft_wrap=True)
    step = f"add REPLY.md --run {result['run']} --parent {result['parent'][:8]}"
    show_next(console(stderr=True), [command(step, Home.of(runs_dir, db))])


def add(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A reply to a brief, or a .py file.")],
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the latest.")] = None,
    parent: Parent = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Check a reply or a design, and race it in a run, within that run's budget."""
    from metasearch.api import outside
    from metasearch.display.progress import Progress

    with Progress(introduce=False, began=cli.STARTED) as progress:
        result = outside.add(file, run, parent, Home.of(runs_dir, db), progress)
    out = console(stderr=json)
    outcomes = {"led": "took the lead", "cut": "was stopped to leave room for the test", "failed": "failed"}
    outcome = outcomes.get(result["status"], "was dropped")
    score = f"{percent(result['score'])} on {count(result['rows'], 'validation row')}"
    spent = dollars(result["spent_usd"])
    out.print(text(f"\nDesign {result['id'][:8]} {outcome}: {score}. The run has spent {spent}."))
    show_next(out, [command(f"{step} {result['run']}", Home.of(runs_dir, db)) for step in ("brief", "finish")])
    if json:
        show_json(result)
