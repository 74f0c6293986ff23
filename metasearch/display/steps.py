"""The steps of the user's program."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from metasearch.display.terminal import new_table, one_line, show_fields, show_with_notes, text
from metasearch.wording import cost_column, costs_alike, count, dollars

PROMPT_CHARACTERS = 70


def show_steps(out: Console, steps: Sequence[dict[str, Any]]) -> None:
    """A line for each, with the start of its prompt."""
    priced = any(step["usd_per_input"] for step in steps)
    costs = costs_alike([step["usd_per_input" if priced else "tokens_per_input"] for step in steps], priced)
    table = new_table("step", "model", ">calls", f">{cost_column(priced)}")
    notes = []
    for step, spend in zip(steps, costs, strict=True):
        table.add_row(one_line(step["name"], 40), one_line(step["model"], 40), f"{step['calls_per_input']:.2f}", spend)
        prompt = one_line(step["system"] or step["user"], PROMPT_CHARACTERS).plain
        tools = [f"tools: {one_line(', '.join(step['tools']), PROMPT_CHARACTERS).plain}"] if step["tools"] else []
        notes.append([prompt, *tools])
    show_with_notes(out, table, notes, "prompt")
    out.print()


def show_inspected_program(out: Console, found: dict[str, Any]) -> None:
    """The same, and then each step's whole texts."""
    ran = f"{found['program']} was run on {count(found['rows_run'], 'row')}, for {dollars(found['spent_usd'])}."
    out.print(text(f"\n{ran} Calls are counted per input. A slot such as ⟦input⟧ is text that it fills in.\n", "bold"))
    show_steps(out, found["steps"])
    for step in found["steps"]:
        out.print(text(step["name"], "bold cyan"))
        tools = "\n".join(f"{name}: {description}" for name, description in step["tools"].items())
        show_fields(out, {"System": step["system"], "User": step["user"], "Tools": tools})
    for error, rows in found["errors"].items():
        out.print(text(f"{count(rows, 'row')} failed: {error}", "red"))
