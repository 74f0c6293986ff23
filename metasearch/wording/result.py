"""A result's table of scores, and what to beware of in it."""

import math
from typing import Any, NamedTuple

from metasearch.wording.units import cost, count, dollars, percent
from metasearch.wording.verdict import incumbent_figures, incumbent_name

FEW_DESIGNS = 8


class Line(NamedTuple):
    role: str
    figures: list[str]
    description: str
    design: str | None = None


def is_priced(result: dict[str, Any]) -> bool:
    return bool(result.get("priced") or result["baseline"]["usd_per_input"])


def score_table(result: dict[str, Any]) -> tuple[list[str], list[Line]]:
    """The names of the figures, and a line for each thing that answered the test rows."""
    priced = is_priced(result)
    entries = dict(result)
    lines = []
    measures = [name for name in ("success", "progress") if name in result["baseline"].get("measures", {})]
    if vote := result.get("self_consistency"):
        fewer = f", on {count(vote['test_rows'], 'row')}" if vote["test_rows"] < result["test_rows"] else ""
        entries["vote"] = vote | {"description": f"self-consistency with {vote['samples']} samples{fewer}"}
    for role in filter(entries.get, ("winner", "start", "baseline", "vote")):
        entry = entries[role]
        scores = [entry["test_score"], *(entry["measures"].get(name, 0) for name in measures)]
        cost_per_input = entry["usd_per_input" if priced else "tokens_per_input"]
        figures = [*map(percent, scores), cost(cost_per_input, priced), f"{entry['seconds_per_input']:.1f} s"]
        name = "your prompt" if role == "baseline" and result["own_prompt"] else role
        lines.append(Line(name, figures, entry["description"], entry.get("id")))
    if rule := result["no_model"]:
        no_measures = [""] * len(measures)
        lines.append(Line("no model", [percent(rule["test_score"]), *no_measures, "0", ""], rule["description"]))
    return ["test", *measures, "per 1,000 inputs" if priced else "tokens per input", "latency"], lines


def payback(result: dict[str, Any]) -> str:
    if "break_even" not in result or result["recommended"] == result["incumbent"]:
        return ""
    name = incumbent_name(result)
    if uses := result["break_even"]:
        return f"after {count(uses, 'use')}, a right answer has cost less than with {name}, this search included"
    return f"never in money alone: a right answer costs more than with {name}"


def caveats(result: dict[str, Any]) -> list[str]:
    found = []
    if result["no_model"] and result["no_model"]["test_score"] >= result["winner"]["test_score"]:
        found.append(f"With no model, the {result['no_model']['description']} did at least as well as the winner.")
    vote = result.get("self_consistency")
    if vote and vote["gain"]["mean"] <= 0:
        found.append("For about the same cost, self-consistency did at least as well as the winner.")
    found += _passed_ceilings("the winner", result["winner"], result)
    if result["recommended"] != result["winner"]["id"]:
        found += _passed_ceilings(incumbent_name(result), incumbent_figures(result), result)
    baseline = "your prompt" if result["own_prompt"] else "the baseline"
    roles = {"the winner": result["winner"], "the --start design": result.get("start"), baseline: result["baseline"]}
    # A design that has several of these roles is named by the last.
    by_design = {tested["id"]: (role, tested) for role, tested in roles.items() if tested}
    for role, tested in by_design.values():
        found += _lost_rows(role, tested, result["test_rows"])
    if result["outcome"] != "better" and result["designs"] < FEW_DESIGNS:
        found.append(f"The limits allowed only {count(result['designs'], 'design')}. `resume` can raise them.")
    if rows := result["winner"].get("copied_rows"):
        found.append(f"The winner's code holds {count(rows, 'training row')}. Read it before use.")
    if result["test_openings"] > 1:
        found.append(f"This verdict is reused: the run has opened its test rows {result['test_openings']} times.")
    if runs := result["other_runs_on_test"]:
        found.append(f"{count(runs, 'other run')} opened these test rows too. The best of several runs is partly luck.")
    if result["estimated_usd"]:
        found.append(
            f"{dollars(result['estimated_usd'])} of the spend is the worst case of calls whose usage never came."
        )
    if result.get("cached_usd"):
        found.append(
            f"{dollars(result['cached_usd'])} of the spend was not paid: `compare` charged cached calls as new."
        )
    return found


def _passed_ceilings(role: str, tested: dict[str, Any], result: dict[str, Any]) -> list[str]:
    found = []
    usd = 1000 * tested["usd_per_input"]
    seconds = tested.get("seconds_per_input", 0)
    if usd > (result.get("max_cost") or math.inf):
        found.append(f"On the test rows {role} passed --max-cost: it took {dollars(usd)} per 1,000 inputs.")
    if seconds > (result.get("max_latency") or math.inf):
        found.append(f"On the test rows {role} passed --max-latency: it took {seconds:.2f} s an input.")
    return found


def _lost_rows(role: str, tested: dict[str, Any], test_rows: int) -> list[str]:
    """The ways in which a tested design lost score other than by a wrong answer."""
    found = []
    if rows := tested["truncated"]:
        found.append(
            f"{role.capitalize()} lost {count(rows, 'test row')} to cut-off replies. Raise --max-reply-tokens."
        )
    if rows := tested.get("refused"):
        found.append(f"The model refused {count(rows, 'test row')} for {role}, scored as zero.")
    if rows := tested["failed"]:
        found.append(f"{role.capitalize()} crashed or overran on {count(rows, 'test row')}, scored as zero.")
    if tested.get("measures", {}).get("unjudged"):
        found.append(f"The judge gave no verdict on some of {role}'s requirements, which count as not met.")
    if tested["unanswered"] > test_rows / 5:
        found.append(
            f"{role.capitalize()} gave no readable answer on {count(tested['unanswered'], 'test row')}, scored as zero."
        )
    return found
