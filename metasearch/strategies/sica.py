"""A Self-Improving Coding Agent (arXiv 2504.15228). docs/strategies.md lists the differences."""

import contextlib
from dataclasses import replace
from itertools import takewhile
from random import Random

from metasearch.design import Design, DesignError
from metasearch.runtime.protocol import Job
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.replies import read_reply

DOLLARS, SECONDS = 10.0, 300.0
FREE_TOKEN = 1e-6  # dollars
SHOWN = 20
REQUEST = "You are the parent. Improve your own code, so that you score higher, for less, and sooner."


def utility(score: float, usd: float, seconds: float, timed_out: bool = False) -> float:
    whole = 0.5 * score + 0.25 * (1 - min(1, usd / DOLLARS)) + 0.25 * (1 - min(1, seconds / SECONDS))
    return whole / 2 if timed_out else whole


class Sica:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._meta, self._evaluator = space, meta, meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        """An editor that yields nothing gives way to the next best."""
        ranked = sorted(history.eligible, key=lambda trial: -self._utility(trial))
        failures = len(list(takewhile(lambda trial: trial.status == "rejected", reversed(history.trials))))
        editor = ranked[failures % len(ranked)]
        return self._meta.attempt(lambda: self._edited(editor, ranked, history), "sica", history, editor)

    def _utility(self, trial: Trial) -> float:
        """Dollars are for 1,000 inputs. Seconds are whole, so that the clock's jitter decides nothing."""
        usd = 1000 * trial.cost * (FREE_TOKEN if self._meta.roles.free else 1)
        timed_out = self._evaluator.validation_record(trial).timed_out
        return utility(trial.score or 0, usd, int(trial.latency), timed_out)

    def _edited(self, editor: Trial, ranked: list[Trial], history: History) -> tuple[Design, str]:
        design, meta = Design(editor.source), self._meta
        attempts = [f"- Step {t.step}: {clipped(t.rationale, 400)} ({t.status})" for t in history.by("sica")[-SHOWN:]]
        texts = {
            "Task": meta.task_text,
            "Archive": "\n".join(f"- {prompts.record(t)}; utility {self._utility(t):.2f}" for t in ranked[:SHOWN]),
            "Changes so far": "\n".join(attempts),
            "Parent": f"```python\n{editor.source}```",
            "The parent on training rows": prompts.worst_traces(meta.traces(design)),
            "Your turn": REQUEST,
        }
        endpoint = replace(meta.endpoint, config=replace(meta.endpoint.config, max_tokens=meta.code_tokens))
        outcome, replies = self._evaluator.run_unscored(
            Job(editor.source, prompts.sections(texts), prompts.SYSTEM), endpoint
        )
        for reply in [outcome.answer, *reversed(replies)]:  # a workflow may keep only a reply's last line
            with contextlib.suppress(DesignError):
                rationale, blocks = read_reply(reply)
                break
        else:
            raise DesignError(f"the editor wrote no code. {outcome.error}".strip())
        return meta.tried(self._space.edit(design, *blocks), history), rationale
