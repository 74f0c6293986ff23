"""What a result is worth in money, and what to beware of in it."""

import math
from typing import Any

from metasearch.wording.breakdown import class_caveats
from metasearch.wording.saving import missing_proof, reached_a_limit
from metasearch.wording.table import shown_vote
from metasearch.wording.units import count, dollars, dollars_alike, is_over_set, percent
from metasearch.wording.verdict import baseline_name, incumbent_figures, incumbent_name

FEW_DESIGNS = 8


def payback(result: dict[str, Any]) -> str:
    """Only a clear gain, or a saving that the search was for, can pay for a run."""
    if "break_even" not in result or result["recommended"] == result["incumbent"]:
        return ""
    if result["outcome"] != "better" and result.get("goal") != "cost":
        return ""
    name = incumbent_name(result)
    uses = result["break_even"]
    if not result["payback"]:
        if is_over_set(result.get("metric")):
            return ""
        relation = "fewer" if uses else "no fewer"
        repaid = f"which makes up for this search after {count(uses or 0, 'input')}"
        return f"a right answer takes {relation} tokens than with {name}" + (f", {repaid}" if uses else "")
    saved = result["payback"]["usd_per_1000_inputs"]
    if inputs := result["payback"]["inputs"]:
        return f"it saves {dollars(saved)} for each 1,000 inputs, and pays for this run after {count(inputs, 'input')}"
    extra = f"it costs {dollars(-saved)} more for each 1,000 inputs than {name}"
    if round(saved, 4) == 0:
        extra = f"it costs the same as {name}"
    return f"{extra}, but less for each right answer" if uses else extra


def payback_label(result: dict[str, Any]) -> str:
    """What `payback` is headed with. A winner that never pays for its run only has a cost."""
    pays_back = result["payback"]["inputs"] if result.get("payback") else result.get("break_even")
    return "Payback" if pays_back else "Cost"


def export_step(result: dict[str, Any]) -> str:
    """The words of the command that ships a finished run's advice. It is empty if the user has that design already."""
    is_kept = result["recommended"] == result["incumbent"]
    if is_kept and (result.get("program") or result.get("own_prompt") or result.get("start")):
        return ""
    is_patch = result.get("patch") or not result.get("export")
    return f"export {result['run']} -o {'change.patch' if is_patch else 'agent.py'}"


def changed_rows(result: dict[str, Any]) -> str:
    """The test rows in counts."""
    changed = result.get("changed_rows")
    if not changed:
        return ""
    fixed = len(changed["fixed"])
    broken = len(changed["broken"])
    name = incumbent_name(result)
    if None in (changed["winner_right"], changed["incumbent_right"]):
        return f"The winner scored higher than {name} on {count(fixed, 'row')}, and lower on {broken:,}."
    right = f"The winner got {count(changed['winner_right'], 'row')} right, and {name} {changed['incumbent_right']:,}"
    said = f"{right}: it fixed {fixed:,} and broke {broken:,}."
    if is_over_set(result.get("metric")) and (fixed - broken) * result["gain_over_incumbent"]["mean"] <= 0:
        said += " F1 does not count every row alike, so it can move the other way."
    return said


def ceilings(result: dict[str, Any]) -> str:
    """Empty if the run had none."""
    given = []
    if result.get("max_cost"):
        given.append(f"{dollars(result['max_cost'])} per 1,000 inputs (--max-cost)")
    if result.get("max_latency"):
        given.append(f"{result['max_latency']:g} s an input (--max-latency)")
    return f"The winner may take at most {' and '.join(given)}." if given else ""


def judge_agreement(agreement: dict[str, Any] | None) -> str:
    if not agreement:
        return ""
    return (
        f"The judge agrees with people on {agreement['agreed']} of {agreement['rows']} marked replies: "
        f"{percent(agreement['agreed'] / agreement['rows'])} (95% interval {percent(agreement['low'])} to "
        f"{percent(agreement['high'])}), Cohen's kappa {agreement['kappa']:z.2f}."
    )


