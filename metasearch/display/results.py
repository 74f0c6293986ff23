"""What a finished command prints."""

from typing import Any

from rich.console import Console

from metasearch.display.changed_rows import show_changed_rows
from metasearch.display.prompt_change import show_prompt_change
from metasearch.display.steps import show_steps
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
    against_baseline,
    beside_score,
    breakdown_table,
    caveats,
    ceilings,
    changed_rows,
    class_caveats,
    command,
    cost_column,
    cost_in_use,
    costs_alike,
    count,
    design_name,
    dollars,
    duration,
    estimate,
    export_step,
    headline,
    incumbent_name,
    is_priced,
    judge_agreement,
    metric_in_words,
    payback,
    payback_label,
    percent,
    score_table,
    sensitivity,
)

SHOWN_MISSES = 5
SHOWN_FRONT = 8
SHOWN_CHANGES = 3  # of the rows that were fixed, and of those that were broken
NAME_CHARACTERS = 50  # of a class or a field
_ABOUT_THE_PLAN = (
    "These are rough estimates, and --time may allow less. A search sizes itself by the real replies. "
    "Nothing was called or stored."
)
_HEADLINE_STYLES = {"better": "bold green", "cheaper": "bold green", "worse": "bold red"}


def show_search(out: Console, result: dict[str, Any], home: Home) -> None:
    """What to do, then the evidence, then the change itself."""
    out.print()
    style = _HEADLINE_STYLES.get(result["outcome"], "bold yellow")
    if result["status"] == "finished":
        _show_advice(out, result, style)
        _show_evidence(out, result)
        _show_change(out, result)
    else:
        out.print(text(f"{headline(result)}\n", style))
    if result["status"] == "paused":
        out.print("Finished calls are cached. Resume, or search again if a flag must change.\n")
    work = f"{count(result['designs'], 'design')}, {count(result['calls'], 'call')}, {count(result['tokens'], 'token')}"
    fields = {
        "Run": f"{result['run']}: {work}, {dollars(result['spent_usd'])}, {duration(result['seconds'])}",
        payback_label(result): payback(result),
        "Patch": result.get("patch"),
        "Module": _module(result),
    }
    show_fields(out, fields)
    show_next(out, [command(step, home) for step in _next_steps(result)])


def _show_advice(out: Console, result: dict[str, Any], style: str) -> None:
    out.print(text(advice(result), style))
    if (winner := result["winner"])["id"] != result["incumbent"]:
        show_design_name(out, "Winner", winner["id"], design_name(winner))
    out.print()


def _show_evidence(out: Console, result: dict[str, Any]) -> None:
    out.print(text(headline(result), "bold"))
    sentences = [changed_rows(result), beside_score(result), against_baseline(result), ceilings(result)]
    for sentence in filter(None, [*sentences, judge_agreement(result.get("judge_agreement"))]):
        out.print(text(sentence))
    out.print()
    if result["test_rows"]:
        _show_scores(out, result)
        if _show_breakdown(out, result):
            out.print()
        _show_front(out, result)
    if found := caveats(result):
        out.print(text("\n".join(found) + "\n", "yellow"))


def _show_change(out: Console, result: dict[str, Any]) -> None:
    show_prompt_change(out, result)
    if result["test_rows"] and len(result.get("steps", ())) > 1:
        is_own = result["winner"]["id"] == result["incumbent"]
        out.print(f"The steps of {incumbent_name(result) if is_own else 'the winner'}:", style="bold")
        show_steps(out, result["steps"])
    changed = result.get("changed_rows")
    if changed and (changed["fixed"] or changed["broken"]):
        out.print("The test rows that the winner changed:", style="bold")
        if not show_changed_rows(out, changed, SHOWN_CHANGES):
            out.print("These are only the first. `archive diff` shows more, and --json has them all.", style="dim")
        out.print()


def _next_steps(result: dict[str, Any]) -> list[str]:
    run = result["run"]
    if result["status"] != "finished":
        return [f"{step} {run}" for step in (("brief", "finish") if result["status"] == "open" else ("resume",))]
    steps = [export_step(result)]
    if result["winner"]["id"] != result["incumbent"]:
        steps.append(f"archive diff {result['incumbent'][:8]} {result['winner']['id'][:8]} --run {run}")
    return [*filter(None, steps), "browse"]


