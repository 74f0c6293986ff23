"""The command line's parameters. Those that Python takes too are built from their declarations in `api.flags`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

import typer

from metasearch.api.flags import Flag, Pairs, Texts

Command = TypeVar("Command", bound=Callable[..., None])

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA|TASK", help="A CSV, Excel, JSON or YAML file, a task in Python, or one that `tasks` lists."
    ),
]
Run = Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the latest.")]
Within = Annotated[str | None, typer.Option("--run", metavar="ID", help="Look only in this run.")]
RunsDir = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the archive.")]
Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A PostgreSQL archive: postgresql://USER@HOST/NAME. Default: $METASEARCH_DB."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]


def takes(keywords: type) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each of the keywords. `given` then picks those that were set."""

    def add_flags(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        declared = [_parameter(name, hint) for name, hint in get_type_hints(keywords, include_extras=True).items()]
        arguments = [each for each in own if each.kind != each.KEYWORD_ONLY]
        parameters = [*arguments, *declared, *own[len(arguments) :]]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return add_flags


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user set, as keywords for the Python API, which knows the defaults."""
    return {name: value for name, value in options.items() if value is not None}


def _parameter(name: str, hint: Any) -> inspect.Parameter:
    python_type, flag = get_args(hint)
    assert isinstance(flag, Flag)
    spelled = name.replace("_", "-")
    option = typer.Option(
        f" /--no-{spelled}" if flag.negated else f"--{spelled}",
        metavar=flag.metavar,
        help=flag.help,
        rich_help_panel=flag.panel,
        show_default=False,
    )
    default = flag.negated if python_type is bool else None
    annotation = Annotated[_command_line_type(python_type), option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _command_line_type(python_type: Any) -> Any:
    """Whatever is not a switch, a number or a list is given as text."""
    if python_type is bool:
        return bool
    if python_type in (Texts, Pairs):
        return list[str] | None
    optional = python_type | None
    is_number = optional in (int | None, float | None)
    return optional if is_number else str | None
