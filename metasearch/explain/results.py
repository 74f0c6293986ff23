"""A search's result, with what is worked out when it is read: names, changed rows, and the judge's agreement."""

from collections.abc import Sequence
from typing import Any

from metasearch.explain.designs import designs_of, rows_right
from metasearch.loop.outcome import full_result
from metasearch.space.space import MODELS
from metasearch.store import Run, Store, queries
from metasearch.store.tables import was_skipped

_ROW_FIELDS = ("split", "position", "input", "target", "first_answer", "second_answer")
_AGREEMENT_FIELDS = ("rows", "agreed", "low", "high", "kappa")


def explained_result(archive: Store, run: Run, quotes: bool = True) -> dict[str, Any]:
    """As its JSON has it. Without `quotes`, no name holds words of a prompt."""
    result = full_result(archive, run)
    designs = designs_of(archive, run, quotes)
    steps = queries.steps(archive, run.id)
    trials = {trial.design_id: trial for trial in reversed(steps)}

    def named(entry: dict[str, Any]) -> dict[str, Any]:
        trial = trials.get(entry["id"])
        return entry | {"name": designs.name(trial) if trial else entry["description"]}

    return result | {
        **{role: named(result[role]) for role in ("winner", "baseline", "start") if result.get(role)},
        "front": list(map(named, result.get("front", ()))),
        "changed_rows": _changed_rows(archive, run, result),
        "judge_agreement": judge_agreement(run),
        "failed_proposals": _failed_proposals(steps, archive, run),
    }


def _failed_proposals(steps: Sequence[Any], archive: Store, run: Run) -> int:
    """How many proposals of the meta-model gave no design, or zero if any of them was scored."""
    # A survey of models also spends tokens on its proposal, but they are not the meta-model's.
    written = [step for step in steps if step.proposal_usage.get("tokens") and step.operator != MODELS]
    if not written or any(step.rows for step in written):
        return 0
    rejected = [trial for trial in archive.trials(run.id) if trial.status == "rejected"]
    return sum(trial.is_written and not was_skipped(trial.notes) for trial in rejected)


def judge_agreement(run: Run) -> dict[str, Any] | None:
    """The fields of `summary.JudgeAgreement`, if the run's judge was checked against --judge-marks."""
    agreement = (run.settings.get("judge_marks") or {}).get("agreement")
    return {name: agreement[name] for name in _AGREEMENT_FIELDS} if agreement else None


def verdict_rows(archive: Store, run: Run, first: str, second: str) -> list[Any]:
    """The test rows that the verdict rests on, as both designs answered them. There are none if some are missing."""
    wanted = run.result["test_rows"] or 0
    rows = [row for row in queries.shared_rows(archive, run, first, second) if row.split == "test"]
    return rows[:wanted] if len(rows) >= wanted else []


def _changed_rows(archive: Store, run: Run, result: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of `summary.ChangedRows`. None unless both designs' answers to all the test rows are here."""
    winner = result["winner"]["id"]
    rows = [] if winner == result["incumbent"] else verdict_rows(archive, run, result["incumbent"], winner)
    if not rows:
        return None
    return {
        "incumbent_right": rows_right([row.first for row in rows]),
        "winner_right": rows_right([row.second for row in rows]),
        "fixed": [_listed(row) for row in rows if row.second > row.first],
        "broken": [_listed(row) for row in rows if row.second < row.first],
    }


def _listed(row: Any) -> dict[str, Any]:
    return {name: getattr(row, name) for name in _ROW_FIELDS}
