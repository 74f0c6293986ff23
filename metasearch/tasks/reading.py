"""From a data file or a task's name, and the user's flags, to a task."""

import re
import runpy
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from metasearch import content
from metasearch.errors import InputError
from metasearch.runtime.answers import as_number, plain
from metasearch.runtime.recall import input_text
from metasearch.runtime.tools import Toolbox, functions_in
from metasearch.runtime.wire import well_formed
from metasearch.tasks import infer
from metasearch.tasks.layouts import parsed_list
from metasearch.tasks.names import ANY_OF_NAMES
from metasearch.tasks.records import from_records
from metasearch.tasks.scorers import SCORERS
from metasearch.tasks.table import Table
from metasearch.tasks.tables import read_table
from metasearch.tasks.task import Row, Task

_NO_VALUE = re.compile(r"NaN|#N/A|#NAME\?|#(?:DIV/0|REF|VALUE|NUM|NULL|SPILL)!")
_WORKED_TARGET = re.compile(r"(.+)\n#### *(.+)", re.S)  # the working, then "#### 18"


@dataclass(frozen=True)
class TaskOptions:
    """What the user said about the task. Whatever is left unsaid is inferred."""

    data: str
    inputs: list[str] = field(default_factory=list)
    target: str | None = None
    solution: str | None = None  # "none" for no column
    metric: str | None = None
    instructions: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # by split: train, validation, test
    tools: str | None = None  # a Python file
    table: str | None = None  # the sheet or list of `data`

    def anchored(self) -> "TaskOptions":
        """These options with absolute paths."""
        data = str(Path(self.data).absolute()) if Path(self.data).is_file() else self.data
        files = {name: str(Path(path).absolute()) for name, path in self.files.items()}
        return replace(self, data=data, files=files, tools=self.tools and str(Path(self.tools).absolute()))


def named_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(content.folder("evaluators").glob("*.py"))}


def read_task(options: TaskOptions) -> Task:
    if options.metric is not None and options.metric not in SCORERS:
        raise InputError(f"There is no metric {options.metric!r}. Pass one of {', '.join(SCORERS)} to --metric.")
    table, description = _source(options.data, options.table)
    inputs, target, solution = _columns(table, options)
    tables = {"": table} | {name: read_table(Path(path)) for name, path in options.files.items()}
    accepted: dict[str, list[str]] = {}
    parts = {name: _rows(part, inputs, target, solution, accepted) for name, part in tables.items()}
    targets = [row.target for rows in parts.values() for row in rows]
    may_be_numbers = options.metric == "number" or not (options.metric or infer.looks_like_labels(targets))
    doubts = infer.doubts(table, inputs, target, target_given=options.target is not None)
    if may_be_numbers and infer.decimal_commas(targets):
        doubts += ("Commas in the targets are read as decimal points. If they are not, pass --metric exact.",)
        parts = {name: [_with_decimal_point(row) for row in rows] for name, rows in parts.items()}
        targets = [row.target for rows in parts.values() for row in rows]
    metric = options.metric or infer.metric(target, targets)
    labels = (
        _labels([*targets, *(other for others in accepted.values() for other in others)]) if metric == "label" else {}
    )
    for name, rows in parts.items():
        if metric == "number":
            _check_numbers(tables[name], rows)
        parts[name] = [row._replace(target=labels.get(infer.label_key(row.target), row.target)) for row in rows]
    return Task(
        name=Path(options.data).name,
        doubts=doubts + infer.repeats(parts[""], table.places),
        rows=parts.pop(""),
        inputs=tuple(inputs),
        target=target,
        solution=solution,
        metric=metric,
        description=well_formed(options.instructions or description or _description(metric)),
        labels=tuple(sorted(labels.values())),
        unused=tuple(name for name in table.columns if name not in (*inputs, target, solution)),
        accepted=accepted,
        given=parts,
        tools=_toolbox(options.tools) if options.tools is not None else Toolbox(),
    )


def _toolbox(path: str) -> Toolbox:
    try:
        toolbox = Toolbox(functions_in(path))
    except (Exception, SystemExit) as error:
        raise InputError(f"--tools {path} cannot be loaded: {type(error).__name__}: {error}. Mend it.") from None
    if not toolbox.descriptions:
        raise InputError(f"--tools {path} defines no function. Each tool is a function with types and a docstring.")
    return toolbox