def _module(result: dict[str, Any]) -> str:
    """The module that the search wrote. It is not named if it holds a design that is not recommended."""
    if result.get("exported") != result["recommended"] or not result["export"]:
        return ""
    if result["recommended"] != result["incumbent"]:
        return f"{result['export']} runs the winner"
    return f"{result['export']} runs {incumbent_name(result)}, with no change"


def _show_scores(out: Console, result: dict[str, Any]) -> None:
    columns, lines = score_table(result)
    table = new_table("", *(one_line(f">{name}", NAME_CHARACTERS).plain for name in columns))
    notes = []
    for line in lines:
        table.add_row(one_line(line.role, NAME_CHARACTERS), *line.figures)
        notes.append([line.description, *([f"share of calls: {line.calls}"] if line.calls else [])])
    show_with_notes(out, table, notes, "design")
    out.print()


def _show_front(out: Console, result: dict[str, Any]) -> None:
    front = [] if result.get("models") else result.get("front", [])  # the models' own lines say more, and are tested
    if not {entry["id"] for entry in front} - {result["winner"]["id"], result["baseline"]["id"]}:
        return
    priced = is_priced(result)
    shown = front[-SHOWN_FRONT:]
    out.print("The best design at each cost, going by the validation rows:", style="bold")
    table = new_table("id", ">score", ">rows", f">{cost_column(priced)}")
    for entry, spend in zip(shown, costs_alike([entry["cost"] for entry in shown], priced), strict=True):
        style = "bold" if entry["id"] == result["recommended"] else ""
        table.add_row(entry["id"][:8], estimate(entry["score"]), str(entry["rows"]), spend, style=style)
    show_with_notes(out, table, [[design_name(entry)] for entry in shown], "design")
    out.print()


def _show_breakdown(out: Console, result: dict[str, Any], opening: str = "") -> bool:
    """Returns whether the result has a table by class or by field."""
    breakdown = breakdown_table(result)
    if not breakdown:
        return False
    out.print(text(f"{opening}{breakdown.title}:", "bold"))
    names, *figures = breakdown.columns
    table = new_table(names, *(f">{name}" for name in figures))
    for name, *cells in breakdown.lines:
        table.add_row(one_line(name, NAME_CHARACTERS), *cells)
    show_table(out, table)
    for note in breakdown.notes:
        out.print(text(note, "dim"))
    return True


def show_plan(out: Console, plan: dict[str, Any]) -> None:
    guess = plan["estimate"]
    price = f"{dollars(guess['usd_per_input'] * 1000)} per 1,000 inputs, " if guess["usd_per_input"] else ""
    spend = f", for {dollars(guess['usd'])} in all" if guess["usd"] else ""
    tokens = f"{count(round(guess['tokens_per_input']), 'token')} an input"
    fields = {
        "Cost": f"about {price}{tokens}, if the baseline's replies have {_reply_length(guess)}",
        "Samples": f"up to {guess['validation_rows']} validation rows; about {guess['test_rows']} test rows",
        "Test": sensitivity(guess),
        "Buys": f"about {count(guess['designs'], 'design')}{spend}" if guess["designs"] else "as much as time allows",
        "Time": _planned_time(guess),
        "If short": _if_short(plan["estimate_if_short"]),
        "Least": plan["least_usd"] and f"{dollars(plan['least_usd'])}, for one race and a small test",
    }
    show_fields(out, fields)
    out.print(f"\n{_ABOUT_THE_PLAN}")


def _reply_length(guess: dict[str, Any]) -> str:
    thinking = guess["assumed_thinking_tokens"]
    return count(guess["assumed_reply_tokens"], "token") + (f" after {thinking:,} of thinking" if thinking else "")


