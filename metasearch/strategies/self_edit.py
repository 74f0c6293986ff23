"""The best design rewrites its own code. docs/strategies.md says what this takes from SICA (arXiv 2504.15228)."""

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
from metasearch.strategies.failure_draws import quoted_failures
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.replies import read_reply

DOLLARS = 10.0
SECONDS = 300.0
FREE_TOKEN = 1e-6  # dollars that a free model's token counts as
SHOWN = 20
OPERATORS = ("self_edit", "sica")  # a stored run may have the second
REQUEST = f"""\
You are the parent. Improve your own code, so that you score higher, for less, and sooner. {prompts.ASK_FOR_CODE}"""


def utility(score: float, usd: float, seconds: float, timed_out: bool = False) -> float:
    value = 0.5 * score + 0.25 * (1 - min(1, usd / DOLLARS)) + 0.25 * (1 - min(1, seconds / SECONDS))
    return value / 2 if timed_out else value


class SelfEdit:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._evaluator = meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        """The best design edits itself. After an edit that yields nothing, the next best has the turn."""
        ranked = sorted(history.eligible, key=lambda trial: -self._utility(trial))
        failures = len(list(takewhile(lambda trial: trial.status == "rejected", reversed(history.trials))))
        editor = ranked[failures % len(ranked)]
        return self._meta.attempt(lambda: self._edited(editor, ranked, history, rng), "self_edit", history, editor)

    def _utility(self, trial: Trial) -> float:
        """The cost is that of 1,000 inputs. Seconds are rounded down, so that the clock's jitter decides nothing."""
        usd = 1000 * trial.cost * (FREE_TOKEN if self._meta.roles.free else 1)
        timed_out = self._evaluator.validation_record(trial).timed_out
        return utility(trial.score or 0, usd, int(trial.latency), timed_out)

    def _edited(self, editor: Trial, ranked: list[Trial], history: History, rng: Random) -> tuple[Design, str]:
        """Run the editor on the meta-model, with the request to improve itself as its input."""
        design = Design(editor.source)
        job = Job(editor.source, self._request(editor, ranked, history, rng), prompts.SYSTEM)
        config = replace(self._meta.endpoint.config, max_tokens=self._meta.code_tokens)
        outcome, replies = self._evaluator.run_unscored(job, replace(self._meta.endpoint, config=config))
        for reply in [outcome.answer, *reversed(replies)]:  # a workflow may keep only a reply's last line
            with contextlib.suppress(DesignError):
                rationale, blocks = read_reply(reply)
                break
        else:
            raise DesignError(f"the editor wrote no code. {outcome.error}".strip())
        return self._meta.tried(self._space.edit(design, *blocks), history), rationale

    def _request(self, editor: Trial, ranked: list[Trial], history: History, rng: Random) -> str:
        archive = [f"- {prompts.record(trial)}; utility {self._utility(trial):.2f}" for trial in ranked[:SHOWN]]
        attempts = history.by(*OPERATORS)[-SHOWN:]
        changes = [f"- Step {trial.step}: {clipped(trial.rationale, 400)} ({trial.status})" for trial in attempts]
        texts = {
            "Task": self._meta.task_text,
            "Archive": "\n".join(archive),
            "Changes so far": "\n".join(changes),
            "Parent": f"```python\n{editor.source}```",
            "Failures": quoted_failures(self._evaluator, editor, history, rng),
            "Your turn": REQUEST,
        }
        return prompts.sections(texts)
