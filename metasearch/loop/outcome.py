"""What a result advises. It is worked out whenever a result is read, so a run of any release has it."""

from typing import Any

from metasearch.evaluation.prompt_change import prompt_change
from metasearch.store import Run, Store, queries

ROUNDING = 1e-9  # partial scores that cancel out may leave this much


def advised(run: Run) -> dict[str, Any]:
    """A search's stored result, with its incumbent, its outcome and the design to ship."""
    result = run.result
    start = result.get("start")
    incumbent = (start or result["baseline"])["id"]
    gain = (start or result)["gain"]
    winner_holds = gain["mean"] is not None and gain["mean"] > -ROUNDING
    return result | {
        "incumbent": incumbent,
        "own_prompt": bool(run.task.get("own_prompt")),
        "gain_over_incumbent": gain,
        "outcome": _outcome(gain) if result["status"] == "finished" else None,
        "recommended": result["winner"]["id"] if winner_holds else incumbent,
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
    return result | {"prompt_change": change}


def _outcome(gain: dict[str, float | None]) -> str:
    if (gain["low"] or 0) > 0:
        return "better"
    return "worse" if (gain["high"] or 0) < 0 else "unclear"
