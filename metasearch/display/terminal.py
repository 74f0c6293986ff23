"""Printing. Text from users and models goes through `text`, so it can carry neither markup nor escape codes."""

import json
import re
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text


def console(*, stderr: bool = False) -> Console:
    """Output that goes to a file or a pipe is not folded to a terminal's width."""
    found = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not found.is_terminal:
        found.width = 200
    return found


def text(value: object, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(value)), style)


def one_line(value: object, most: int, style: str = "") -> Text:
    flat = " ".join(str(value).split())
    return text(flat if len(flat) <= most else f"{flat[: most - 1]}…", style)


def show_fields(out: Console, fields: dict[str, object]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", width=8)
    grid.add_column(overflow="fold")
    for name, value in fields.items():
        if value:
            grid.add_row(name, value if isinstance(value, Text) else text(value))
    show_table(out, grid)


def show_table(out: Console, table: Table) -> None:
    """Print a table without the trailing spaces that rich pads its rows with."""
    for segments in out.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def new_table(*columns: str) -> Table:
    """A column whose name starts with > holds figures."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    for name in columns:
        table.add_column(name.lstrip(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
    return table


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def show_next(out: Console, commands: list[str]) -> None:
    for index, step in enumerate(commands):
        out.print(text(f"{'' if index else 'Next':<10}", "bold") + text(step, "cyan"), soft_wrap=True)
