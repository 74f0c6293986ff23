"""A check on the terminal."""

import warnings
from collections import Counter
from contextlib import ExitStack
from typing import Any, Self

from rich.console import Console
from rich.status import Status

from metasearch.display.terminal import console, new_table, one_line, show_fields, show_table, text
from metasearch.loop.observer import Observer
from metasearch.wording import check as words

SHOWN_ROWS = 10  # for each model
SHOWN_WARNINGS = 5
CELL_CHARACTERS = 60
_STYLES = {"passed": "bold green", "failed": "bold red", "stopped": "bold yellow"}


class CheckProgress(Observer):
    """Notices on standard error, over a status line if that is a terminal. An agent's warnings become notices too."""

    def __init__(self, began: float | None = None) -> None:
        self.began = began
        self._out = console(stderr=True)
        self._status = Status("Starting", console=self._out)
        self._activity = ""
        self._notices: set[str] = set()
        self._stack = ExitStack()
        self._warnings: list[warnings.WarningMessage] = []

    def __enter__(self) -> Self:
        self._warnings = self._stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", UserWarning)
        if self._out.is_terminal:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()
        self._stack.close()
        for message, times in Counter(str(each.message) for each in self._warnings).most_common(SHOWN_WARNINGS):
            self.notice(f"The agent warned {'once' if times == 1 else f'{times:,} times'}: {message}")

    def notice(self, message: str) -> None:
        if message not in self._notices:  # two agents may give rise to the same one
            show_fields(self._out, {"Note": text(message, "yellow")})
        self._notices.add(message)

    def working(self, activity: str) -> None:
        self._activity = activity
        self._status.update(text(activity))

    def progress(self, done: int, total: int) -> None:
        self._status.update(text(f"{self._activity}  {done}/{total}"))


def show_check(out: Console, check: dict[str, Any]) -> None:
    """The verdict, then the evidence, then the rows that went wrong."""
    out.print(text(words.headline(check), _STYLES[check["status"]]))
    for finding in words.findings(check):
        out.print(text(finding))
    for caveat in words.caveats(check):
        out.print(text(caveat, "yellow"))
    out.print(text(f"\n{words.scope(check)}"))
    _show_scores(out, *words.table(check))
    for model in (each for each in check["models"] if each["broken"]):
        out.print(text(f"\n{words.broken_title(model, SHOWN_ROWS)}:", "bold"))
        _show(out, *words.broken_table(model, SHOWN_ROWS))


def _show_scores(out: Console, columns: list[str], rows: list[list[str]]) -> None:
    """On a narrow terminal, the differences get a table of their own."""
    differences = [place for place, name in enumerate(columns) if name.startswith(">vs ")]
    width = sum(max(map(len, cells)) + 2 for cells in zip(columns, *rows, strict=True))
    if not differences or width <= out.width:
        return _show(out, columns, rows)
    figures = [place for place in range(len(columns)) if place not in differences]
    _show(out, [columns[place] for place in figures], [[row[place] for place in figures] for row in rows])
    out.print("\nThe differences in points, with their 95% intervals:")
    named = [0, 1, *differences]
    compared = [[row[place] for place in named] for row in rows if any(row[place] for place in differences)]
    _show(out, [columns[place] for place in named], compared)


def _show(out: Console, columns: list[str], rows: list[list[str]]) -> None:
    table = new_table(*columns)
    for row in rows:
        table.add_row(*(one_line(cell, CELL_CHARACTERS) for cell in row))
    show_table(out, table)
