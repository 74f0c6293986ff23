"""`metasearch archive`: what past searches tried."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metasearch.cli import flags
from metasearch.cli.terminal import (
    console,
    dollars,
    new_table,
    one_line,
    percent,
    show_fields,
    show_json,
    show_table,
    text,
)

if TYPE_CHECKING:
    from metasearch.store import Run, Trial

app = typer.Typer(help="Look at the designs that searches have tried.", no_args_is_help=True)


@app.command("list")
def list_designs(
    run: flags.Within = None,
    only_front: Annotated[bool, typer.Option("--front", help="Only each search's best design at each cost.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """List the designs of every search, in the order in which they were tried."""
    from metasearch.evaluation.economy import front
    from metasearch.store import Archive

    entries: list[dict[str, Any]] = []
    if run or (runs_dir / "archive.db").exists():
        with Archive(runs_dir, create=False) as archive:
            for search in [archive.find(run)[0]] if run else archive.searches():
                trials = archive.trials(search.id)
                best = {trial.step for trial in front(trials)} if trials else set()
                entries += [_entry(search, t) | {"front": t.step in best} for t in trials if t.score is not None]
    entries = [entry for entry in entries if entry["front"] or not only_front]
    if json:
        return show_json(entries)
    if not entries:
        return console().print(text(f"No designs in {runs_dir} yet. Try: metasearch search orders --time 5m"))
    table = new_table("run", "id", "operator", ">score", ">rows", ">test", ">cost", "design")
    for column in table.columns[:-1]:
        column.no_wrap = True
    for entry in entries:
        figures = percent(entry["score"]), str(entry["rows"]), percent(entry["test_score"]), _cost(entry)
        name = entry["run"], entry["id"][:8], entry["operator"]
        table.add_row(*name, *figures, text(entry["description"]), style="bold green" if entry["winner"] else "")
    show_table(console(), table)
    console().print(
        "\nscore is estimated from `rows` validation rows. cost is $ per 1,000 inputs, or tokens for one.", style="dim"
    )


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="[DESIGN|RUN]", help="An id, or its start.")] = None,
    run: flags.Within = None,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """Show a design with its source, or a run's leading design. Default: the latest run's."""
    from rich.syntax import Syntax

    entry = _details(name, run, runs_dir)
    if json:
        return show_json(entry)
    tested = "" if entry["test_score"] is None else f"; {percent(entry['test_score'])} on test"
    fields = {
        "Design": f"{entry['id']}: {entry['description']}",
        "Run": f"{entry['run']} on {entry['task']} with {entry['model']}",
        "Made by": " from ".join(filter(None, [entry["operator"], " and ".join(entry["parents"])])),
        "Why": one_line(entry["rationale"], 2000),
        "Score": f"{percent(entry['score'])} on {entry['rows']} validation rows ({entry['status']}){tested}",
        "Copies": entry["copied_rows"] and f"{entry['copied_rows']} training rows, with their answers",
        "Error": entry["error"],
    }
    out = console()
    show_fields(out, fields)
    out.print()
    source = text(entry["source"]).plain
    out.print(Syntax(source, "python", theme="ansi_dark").highlight(source), soft_wrap=True, end="")


def _cost(entry: dict[str, Any]) -> str:
    return dollars(entry["cost"] * 1000) if entry["cost_unit"] == "usd" else f"{entry['cost']:,.0f}"


def _details(name: str | None, within: str | None, runs_dir: Path) -> dict[str, Any]:
    from metasearch.store import Archive

    with Archive(runs_dir, create=False) as archive:
        run, trial = archive.find_design(name, within)
        errors = [episode.error for episode in archive.episodes(run.id, trial.design_id) if episode.failed]
    return _entry(run, trial) | {
        "task": run.task["name"],
        "model": run.settings["model"]["name"],
        "rationale": trial.rationale,
        "factors": trial.factors,
        "error": errors[0] if errors else None,
        "source": trial.source,
    }


def _entry(run: "Run", trial: "Trial") -> dict[str, Any]:
    return {
        "id": trial.design_id,
        "run": run.id,
        "parents": trial.parents,
        "operator": trial.operator,
        "description": trial.description,
        "status": trial.status,
        "score": trial.score,
        "rows": trial.rows,
        "predicted": trial.predicted,
        "cost": trial.cost,
        "cost_unit": "usd" if run.priced else "tokens",
        "latency": trial.latency,
        "copied_rows": trial.copied_rows,
        "test_score": run.test_score(trial.design_id),
        "winner": run.status == "finished" and run.result["winner"]["id"] == trial.design_id,
    }
