"""A value model that asks the meta-model: it is shown the scores so far, and estimates the candidates'."""

import re
from collections.abc import Sequence
from dataclasses import replace

from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.models.retries import RequestRefused
from metasearch.space import Space
from metasearch.space.space import NEW_CODE
from metasearch.strategies import prompts
from metasearch.strategies.history import History
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.value_model import Prediction, ValueModel

EXAMPLES = 85
REQUEST = (
    "Estimate each candidate's score on this task, from 0 to 1. Reply with a line each, as in `Candidate 1: 0.62`."
)


class InContextModel(ValueModel):
    """Uncertainty, cost, and any score that a reply leaves out still come from the Gaussian process."""

    shortlist = 8

    def __init__(self, space: Space, history: History, meta: MetaAgent, shows_all_code: bool = False) -> None:
        """Unless it `shows_all_code`, a candidate that is made of known modules is shown by their names alone."""
        super().__init__(space, history.scored, history.priors)
        self._history = history
        self._meta = meta
        self._shows_all_code = shows_all_code
        self._scores: dict[str, float | None] = {}

    def screen(self, designs: Sequence[Design]) -> list[Prediction]:
        if new := [design for design in designs if design.id not in self._scores]:
            estimates = self._estimates(new)
            for number, design in enumerate(new, 1):
                self._scores[design.id] = estimates.get(number)
        predictions = []
        for design, fitted in zip(designs, super().screen(designs), strict=True):
            score = self._scores[design.id]
            predictions.append(fitted if score is None else replace(fitted, score=score))
        return predictions

    def _estimates(self, designs: Sequence[Design]) -> dict[int, float]:
        texts = {
            "Task": self._meta.task_text,
            "Scored agents": "\n".join(f"- {prompts.record(trial)}" for trial in self._history.scored[-EXAMPLES:]),
        }
        for number, design in enumerate(designs, 1):
            factors = self._space.factors(design)
            name = self._space.describe(factors)
            is_written = NEW_CODE in name or any(text in factors for text in ("prompt", "guidance", "tuning"))
            code = f"\n```python\n{design.source}```" if is_written or self._shows_all_code else ""
            texts[f"Candidate {number}"] = name + code
        messages = [{"role": "user", "content": prompts.sections(texts | {"Your turn": REQUEST})}]
        try:
            reply = self._meta.ask(messages, self._history).text
        except (RequestRefused, LimitReached):  # if the limit matters, the next episode reaches it too
            return {}
        matches = re.findall(r"Candidate (\d{1,4})\W*?: *\W*?(\d*\.?\d+)", reply)
        return {int(number): float(score) for number, score in matches if float(score) <= 1}
