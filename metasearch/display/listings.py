"""The archive in the terminal: tables, a tree, and CSV."""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.syntax import Syntax

from metasearch.display.changed_rows import show_changed_rows
from metasearch.display.prompt_change import show_diff_lines
from metasearch.display.terminal import (
    new_table,
    one_line,
    show_design_name,
    show_fields,
    show_next,
    show_table,
    show_with_notes,
    text,
)
from metasearch.home import Home
from metasearch.wording import (
    advice,
    command,
    cost,
    cost_column,
    cost_in_use,
    costs_alike,
    count,
    dollars_alike,
    estimate,
    gain_in_points,
    incumbent_name,
    outcome_name,
    percent,
    points,
    validation_score,
)

Entry = dict[str, Any]
SHOWN_ROWS = 10
DEEPEST = 16  # levels of the tree that are indented
_OUTCOME_STYLES = {"better": "green", "cheaper": "green", "worse": "red"}


def show_runs(out: Console, runs: Sequence[Entry]) -> None:
    table = new_table("run", "started", "status", ">spent", ">tokens")
    notes = []
    for run, spent in zip(runs, dollars_alike([run["spent_usd"] for run in runs]), strict=True):
        status = run["status"] if run["kind"] == "search" else f"{run['status']} ({run['kind']})"
        style = _OUTCOME_STYLES.get(run["outcome"], "")
        started = run["started"][:16].replace("T", " ")
        table.add_row(run["id"], started, text(status, style), spent, f"{run['tokens']:,}")
        task, model, method = (one_line(run[name], 40).plain for name in ("task", "model", "method"))
        notes.append(
            [f"{task} with {model}" + (f", strategy {method}" if method else ""), *filter(None, [_verdict(run)])]
        )
    show_with_notes(out, table, notes, "task and verdict")


def _verdict(run: Entry) -> str:
    if not run["outcome"]:
        return ""
    verdict = outcome_name(run["outcome"], run["goal"]).lower()
    gain = run["gain_over_incumbent"]
    if gain and gain["mean"] is not None and any(gain.values()):
        _, low, high = points(gain)
        verdict += f", {gain_in_points(gain)} ({low} to {high})"
    if (share := (run["saving"] or {}).get("share")) and share > 0:
        verdict += f", saving {percent(share)}"
    return f"{run['advice'].lower()}: {verdict}"


def show_designs(out: Console, designs: Sequence[Entry], as_tree: bool) -> None:
    runs = {entry["run"] for entry in designs}
    if len(runs) == 1:
        out.print(text(f"The designs of {designs[0]['run']}:", "bold"))
    run_column = ["run"] if len(runs) > 1 else []
    table = new_table(*run_column, "id", ">right", ">est.", ">test", ">cost")
    lines = _tree(designs) if as_tree else [("", entry) for entry in designs]
    usd = [entry["cost"] for entry in designs if entry["cost_unit"] == "usd"]
    in_dollars = dict(zip(usd, costs_alike(usd, priced=True), strict=True))
    for branch, entry in lines:
        table.add_row(
            *(entry[name] for name in run_column),
            branch + entry["id"][:8],
            f"{'?' if entry['right'] is None else entry['right']}/{entry['rows']}",
            percent(entry["score"]),
            percent(entry["test_score"]),
            in_dollars[entry["cost"]] if entry["cost_unit"] == "usd" else f"{cost(entry['cost'], False)} tok",
            style="bold green" if entry["recommended"] else "",
        )
    show_with_notes(out, table, [[_marked_name(entry)] for _, entry in lines], "design")
    out.print(f"\n{_legend(designs)}", style="dim")


def _marked_name(entry: Entry) -> str:
    return f"(imported) {entry['name']}" if entry["imported"] else str(entry["name"])


def _legend(designs: Sequence[Entry]) -> str:
    sentences = ["A design races on some validation rows, often the hardest, and est. is its estimate for all of them."]
    if any(entry["right"] is None for entry in designs):
        sentences.append("A ? means that its score is no count of right rows, or that its rows were not shared.")
    if any(entry["imported"] for entry in designs):
        sentences.append("The figures of an imported design are its sender's claims.")
    units = {"usd": "in dollars per 1,000 inputs", "tokens": "in tokens for one input"}
    used = [words for unit, words in units.items() if any(entry["cost_unit"] == unit for entry in designs)]
    sentences.append(f"Cost is {', or '.join(used)}, on the validation rows.")
    return " ".join([*sentences, "`archive show ID` says why one led or was dropped."])


def _tree(designs: Sequence[Entry]) -> list[tuple[str, Entry]]:
    """Each design under its first parent, with the lines that lead to it. One whose parent is not listed is a root."""
    children: dict[tuple[str, str] | None, list[Entry]] = defaultdict(list)
    listed = {(entry["run"], entry["id"]) for entry in designs}
    for entry in designs:
        parent = entry["run"], next(iter(entry["parents"]), "")
        children[parent if parent in listed else None].append(entry)
    found = []
    waiting = [("", "", entry) for entry in reversed(children[None])]
    while waiting:
        indent, branch, entry = waiting.pop()
        found.append((indent[-2 * DEEPEST :] + branch, entry))
        child_indent = indent + {"├ ": "│ ", "└ ": "  ", "": ""}[branch]
        own_children = children.pop((entry["run"], entry["id"]), [])
        for from_last, child in enumerate(reversed(own_children)):
            waiting.append((child_indent, "├ " if from_last else "└ ", child))
    return found


