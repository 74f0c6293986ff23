"""Show how a file was read."""

from typing import Any

from rich.console import Console

from metasearch.cli.terminal import count, new_table, one_line, show_fields, show_table, text
from metasearch.tasks import Splits, Task

SMALL_TEST = 30
FEW_TEST_ROWS = "So few test rows can show only a large gain."


def show_task(out: Console, task: Task, splits: Splits | None) -> None:
    solution = task.solution or ("the working before ####" if task.rows[0].solution else None)
    columns = [f"input: {', '.join(task.inputs)}", f"target: {task.target}"]
    columns += [f"solution: {solution}"] * bool(solution) + [f"unused: {', '.join(task.unused)}"] * bool(task.unused)
    sizes = splits and f"{len(splits.train):,} train, {len(splits.validation):,} validation, {len(splits.test):,} test"
    if splits and splits.overlap:
        sizes = f"{sizes}; {count(splits.overlap, 'row')} left out for repeating a held-out input"
    if splits and len(splits.test) < SMALL_TEST:
        sizes = f"{sizes}. {FEW_TEST_ROWS}"
    fields = {
        "Task": f"{task.name}, {count(len(task.rows), 'row')}",
        "Columns": "; ".join(columns),
        "Metric": f"label ({len(task.labels)} labels)" if task.labels else task.metric,
        "Splits": sizes,
    }
    show_fields(out, dict(fields))
    if names := ", ".join(task.tools.descriptions):
        warning = "Designs will call them many times, with arguments that a model chose, outside the sandbox."
        show_fields(out, {"Tools": one_line(names, 300), "Note": text(warning, "yellow")})
    for doubt in task.doubts:
        show_fields(out, {"Note": text(doubt, "yellow")})


def inspection(task: Task, splits: Splits | None, limit: int) -> dict[str, Any]:
    return {
        "rows": len(task.rows),
        "input": list(task.inputs),
        "target": task.target,
        "solution": task.solution,
        "unused": list(task.unused),
        "doubts": [*task.doubts, *[FEW_TEST_ROWS] * bool(splits and len(splits.test) < SMALL_TEST)],
        "metric": task.metric,
        "labels": list(task.labels),
        "instructions": task.instructions,
        "splits": splits and {name: len(getattr(splits, name)) for name in ("train", "validation", "test")},
        "examples": [row._asdict() for row in task.rows[:limit]],
    }


def show_inspection(out: Console, task: Task, splits: Splits | None, no_splits: str, limit: int) -> None:
    show_task(out, task, splits)
    show_fields(out, {"Splits": no_splits, "Prompt": task.instructions})
    columns = ["input", "target", *["solution"] * any(row.solution for row in task.rows[:limit])]
    table = new_table(*columns)
    for row in task.rows[:limit]:
        table.add_row(*(one_line(getattr(row, column), 200) for column in columns))
    out.print()
    show_table(out, table)
    out.print("\nIf this is misread, pass --input, --target, --solution, --metric or --instructions.", style="dim")