def _source(data: str, chosen: str | None) -> tuple[Table, str]:
    if data in named_tasks() and not Path(data).is_file():
        defined = runpy.run_path(str(named_tasks()[data]))
        records = ((f"example {number}", record) for number, record in enumerate(defined["examples"](), 1))
        return from_records(data, records), defined["INSTRUCTIONS"]
    if not Path(data).exists():
        raise InputError(
            f"There is no file {data}. Check the path, or name a built-in task: {', '.join(named_tasks())}."
        )
    table = read_table(Path(data), chosen)
    return table, table.instructions


def _columns(table: Table, options: TaskOptions) -> tuple[list[str], str, str | None]:
    inputs = list(dict.fromkeys(infer.column(table, name, "--input") for name in options.inputs))
    solution = None
    if options.solution is not None and options.solution != "none":
        solution = infer.column(table, options.solution, "--solution")
    if options.target is not None:
        target = infer.column(table, options.target, "--target")
    else:
        target = infer.target_column(table, [*inputs, solution])
    if target in inputs:
        raise InputError(f"The column {target!r} cannot be both input and target. Change --input or --target.")
    if options.solution is None:
        solution = infer.solution_column(table, [*inputs, target])
    return inputs or infer.input_columns(table, target, solution), target, solution


def _rows(
    table: Table, inputs: list[str], target: str, solution: str | None, accepted: dict[str, list[str]]
) -> list[Row]:
    """Of several answers, the first is the row's target. The others go in `accepted`, under its input."""
    own = {name: infer.column(table, name, "--target" if name == target else "--input") for name in (*inputs, target)}
    rows = []
    for record in table.records:
        cells = {name: record[found] for name, found in own.items()}
        first, *others = _answers(target, cells[target])
        rows.append(Row(input_text(cells, inputs), first, record.get(solution or "", "")))
        if others:
            accepted[rows[-1].input] = others
    for what, missing in (
        (f"target ({target})", [not row.target or bool(_NO_VALUE.fullmatch(row.target)) for row in rows]),
        (f"input ({', '.join(inputs)})", [not row.input for row in rows]),
    ):
        if places := [place for place, is_missing in zip(table.places, missing, strict=True) if is_missing]:
            more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
            raise InputError(
                f"{table.name} has no {what} at {', '.join(places[:5])}{more}. "
                "Fill in or remove those rows, or choose other columns with --input and --target."
            )
    worked = [match for row in rows if (match := _WORKED_TARGET.fullmatch(row.target))]
    if len(worked) == len(rows):
        return [Row(row.input, m[2].strip(), row.solution or m[1].strip()) for row, m in zip(rows, worked, strict=True)]
    return rows


def _answers(column: str, cell: str) -> list[str]:
    """A list of strings may be a choice of answers. A list of numbers is one answer."""
    listed = parsed_list(cell) if cell.startswith(('["', "[]")) and plain(column) in ANY_OF_NAMES else None
    return [cell] if listed is None else [str(answer).strip() for answer in listed] or [""]


def _with_decimal_point(row: Row) -> Row:
    return row._replace(target=re.sub(r"[.\s]", "", row.target).replace(",", "."))


def _labels(targets: list[str]) -> dict[str, str]:
    """Each label's usual spelling, by its key."""
    counts = Counter(targets)
    labels = {infer.label_key(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    if len(labels) > infer.MAX_LABELS:
        raise InputError(
            f"{len(labels):,} labels are too many to list ({infer.MAX_LABELS} at most). Use --metric exact."
        )
    return labels


def _check_numbers(table: Table, rows: list[Row]) -> None:
    for place, row in zip(table.places, rows, strict=True):
        if not as_number(row.target):
            raise InputError(
                f"{table.name}, {place}: the target {row.target[:40]!r} is not a number such as 1234.5. "
                "Mend it, or pass --metric exact to compare answers as text."
            )


def _description(metric: str) -> str:
    return {"label": "Classify the input.", "number": "Solve the problem."}.get(metric, "Respond to the input.")