def show_design(out: Console, entry: Entry) -> None:
    score = validation_score(entry)
    if tested := entry["tested"]:
        score += f"; {percent(tested['score'])} on {count(tested['rows'], 'test row')}"
    fields = {
        "Design": f"{entry['id']}: {_marked_name(entry)}",
        "Parts": entry["description"],
        "Run": f"{entry['run']} on {entry['task']} with {entry['model']}",
        "Made by": " from ".join(filter(None, [entry["operator"], " and ".join(entry["parents"])])),
        "Why": one_line(entry["rationale"], 2000),
        "Score": score,
        "Cost": entry["rows"] and cost_in_use(entry["cost"], entry["cost_unit"] == "usd"),
        "Race": entry["fate"],
        "Copies": entry["copied_rows"] and f"{count(entry['copied_rows'], 'training row')}, with their answers",
        "Error": entry["error"],
    }
    show_fields(out, fields)
    out.print()
    _show_code(out, entry["source"], "python")


def show_difference(out: Console, difference: Entry) -> None:
    first = difference["first"][:8]
    second = difference["second"][:8]
    show_design_name(out, "From", first, difference["first_name"])
    show_design_name(out, "To", second, difference["second_name"])
    out.print()
    if change := difference["prompt_change"]:
        out.print("The changes:", style="bold")
        show_diff_lines(out, change["diff"].splitlines())
    if not difference["only_prompt"]:
        out.print("\nThe design's code:" if change else "The design's code:", style="bold")
        _show_code(out, f"{difference['diff'] or 'Their code is the same.'}\n", "diff")
    shared = count(difference["shared_rows"], "row")
    changes = f"{second} fixed {len(difference['fixed'])} and broke {len(difference['broken'])}"
    out.print(text(f"\nOf the {shared} that both answered in {difference['run']}, {changes}.", "bold"))
    for split in ("test", "validation", "train"):
        fixed, broken = (sum(row["split"] == split for row in difference[key]) for key in ("fixed", "broken"))
        if fixed or broken:
            out.print(f"Among the {split} rows, it fixed {fixed:,} and broke {broken:,}.")
    if not show_changed_rows(out, difference, SHOWN_ROWS, with_splits=True):
        out.print(f"These are the first {SHOWN_ROWS} of each kind. --json has them all.", style="dim")


def show_episodes(out: Console, episodes: Sequence[Entry]) -> None:
    table = new_table("split", ">row", ">score", "input", "answer", "target")
    for each in episodes:
        cells = (one_line(value, 60) for value in (each["input"], each["error"] or each["answer"], each["target"]))
        table.add_row(each["split"], str(each["position"]), percent(each["score"]), *cells)
    show_table(out, table)


def show_csv(entries: Sequence[Entry], columns: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    for entry in entries:
        writer.writerow([_cell(entry[name]) for name in columns])


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, so such text gets a leading apostrophe."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value.startswith(("\t", "\r"))
    plain = text(value).plain
    return f"'{plain}" if is_formula else plain


def _show_code(out: Console, source: str, language: str) -> None:
    plain = text(source).plain
    out.print(Syntax(plain, language, theme="ansi_dark").highlight(plain), soft_wrap=True, end="")


def show_recommendation(out: Console, found: Entry, result: Entry, home: Home) -> None:
    """`result` is that of the run which was asked."""
    best = found["design"]
    if not best:
        out.print(text(f"No design of {found['run']} is within these limits.", "bold yellow"))
        show_next(out, [command(f"archive list --run {found['run']} --front", home)])
        return
    priced = best["cost_unit"] == "usd"
    if best["recommended"] and best["id"] == result["incumbent"]:
        out.print(text(advice(result), "bold green"))
    else:
        out.print(text(f"Use {best['id'][:8]}: {best['name']}.", "bold green"))
    if tested := best["tested"]:
        measured = f"{percent(tested['score'])}, at {cost_in_use(tested['cost'], priced)} and {tested['latency']:.2f} s"
        out.print(f"Tested: on {count(tested['rows'], 'test row')} it scored {measured} an input.")
    else:
        rows = count(best["rows"], "validation row")
        untested = f"It was not scored on the test rows. It was chosen on {rows}, so its figures may be too good."
        out.print(text(untested, "yellow"))
    if result["status"] != "finished":
        out.print(text(f"Until `finish` has tested the run, keep {incumbent_name(result)}.", "yellow"))
    elif not best["recommended"]:
        usual = f"Without these limits, the run recommends {result['recommended'][:8]}."
        out.print(text(f"{usual} {advice(result)}", "yellow"))
    out.print("\nThe choices, each cheaper or quicker than those above it:", style="dim")
    table = new_table("id", ">score", f">{cost_column(priced)}", ">latency", "rows")
    figures = [entry["tested"] or entry for entry in found["pool"]]
    costs = costs_alike([each["cost"] for each in figures], priced)
    for entry, shown, spend in zip(found["pool"], figures, costs, strict=True):
        score = percent(shown["score"]) if entry["tested"] else estimate(shown["score"])
        rows = f"{shown['rows']} {'test' if entry['tested'] else 'validation'}"
        style = "bold" if entry["id"] == best["id"] else ""
        table.add_row(entry["id"][:8], score, spend, f"{shown['latency']:.2f} s", rows, style=style)
    show_with_notes(out, table, [[entry["name"]] for entry in found["pool"]], "design")
    out.print()
    show_next(out, [command(f"export {best['id'][:8]} --run {found['run']} -o agent.py", home)])
