"""Flags that several commands share, and their parsing."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(name: str, metavar: str, panel: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA|TASK", help="A CSV, Excel, JSON or YAML file, a task in Python, or one that `tasks` lists."
    ),
]
Inputs = Annotated[list[str] | None, _flag("--input", "COL", "Task", "An input column. Repeat it for several.")]
Target = Annotated[str | None, _flag("--target", "COL", "Task", "The column of expected answers, or `none`.")]
Solution = Annotated[str | None, _flag("--solution", "COL", "Task", "A column of worked solutions, or `none`.")]
Metric = Annotated[
    str | None,
    _flag(
        "--metric", "NAME", "Task", "exact, label, number, choice, f1, math, json, tests, judge, or FILE.py:function."
    ),
]
Instructions = Annotated[str | None, _flag("--instructions", "TEXT", "Task", "What the task is, in your words.")]
Validation = Annotated[str | None, _flag("--validation", "FILE", "Task", "Your own validation rows.")]
Test = Annotated[str | None, _flag("--test", "FILE", "Task", "Your own test rows.")]
Table = Annotated[str | None, _flag("--table", "NAME", "Task", "The sheet or JSON list to read, if there are several.")]
DataDir = Annotated[str | None, _flag("--data-dir", "DIR", "Task", "A built-in task's files, in place of a download.")]
Rubric = Annotated[list[str] | None, _flag("--rubric", "TEXT|FILE", "Task", "A requirement for a judge. Repeat it.")]
MaxSteps = Annotated[int | None, _flag("--max-steps", "N", "Task", "The most steps of an episode in an environment.")]
Train = Annotated[str | None, _flag("--train", "FILE", "Task", "Rows for memory. Default: the file's other rows.")]

Tools = Annotated[str | None, _flag("--tools", "FILE.py", "Tools", "Python functions that designs may call.")]
Mcp = Annotated[list[str] | None, _flag("--mcp", "COMMAND|URL", "Tools", "An MCP server whose tools they may call.")]
Allow = Annotated[list[str] | None, _flag("--allow", "NAME", "Tools", "Allow a server's tool that is not read-only.")]
Policy = Annotated[str | None, _flag("--policy", "FILE", "Tools", "Rules on tools and arguments. All else is blocked.")]

Model = Annotated[str, _flag("--model", "M", "Models", "A litellm name, local (default), local:REPO or a .gguf file.")]
ApiBase = Annotated[str | None, _flag("--api-base", "URL", "Models", "The model's address.")]
Price = Annotated[str | None, _flag("--price", "IN,OUT", "Models", "USD per million tokens. Default: litellm's list.")]
Role = Annotated[
    list[str] | None,
    _flag("--role", "NAME=MODEL[,IN,OUT]", "Models", "A further model that designs may call. Repeat it."),
]
MetaModel = Annotated[
    str | None, _flag("--meta-model", "M", "Models", "The model that writes designs. Default: --model.")
]
MetaApiBase = Annotated[str | None, _flag("--meta-api-base", "URL", "Models", "Its address. Default: --api-base.")]
MetaPrice = Annotated[str | None, _flag("--meta-price", "IN,OUT", "Models", "Its price. Default: --price.")]
JudgeModel = Annotated[str | None, _flag("--judge-model", "M", "Models", "The judge. Default: the meta-model.")]
JudgeApiBase = Annotated[str | None, _flag("--judge-api-base", "URL", "Models", "Its address.")]
JudgePrice = Annotated[str | None, _flag("--judge-price", "IN,OUT", "Models", "Its price.")]
Embedder = Annotated[
    str | None, _flag("--embedding-model", "M", "Models", "Recall by meaning: a litellm embedding model, or local.")
]
EmbedderApiBase = Annotated[str | None, _flag("--embedding-api-base", "URL", "Models", "Its address.")]
EmbedderPrice = Annotated[float | None, _flag("--embedding-price", "IN", "Models", "Its USD per million tokens.")]
ReplyTokens = Annotated[
    int | None, _flag("--max-reply-tokens", "N", "Models", "The executor's usual limit. Default: 1,024; local 256.")
]
Concurrency = Annotated[int | None, _flag("--concurrency", "N", "Models", "Calls in flight. Default: 8; local 4.")]
Cluster = Annotated[
    str | None,
    _flag("--cluster", "ADDRESS", "Models", "Run episodes on a Dask cluster: tls://HOST:PORT, local or none."),
]

Budget = Annotated[float | None, _flag("--budget", "USD", "Limits", "The most to spend. Default: 5 if priced.")]
Time = Annotated[str | None, _flag("--time", "10m", "Limits", "The longest that the whole run may take.")]
MaxTokens = Annotated[int | None, _flag("--max-total-tokens", "N", "Limits", "The most tokens, in and out.")]
MaxDesigns = Annotated[int | None, _flag("--max-designs", "N", "Limits", "The most designs, the baseline included.")]

MaxCost = Annotated[float | None, _flag("--max-cost", "USD", "The winner", "The most it may cost per 1,000 inputs.")]
MaxLatency = Annotated[str | None, _flag("--max-latency", "2s", "The winner", "The longest it may take, on average.")]

Strategy = Annotated[str, _flag("--strategy", "NAME", "Search", "mcts (default), one of `strategies`, or FILE.py.")]
Space = Annotated[str, _flag("--space", "NAME|PATH", "Search", "default, full, one_call, or a folder of your modules.")]
Start = Annotated[str | None, _flag("--start", "AGENT.py", "Search", "Your current design, to build on and to beat.")]
Warmup = Annotated[int | None, _flag("--warmup", "N", "Search", "The most designs that only teach the value model.")]
ValueModel = Annotated[str, _flag("--value-model", "NAME", "Search", "gp (default), or llm to ask the meta-model.")]
WarmStart = Annotated[bool, _flag(" /--no-warm-start", "", "Search", "Do not try earlier runs' winners first.")]
Racing = Annotated[bool, _flag(" /--no-racing", "", "Search", "Score every design on every row, as the papers do.")]
Hold = Annotated[bool, _flag("--hold", "", "Search", "Leave the test rows sealed, for `add` and then `finish`.")]

DryRun = Annotated[bool, _flag("--dry-run", "", "Limits", "Check everything and show what the limits buy. No calls.")]
Unconfined = Annotated[bool, typer.Option("--allow-unconfined", help="Run designs even if they cannot be confined.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds the search and sampled replies, not the splits.")]
Run = Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the latest.")]
Within = Annotated[str | None, typer.Option("--run", metavar="ID", help="Look only in this run.")]
RunsDir = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the archive.")]
Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A PostgreSQL archive: postgresql://USER@HOST/NAME. Default: $METASEARCH_DB."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]


def inherit(command: Callable[..., None], other: Callable[..., None], *but: str) -> None:
    """Give `command`, which takes **keywords, the parameters of `other` too."""
    own = {name: each for name, each in inspect.signature(command).parameters.items() if each.kind != each.VAR_KEYWORD}
    whole = own | {name: each for name, each in inspect.signature(other).parameters.items() if name not in {*but, *own}}
    vars(command)["__signature__"] = inspect.Signature(list(whole.values()))
    command.__annotations__ = {name: each.annotation for name, each in whole.items()}


def keywords(parameters: dict[str, Any], *others: str) -> dict[str, Any]:
    """A command's parameters, which the Python API takes by the same names, without `others` and --json."""
    return {name: value for name, value in parameters.items() if name not in ("json", *others)}