def _if_short(guess: dict[str, Any]) -> str:
    """A label is far shorter than the usual reply, and only a call can tell which the model will give."""
    cost = cost_in_use(guess["usd_per_input"] or guess["tokens_per_input"], priced=bool(guess["usd_per_input"]))
    bought = [count(guess["designs"], "design")] if guess["designs"] else []
    bought.append(count(guess["test_rows"], "test row"))
    return f"with replies of {_reply_length(guess)}, about {cost}, which buys about {' and '.join(bought)}"


def _planned_time(guess: dict[str, Any]) -> str:
    if guess["seconds"] is None:
        return ""
    speeds = f"a call takes {guess['assumed_call_seconds']} s"
    if guess["assumed_writing_seconds"]:
        speeds += f" and the meta-model's {guess['assumed_writing_seconds']} s"
    return f"up to about {duration(guess['seconds'])}, if {speeds}"


def show_doctor(out: Console, report: dict[str, Any]) -> None:
    sandbox = report["sandbox"]
    model = report["embedded_model"]
    limits = sandbox["limits"]
    can = ", ".join(attempt for attempt, stopped in sandbox["stopped"].items() if not stopped)
    cannot = ", ".join(attempt for attempt, stopped in sandbox["stopped"].items() if stopped)
    fields = {
        "Version": f"metasearch {report['version']}, Python {report['python']}, {report['system']}",
        "Sandbox": sandbox["method"] or text(f"None: {sandbox['problem']}", "bold red"),
        "Checked": cannot and f"A design cannot {cannot}.",
        "But": can and text(f"A design can {can}.", "yellow"),
        "Episode": f"at most {limits['seconds']} s, {limits['memory'] >> 20:,} MiB and {limits['calls']} model calls",
        "Local": f"{model['name']}, {'downloaded' if model['downloaded'] else 'to be downloaded on first use'}",
        "Keys": ", ".join(report["keys"]) or "none is set",
    }
    show_fields(out, fields)


def show_evaluation(out: Console, result: dict[str, Any]) -> None:
    metric = metric_in_words(result["metric"])
    name = f"Score ({metric})" if metric else "Score"
    score = "No score" if result["score"] is None else f"{name} {percent(result['score'], 1)}"
    out.print(text(f"\n{score} on {count(result['rows'], 'row')}{_rows_right(result)}.", "bold"))
    faults = {"ended in an error": "failed", "had a reply cut off": "truncated", "met a refusal": "refused"}
    if counted := [f"{result[field]:,} {words}" for words, field in faults.items() if result[field]]:
        out.print(f"Of all the rows, {' and '.join(counted)}.", style="yellow")
    out.print(f"Spent {dollars(result['spent_usd'])}.")
    if beside := beside_score(result):
        out.print(text(beside))
    measures = result["measures"]
    if "progress" in measures:
        out.print(f"Success {measures['success']:.1%}, progress {measures['progress']:.1%}.")
    if measures.get("unjudged"):
        out.print("The judge gave no verdict on some requirements, which count as not met.", style="yellow")
    if result["truncated"]:
        out.print("To let replies run longer, raise --max-reply-tokens.", style="yellow")
    for error, rows in result["errors"].items():
        out.print(text(f"{count(rows, 'row')}: {error}", "red"))
    _show_breakdown(out, result, opening="\n")
    for caveat in class_caveats(result):
        out.print(text(caveat, "yellow"))
    misses = [miss for miss in result["misses"] if not miss["error"]][:SHOWN_MISSES]
    if misses:
        shown = ["input", "reply", "answer"]
        shown += [name for name in ("target", "feedback") if any(miss[name] for miss in misses)]
        table = new_table(*("read as" if name == "answer" else name for name in shown))
        for miss in misses:
            table.add_row(*(one_line(miss[name], 80) for name in shown))
        out.print("\nThe first misses; --json has them all:", style="dim")
        show_table(out, table)
    if result["unscored"]:
        why = f"{count(result['unscored'], 'row')} not scored: {result['stop_reason']}."
        out.print(text(f"{why} Run the command again to go on; finished calls are cached.", "yellow"))


def _rows_right(result: dict[str, Any]) -> str:
    if result["score"] is None:
        return ""
    is_partial = any(miss["score"] for miss in result["misses"])
    return f", with {result['rows'] - len(result['misses']):,} {'wholly right' if is_partial else 'right'}"
