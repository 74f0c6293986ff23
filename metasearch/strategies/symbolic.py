"""Agent Symbolic Learning (arXiv 2406.18532). docs/strategies.md lists the differences."""

import contextlib
from collections.abc import Callable
from functools import partial
from random import Random

from metasearch.design import Design, DesignError
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.store import Episode, Trial
from metasearch.strategies import prompts, tuning
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import Declined, MetaAgent
from metasearch.strategies.replies import read_reply

BATCH = 4
MAX_NODES = 6  # only an episode's last calls get gradients
LOSS = "Criticise this outcome in a few sentences: what is wrong with it, and what would a good one have?"
GRADIENT = "Say in a few sentences what this step should do differently, and what it needs from the step before it."
PROMPT = "Write new advice for this step that meets the criticism and holds for other inputs. Reply with it alone."
PIPELINE = f"""\
If the criticism calls for no other step, tool or order of steps, reply KEEP. Otherwise write that change. \
{prompts.ASK_FOR_CODE}"""


class Symbolic:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._evaluator = meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := tuning.seed(self._space, history, self._evaluator.task):
            return proposal
        kept = [trial for trial in history.by("symbolic") if trial.source and trial.status not in ("failed", "over")]
        agent = kept[-1] if kept else tuning.program(history)
        return self._meta.attempt(lambda: self._step(agent, history), "symbolic", history, agent)

    def _step(self, agent: Trial, history: History) -> tuple[Design, str]:
        """Update the agent from its worst episode in a fresh batch. An update that does harm is rolled back."""
        design = Design(agent.source)
        first_row = BATCH * len(history.by("symbolic"))

        def run(candidate: Design) -> list[Episode]:
            return self._evaluator.on_training([(candidate, row) for row in range(first_row, first_row + BATCH)])

        episodes = run(design)
        worst = min(episodes, key=lambda episode: episode.score)
        if worst.score == 1:
            raise Declined("the agent was right on the whole batch")
        gradients = self._backward(worst, history)
        updates: dict[str, Callable[[Design], Design]] = {}
        if tuning.calls(worst):
            for site, gradient in gradients.items():
                updates[f"advice for {site}"] = partial(self._update_prompt, site, gradient, history)
        if not (self._meta.endpoint.embedded or self._space.prompts_only):
            updates["the code"] = partial(self._update_pipeline, gradients, history)
        changed = []
        for name, update in updates.items():
            with contextlib.suppress(DesignError):
                candidate = update(design)
                after = run(candidate)
                if candidate.id != design.id and _is_no_worse(after, episodes):
                    design = candidate
                    episodes = after
                    changed.append(name)
        if not changed or design.id in history.seen:
            raise Declined("every update was rolled back, or changed nothing")
        return design, f"Updated {' and '.join(changed)}. {clipped(' '.join(gradients.values()), 1000)}"

    def _backward(self, episode: Episode, history: History) -> dict[str, str]:
        """Each function's gradient. They are written from the last call to the first, each from its successor's."""
        task = clipped(self._evaluator.task.instructions, 2000)
        outcome = f"Input: {clipped(episode.input, 1200)}\n{tuning.outcome_text(episode, self._evaluator.task)}"
        loss = self._meta.write({"Task": task, "Outcome": outcome, "Your turn": LOSS}, history)
        calls = tuning.calls(episode)[-MAX_NODES:]
        gradients = {call["site"]: "" for call in calls}
        gradient = ""
        for call in reversed(calls):
            site = call["site"]
            texts = {
                "Task": task,
                "Criticism of the outcome": loss,
                f"The step `{site}`": tuning.call_text(call),
                "Criticism of the next step": gradient,
                "Your turn": GRADIENT,
            }
            gradient = self._meta.write(texts, history)
            gradients[site] = f"{gradient}\n{gradients[site]}".strip()
        return gradients or {"workflow": loss}

    def _update_prompt(self, site: str, gradient: str, history: History, design: Design) -> Design:
        texts = {
            "Task": clipped(self._evaluator.task.instructions, 2000),
            f"The advice that the step `{site}` has now": tuning.advice_of(design).get(site) or "None.",
            "Criticism": gradient,
            "Your turn": PROMPT,
        }
        advice = self._meta.write(texts, history)
        return tuning.advised(design, {site: advice})

    def _update_pipeline(self, gradients: dict[str, str], history: History, design: Design) -> Design:
        criticism = "\n\n".join(f"{site}: {text}" for site, text in gradients.items())
        texts = {
            "Task": self._meta.task_text,
            "Parent": f"```python\n{design.source}```",
            "Criticism": criticism,
            "Your turn": PIPELINE,
        }
        reply = self._meta.ask(prompts.conversation(prompts.sections(texts)), history)
        _, blocks = read_reply(reply.text)
        return self._meta.checked(self._space.edit(design, *blocks))


def _is_no_worse(after: list[Episode], before: list[Episode]) -> bool:
    fails_anew = any(new.failed and not old.failed for old, new in zip(before, after, strict=True))
    return not fails_anew and tuning.total(after) >= tuning.total(before)
