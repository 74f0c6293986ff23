"""What a result advises. It is worked out whenever a result is read, so a run of any release has it."""

import math
from typing import Any

from metasearch.evaluation.goal import ROUNDING
from metasearch.evaluation.prompt_change import prompt_change
from metasearch.store import Run, Store, queries

Figures = dict[str, float | None]


def advised(run: Run) -> dict[str, Any]:
    """A search's stored result, with its incumbent, its outcome and the design to ship."""
    result = run.result
    start = result.get("start")
    incumbent = (start or result["baseline"])["id"]
    gain = (start or result)["gain"]
    if result.get("goal") == "cost":
        outcome, winner_holds = _for_cost(gain, result["saving"], result["tolerance"] / 100)
    else:
        outcome, winner_holds = _for_quality(gain)
    advises_change = winner_holds and result["winner"]["id"] != incumbent
    return result | {
        "stop_cause": result.get("stop_cause") or run.stop_cause or None,  # version 0.1 stored none in a result
        "incumbent": incumbent,
        "documents": bool(run.task.get("documents")),
        "own_prompt": bool(run.task.get("own_prompt")),
        "program": run.task.get("program"),
        "gain_over_incumbent": gain,
        "outcome": outcome if result["status"] == "finished" else None,
        "recommended": result["winner"]["id"] if winner_holds else incumbent,
        "payback": _payback(result, start or result["baseline"]) if advises_change else None,
    }


def recommended(run: Run) -> str | None:
    """The design that a finished search advises."""
    return advised(run)["recommended"] if run.winner else None


def full_result(archive: Store, run: Run) -> dict[str, Any]:
    """A search's result as its JSON has it."""
    result = advised(run)
    incumbent = queries.trial_of(archive, run, result["incumbent"])
    winner = queries.trial_of(archive, run, result["winner"]["id"])
    change = prompt_change(incumbent, winner, run.task["instructions"]) if incumbent and winner else None
    if result.get("export"):
        result.setdefault("exported", result["winner"]["id"])  # version 0.1 always wrote the winner
    return {"steps": [], "patch": None} | result | {"prompt_change": change}


def _for_quality(gain: Figures) -> tuple[str, bool]:
    """The outcome, and whether the winner is advised."""
    holds = gain["mean"] is not None and gain["mean"] > -ROUNDING
    if (gain["low"] or 0) > 0:
        return "better", holds
    return "worse" if (gain["high"] or 0) < 0 else "unclear", holds


def _for_cost(gain: Figures, saving: Figures | None, tolerance: float) -> tuple[str, bool]:
    """`cheaper` takes both intervals: the whole of the gain's above the tolerated loss, and the saving's above zero."""
    if gain["mean"] is None or not saving:
        return "unclear", False
    if (gain["low"] or 0) > -tolerance and (saving["low"] or 0) > 0:
        return "cheaper", True
    if (gain["low"] or 0) > 0:
        return "better", True
    holds = gain["mean"] > -tolerance - ROUNDING and (saving["share"] or 0) > 0
    return "worse" if (gain["high"] or 0) < -tolerance else "unclear", holds


def _payback(result: dict[str, Any], incumbent: dict[str, Any]) -> dict[str, Any] | None:
    """The saving is below zero if the winner costs more. Free models save no dollars."""
    if not (result.get("priced") or incumbent["usd_per_input"]):
        return None
    saved = incumbent["usd_per_input"] - result["winner"]["usd_per_input"]
    inputs = max(math.ceil(result["spent_usd"] / saved), 1) if saved > ROUNDING * incumbent["usd_per_input"] else None
    return {"usd_per_1000_inputs": 1000 * saved, "inputs": inputs}
