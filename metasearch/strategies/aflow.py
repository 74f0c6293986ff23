"""AFlow (arXiv 2410.10762). docs/strategies.md lists the differences."""

from random import Random

from metasearch.design import Design, DesignError
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.space.loading import library
from metasearch.store import Trial
from metasearch.strategies import prompts
from metasearch.strategies.agentswift import selection_probabilities
from metasearch.strategies.failure_draws import quoted_failures
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.replies import read_reply

ALPHA = 20.0
CANDIDATES = 4  # designs from which a parent is drawn
ROUNDS = 20
TOP = 3
PATIENCE = 5  # rounds that may leave the best TOP designs unchanged
TRIES = 3
REQUEST = f"""\
Make one change of at most five lines: add, remove or replace an operator, or edit a prompt. Do not repeat a change \
that is listed under Experience. Before the block, describe the change in one sentence. {prompts.ASK_FOR_CODE}"""


class AFlow:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._operators = library("operators")

    def ask(self, history: History, rng: Random) -> Proposal:
        rounds = [trial for trial in history.by("aflow") if trial.score is not None]
        if len(rounds) >= ROUNDS:
            raise Exhausted(f"AFlow's {ROUNDS} rounds are over")
        top = {trial.step for trial in history.eligible[:TOP]}
        if len(rounds) >= PATIENCE and not any(trial.step in top for trial in rounds[-PATIENCE:]):
            raise Exhausted(f"the best {TOP} workflows have not changed for {PATIENCE} rounds")
        others = [trial for trial in history.eligible if trial is not history.start]
        pool = [history.start, *others][:CANDIDATES]
        scores = [trial.score or 0 for trial in pool]
        probabilities = selection_probabilities(scores, uncertainties=[0] * len(pool), alpha=ALPHA, beta=0)
        parent = rng.choices(pool, probabilities)[0]
        return self._meta.attempt(lambda: self._expanded(parent, history, rng), "aflow", history, parent)

    def _expanded(self, parent: Trial, history: History, rng: Random) -> tuple[Design, str]:
        design = Design(parent.source)
        children = [child for child in history.children(parent) if child.operator == "aflow" and child.source]
        tried_changes = {child.rationale for child in children if child.rationale}
        texts = {
            "Task": self._meta.task_text,
            "Operators, which you may call without defining them": f"```python\n{self._operators}```",
            "Workflow": f"{prompts.record(parent)}\n\n```python\n{parent.source}```",
            "Experience": "\n".join(_experience(parent, child) for child in children),
            "Failures": quoted_failures(self._meta.evaluator, parent, history, rng),
            "Your turn": REQUEST,
        }
        messages = prompts.conversation(prompts.sections(texts))
        for sample in range(TRIES):
            reply = self._meta.ask(messages, history, sample)
            change, blocks = read_reply(reply.text)
            if change not in tried_changes:
                edited = self._space.edit(design, *blocks, library=self._operators)
                return self._meta.tried(edited, history), change
        raise DesignError(f"{TRIES} replies repeated a change that was tried on this workflow")


def _experience(parent: Trial, child: Trial) -> str:
    before = parent.score or 0
    after = child.score or 0
    outcome = "a rise" if after > before else "no rise"
    return f"- {clipped(child.rationale, 800)}: {before:.2f} to {after:.2f}, {outcome}"
