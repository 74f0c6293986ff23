"""The commands."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from metasearch import __version__, cli
from metasearch.cli import archive, flags, outside, results, searches
from metasearch.cli.terminal import EXIT_BAD_INPUT, EXIT_PAUSED, conclude, console, show_fields, show_json, text
from metasearch.errors import InputError, Paused

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(_: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_version)] = False) -> None:
    """Find the LLM agent that does your task best, within a budget. Try: metasearch search orders --time 5m"""


for command in (searches.search, searches.resume, outside.brief, outside.add, searches.finish):
    app.command()(command)


@app.command()
def inspect(
    data: flags.Data,
    table: flags.Table = None,
    inputs: flags.Inputs = None,
    target: flags.Target = None,
    solution: flags.Solution = None,
    metric: flags.Metric = None,
    instructions: flags.Instructions = None,
    validation: flags.Validation = None,
    test: flags.Test = None,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="How many rows to show.")] = 5,
    json: flags.Json = False,
) -> None:
    """Show how a file is read and split. Calls no model."""
    from metasearch.cli import reading
    from metasearch.tasks import TaskOptions, read_task, split

    own_splits = flags.files(validation=validation, test=test)
    task = read_task(TaskOptions(data, inputs or [], target, solution, metric, instructions, own_splits, table=table))
    try:
        splits, no_splits = split(task), ""
    except InputError as error:
        splits, no_splits = None, str(error)
    if json:
        return show_json(reading.inspection(task, splits, limit))
    reading.show_inspection(console(), task, splits, no_splits, limit)


@app.command()
def evaluate(
    design: Annotated[str, typer.Argument(metavar="DESIGN|AGENT.py", help="An id, a design file or an export.")],
    data: flags.Data,
    train: flags.Train = None,
    table: flags.Table = None,
    inputs: flags.Inputs = None,
    target: flags.Target = None,
    solution: flags.Solution = None,
    metric: flags.Metric = None,
    instructions: flags.Instructions = None,
    tools: flags.Tools = None,
    model: flags.Model = "local",
    api_base: flags.ApiBase = None,
    price: flags.Price = None,
    embedder: flags.Embedder = None,
    embedder_api_base: flags.EmbedderApiBase = None,
    embedder_price: flags.EmbedderPrice = None,
    reply_tokens: flags.ReplyTokens = None,
    concurrency: flags.Concurrency = None,
    budget: flags.Budget = None,
    time: flags.Time = None,
    max_total_tokens: flags.MaxTokens = None,
    seed: flags.Seed = 0,
    allow_unconfined: flags.Unconfined = False,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """Score one design on every row of a file."""
    from metasearch import api
    from metasearch.cli.progress import Progress
    from metasearch.loop.settings import Settings, embedding_model
    from metasearch.models.budget import Limits
    from metasearch.models.endpoint import ModelOptions, parse_price
    from metasearch.tasks import TaskOptions

    settings = Settings(
        task=TaskOptions(
            data, inputs or [], target, solution, metric, instructions, flags.files(train=train), tools, table
        ),
        model=ModelOptions(model, api_base, parse_price(price, "--price"), reply_tokens),
        limits=Limits(budget, max_total_tokens, flags.seconds(time)),
        seed=seed,
        concurrency=concurrency,
        allow_unconfined=allow_unconfined,
        embedder=embedding_model(embedder, embedder_api_base, embedder_price),
    )
    with Progress() as progress:
        result = api.evaluate(design, settings, runs_dir, progress, cli.STARTED)
    results.show_evaluation(console(stderr=json), result)
    conclude(result, json)


@app.command()
def export(
    name: Annotated[str | None, typer.Argument(metavar="[RUN|DESIGN]", help="Default: the latest winner.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.py", help="Where to.")] = Path("agent.py"),
    run: flags.Within = None,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """Write a design as a Python module that needs only litellm."""
    from metasearch import api

    result = api.export(name, output, runs_dir, run)
    results.show_export(console(stderr=json), result)
    conclude(result, json)


@app.command()
def serve(
    model: Annotated[str, typer.Option(metavar="M", help="local, local:REPO or a .gguf file.")] = "local",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 0,
    json: flags.Json = False,
) -> None:
    """Serve the embedded model on loopback, for exports, until Ctrl-C."""
    from metasearch.models.embedded import serve_until_stopped

    out = console(stderr=json)

    def announce(address: dict[str, str]) -> None:
        show_fields(out, {"Model": address["model"], "Address": address["api_base"], "Key": address["api_key"]})
        out.print("Your exports on this machine find it by themselves. Ctrl-C stops it.")
        if json:
            show_json(address)

    serve_until_stopped(model, port, lambda note: out.print(text(note)), announce)


@app.command()
def strategies(json: flags.Json = False) -> None:
    """List the search strategies."""
    from metasearch.strategies import STRATEGIES

    if json:
        return show_json([{"name": name, "summary": entry.summary} for name, entry in STRATEGIES.items()])
    for name, entry in STRATEGIES.items():
        console().print(text(f"{name:<12}", "bold") + text(entry.summary))


@app.command()
def doctor(json: flags.Json = False) -> None:
    """Check this machine: what confines designs, which keys are set, and the embedded model."""
    from metasearch import api

    report = api.doctor()
    results.show_doctor(console(stderr=json), report)
    conclude(report, json)
    if not report["sandbox"]["confined"]:
        raise typer.Exit(EXIT_BAD_INPUT)


app.add_typer(archive.app, name="archive")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks some character
    try:
        app(prog_name="metasearch")
    except (InputError, Paused) as error:
        console(stderr=True).print(text("error: ", "bold red") + text(error), soft_wrap=True)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_PAUSED)