def caveats(result: dict[str, Any]) -> list[str]:
    found = missing_proof(result) + class_caveats(result)
    if result["no_model"] and result["no_model"]["test_score"] >= result["winner"]["test_score"]:
        rule = f"A rule that calls no model ({result['no_model']['description']})"
        found.append(f"{rule} did at least as well as {_role_of_winner(result)}.")
    vote = shown_vote(result)
    if vote and vote["gain"]["mean"] <= 0:
        found.append("For about the same cost, a vote of several answers did at least as well as the winner.")
    found += _repeated_tool_calls(result)
    found += _passed_ceilings(_role_of_winner(result), result["winner"], result)
    if result["recommended"] != result["winner"]["id"]:
        found += _passed_ceilings(incumbent_name(result), incumbent_figures(result), result)
    baseline = baseline_name(result, "the baseline")
    roles = {"the winner": result["winner"], "the --start design": result.get("start"), baseline: result["baseline"]}
    # A design that has several of these roles is named by the last.
    by_design = {tested["id"]: (role, tested) for role, tested in roles.items() if tested}
    for role, tested in by_design.values():
        found += _lost_rows(role, tested, result["test_rows"])
    found += _why_it_found_little(result)
    if rows := result["winner"].get("copied_rows"):
        found.append(f"The winner's code holds {count(rows, 'training row')}. Read it before use.")
    if result["test_openings"] > 1:
        opened = f"The run has opened its test rows {result['test_openings']} times"
        found.append(f"{opened}, and each look gives luck another chance. Confirm this verdict on new rows.")
    if runs := result["other_runs_on_test"]:
        found.append(f"{count(runs, 'other run')} opened these test rows too. The best of several runs is partly luck.")
    if result["estimated_usd"]:
        found.append(
            f"{dollars(result['estimated_usd'])} of the spend is an upper bound, for calls that reported no usage."
        )
    if result.get("cached_usd"):
        found.append(
            f"{dollars(result['cached_usd'])} of the spend was not paid: `compare` charged cached calls as new."
        )
    return found


def _why_it_found_little(result: dict[str, Any]) -> list[str]:
    """The likeliest cause, with its cure."""
    if result.get("goal") != "cost" and incumbent_figures(result)["test_score"] == 1:
        perfect = f"{incumbent_name(result).capitalize()} scored 100% on the test rows, so no gain could show."
        return [f"{perfect} Add rows that it gets wrong, or look for a saving with --goal cost."]
    if failed := result.get("failed_proposals"):
        made = f"The meta-model made {count(failed, 'proposal')}"
        return [f"{made}, and wrote nothing that could be scored. Try another --meta-model."]
    is_short = result["designs"] < FEW_DESIGNS
    is_unchanged = result["winner"]["id"] == result["incumbent"]
    if reached_a_limit(result) and result["outcome"] not in ("better", "cheaper") and (is_short or is_unchanged):
        designs = f"{'only ' if is_short else ''}{count(result['designs'], 'design')}"
        return [f"The limits allowed {designs}. `resume` can raise them."]
    return []


def _role_of_winner(result: dict[str, Any]) -> str:
    return incumbent_name(result) if result["winner"]["id"] == result["incumbent"] else "the winner"


def _repeated_tool_calls(result: dict[str, Any]) -> list[str]:
    winner = result["winner"]
    ours, theirs = (tested.get("tool_calls_per_input", 0) for tested in (winner, incumbent_figures(result)))
    if len(winner.get("call_shares", {})) < 2 or ours <= theirs:
        return []
    counts = f"{ours:.1f} calls for each input, against {theirs:.1f}"
    return [f"Each of the winner's models calls your tools for itself: {counts}. Check that this is safe."]


def _passed_ceilings(role: str, tested: dict[str, Any], result: dict[str, Any]) -> list[str]:
    found = []
    usd = 1000 * tested["usd_per_input"]
    seconds = tested.get("seconds_per_input", 0)
    if usd > (result.get("max_cost") or math.inf):
        took, most = dollars_alike([usd, result["max_cost"]])
        found.append(f"On the test rows {role} took {took} per 1,000 inputs, which is over the --max-cost of {most}.")
    if seconds > (result.get("max_latency") or math.inf):
        most = f"{result['max_latency']:g} s"
        found.append(
            f"On the test rows {role} took {seconds:.2f} s an input, which is over the --max-latency of {most}."
        )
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
