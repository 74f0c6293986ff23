"""The data files of other tools, brought to the shape of a plain table."""

import json
import re
import string
from dataclasses import replace
from typing import Any

from metasearch.errors import InputError
from metasearch.tasks.table import Table

_GIVE_A_TARGET = ("equals", "contains", "icontains", "starts-with", "similar", "factuality", "fact")
_OTHER_ASSERTIONS = re.compile(
    r"(?:not-|is-|i?contains-|model-graded-|context-|answer-)[\w-]+|file://.*|"
    r"llm-rubric|grade|g-eval|javascript|fn|eval|python|regex|levenshtein|rouge-n|bleu|cost|latency|webhook"
)


def recognised(table: Table) -> Table:
    for layout in (_promptfoo, _alpaca, _lettered_choices, _shared_system_prompt):
        table = layout(table)
    return table


def parsed_list(cell: str) -> list[Any] | None:
    """The list that a cell spells in JSON, with its numbers as they are written."""
    try:
        return list(json.loads(cell, parse_float=str, parse_int=str)) if cell.startswith("[") else None
    except (ValueError, RecursionError):
        return None


def _promptfoo(table: Table) -> Table:
    """A promptfoo test's variables are the inputs, and its first assertion that names an answer is the target."""
    checks = [name for name in table.columns if re.fullmatch(r"__expected\d*", name) or name == "assert"]
    if not checks or (checks == ["assert"] and not table.inputs):
        return table
    records = []
    kinds = set()
    answer_columns = set()
    for place, record in zip(table.places, table.records, strict=True):
        stated = [pair for name in checks for pair in _assertions(name, record[name])]
        with_target = [(kind, value) for kind, value in stated if kind in _GIVE_A_TARGET]
        kind, value = next(iter(with_target or stated), ("", ""))
        variable = re.fullmatch(r"\{\{\s*(\w+)\s*\}\}", value)
        if variable and variable[1] in record:
            answer_columns.add(variable[1])
            value = record[variable[1]]
        elif (kind and kind not in _GIVE_A_TARGET) or value.startswith("file://") or "{{" in value:
            raise InputError(
                f"{table.name}, {place}: promptfoo's {kind!r} assertion names no expected answer. "
                "Give that test an `equals` assertion with a plain value, or remove it."
            )
        records.append(record | {"__expected": value})
        kinds.add(kind)
    inputs = table.inputs or tuple(name for name in table.columns if not name.startswith("__"))
    columns = [name for name in table.columns if name not in (*checks, *answer_columns)]
    columns.append("__expected")
    notes = table.notes
    if inexact := ", ".join(sorted(kinds - {"equals", ""})):
        notes += (f"The values of promptfoo's {inexact} assertions are read as whole answers, and scored by --metric.",)
    return replace(table, columns=columns, records=records, inputs=inputs, target="__expected", notes=notes)


def _assertions(column: str, cell: str) -> list[tuple[str, str]]:
    if column == "assert":
        checks = [check for check in parsed_list(cell) or [] if isinstance(check, dict)]
        return [(str(check.get("type")), _text(check.get("value", ""))) for check in checks]
    head, colon, value = cell.partition(":")
    kind = cell if cell.startswith("file://") else head.partition("(")[0]
    needs_no_value = kind.endswith(("-json", "-xml", "-sql", "-html", "-refusal"))
    is_other_assertion = _OTHER_ASSERTIONS.fullmatch(kind) and (colon or needs_no_value)
    if (colon and kind in _GIVE_A_TARGET) or is_other_assertion:
        return [(kind, value.strip())]
    return [("equals", cell)] if cell else []


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _alpaca(table: Table) -> Table:
    """In Alpaca's layout, `input` is often empty, and `text` is the whole example, answer and all."""
    if not {"instruction", "output"} <= set(table.columns):
        return table
    unused = ["text"]
    if not any(record.get("input") for record in table.records):
        unused.append("input")
    return replace(table, columns=[name for name in table.columns if name not in unused], target="output")


def _lettered_choices(table: Table) -> Table:
    """A list of options becomes the columns A, B and so on, if some column answers with those letters."""
    name = next((name for name in ("choices", "options") if name in table.columns), "")
    options = [parsed_list(record[name]) or [] for record in table.records] if name else [[]]
    letters = list(string.ascii_uppercase[: max(map(len, options))])
    answered = any(all(record[column] in letters for record in table.records) for column in table.columns)
    if not answered or set(letters) & set(table.columns):
        return table
    records = [
        record | dict.fromkeys(letters, "") | dict(zip(letters, map(_text, listed), strict=False))
        for record, listed in zip(table.records, options, strict=True)
    ]
    columns = []
    for column in table.columns:
        columns += letters if column == name else [column]
    return replace(table, columns=columns, records=records)


def _shared_system_prompt(table: Table) -> Table:
    """A system prompt that every row shares describes the task. One that varies is part of each input."""
    if "system" not in table.columns or not {"input", "instruction"} & set(table.columns):
        return table
    prompts = {record["system"] for record in table.records}
    if len(prompts) > 1:
        return replace(table, inputs=("system", *table.inputs))
    return replace(table, columns=[name for name in table.columns if name != "system"], instructions=prompts.pop())
