"""Choose a table's columns, and read its rows by them."""

import re
from dataclasses import replace
from typing import NamedTuple

from metasearch.errors import InputError
from metasearch.runtime.answers import plain
from metasearch.runtime.recall import input_text
from metasearch.tasks import infer
from metasearch.tasks.layouts import parsed_list
from metasearch.tasks.names import ANY_OF_NAMES, CODE_NAMES, TARGET_NAMES, TEST_NAMES
from metasearch.tasks.options import TaskOptions
from metasearch.tasks.table import Table
from metasearch.tasks.task import Row

_NO_VALUE = re.compile(r"NaN|#N/A|#NAME\?|#(?:DIV/0|REF|VALUE|NUM|NULL|SPILL)!")
_WORKED_TARGET = re.compile(r"(.+)\n#### *(.+)", re.S)  # the working, then "#### 18"
_NEED_NO_TARGET = ("judge", "success", "progress")


class Columns(NamedTuple):
    inputs: list[str]
    target: str | None
    solution: str | None
    rubric: str | None


def choose_columns(table: Table, options: TaskOptions, metric: str | None, own_scorer: bool) -> Columns:
    def named(name: str | None, flag: str) -> str | None:
        return None if name in (None, "none") else infer.column(table, str(name), flag)

    inputs = list(dict.fromkeys(infer.column(table, name, "--input") for name in options.inputs))
    solution = named(options.solution, "--solution")
    target = named(options.target, "--target")
    rubric = infer.first_named(table.columns, ("rubric", "requirements")) if metric == "judge" else None
    table = replace(table, columns=[name for name in table.columns if name != rubric])
    free = [name for name in table.columns if name not in (*inputs, solution)]
    if options.target == "none" and not (own_scorer or metric in _NEED_NO_TARGET):
        raise InputError("With no targets, answers need a judge or your own scorer. Pass --rubric or --metric.")
    if options.target is None and (metric in _NEED_NO_TARGET or (own_scorer and len(table.columns) < 2)):
        target = table.target or infer.first_named(free, TARGET_NAMES)
    elif options.target is None:
        tests = infer.first_named(free, TEST_NAMES) if metric == "tests" else None
        target = tests or infer.target_column(table, [*inputs, solution])
    if target in inputs:
        raise InputError(f"The column {target!r} cannot be both input and target. Change --input or --target.")
    if options.solution is None:
        code = infer.first_named(set(free) - {target}, CODE_NAMES) if metric == "tests" else None
        solution = code or infer.solution_column(table, [*inputs, target])
    return Columns(inputs or infer.input_columns(table, target or "", solution), target, solution, rubric)


def read_rows(table: Table, columns: Columns, accepted: dict[str, list[str]], any_of: bool) -> list[Row]:
    """With `any_of`, a list is a choice of answers. The first is the target, and the others go in `accepted`."""
    input_columns = {name: infer.column(table, name, "--input") for name in columns.inputs}
    target_column = columns.target and infer.column(table, columns.target, "--target")
    lists_are_choices = any_of and plain(columns.target or "") in ANY_OF_NAMES
    rows = []
    for record in table.records:
        cell = record[target_column] if target_column else ""
        first, *others = _answers(cell) if lists_are_choices else [cell]
        cells = {name: record[column] for name, column in input_columns.items()}
        rows.append(Row(input_text(cells, columns.inputs), first, record.get(columns.solution or "", "")))
        if others:
            accepted[rows[-1].input] = others
    if columns.target:
        lacks_target = [not row.target or bool(_NO_VALUE.fullmatch(row.target)) for row in rows]
        _check_none_missing(table, f"target ({columns.target})", lacks_target)
    _check_none_missing(table, f"input ({', '.join(columns.inputs)})", [not row.input for row in rows])
    return _with_working_as_solution(rows)


def _check_none_missing(table: Table, what: str, missing: list[bool]) -> None:
    places = [place for place, is_missing in zip(table.places, missing, strict=True) if is_missing]
    if places:
        more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
        raise InputError(
            f"{table.name} has no {what} at {', '.join(places[:5])}{more}. "
            "Fill in or remove those rows, or choose other columns with --input and --target."
        )


def _with_working_as_solution(rows: list[Row]) -> list[Row]:
    """If every target is some working and then an answer, the answer alone becomes the target."""
    separated = []
    for row in rows:
        match = _WORKED_TARGET.fullmatch(row.target)
        if not match:
            return rows
        working, answer = match.groups()
        separated.append(Row(row.input, answer.strip(), row.solution or working.strip()))
    return separated


def _answers(cell: str) -> list[str]:
    """A list of strings may be a choice of answers. A list of numbers is one answer."""
    listed = parsed_list(cell) if cell.startswith(('["', "[]")) else None
    if listed is None:
        return [cell]
    return [str(answer).strip() for answer in listed] or [""]
