"""The meta-agent: a model reads a parent's record and writes a child."""

from dataclasses import dataclass
from random import Random

from metasearch.design import Design, DesignError, check
from metasearch.errors import LimitReached
from metasearch.evaluation.evaluator import Evaluator
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Reply, RequestRefused
from metasearch.space import Space
from metasearch.space.space import GUIDANCE
from metasearch.store import Trial
from metasearch.strategies import prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.replies import read_reply

TRACE_ROWS = 6
TRIAL_ROWS = 2
REPAIRS = 2
MAX_TOKENS = 4096
GUIDANCE_TOKENS = 60
TEMPERATURE = 0.8


@dataclass
class MetaAgent:
    endpoint: Endpoint
    space: Space
    evaluator: Evaluator

    @property
    def operator(self) -> str:
        """The embedded model cannot write agents, so it only rewrites guidance."""
        return "guidance" if self.endpoint.embedded else "meta"

    def propose(self, parent: Trial, history: History, rng: Random) -> Proposal:
        write = self._write_guidance if self.endpoint.embedded else self._write_code
        parents = (str(parent.design_id),)
        try:
            design, rationale = write(parent, history, rng)
            if design.id not in history.seen:
                return Proposal(design, self.operator, parents, rationale)
            problem = f"it repeats design {design.id}"
        except (DesignError, RequestRefused) as error:
            problem = str(error)
        except LimitReached as reached:
            if reached.limit == "time" or (reached.limit == "budget" and self.evaluator.endpoint.free):
                raise
            problem = f"its call does not fit in the {reached.limit} limit"  # cheaper steps still may
        return Proposal(None, self.operator, parents, problem)

    def _write_code(self, parent: Trial, history: History, rng: Random) -> tuple[Design, str]:
        task, executor = self.evaluator.task, self.evaluator.endpoint.name
        traces = self.evaluator.episodes(Design(parent.source), "train", TRACE_ROWS)
        brief = prompts.brief(task, executor, parent, history, traces, rng.choice(list(prompts.FOCUS)))
        messages = [{"role": "system", "content": prompts.SYSTEM}, {"role": "user", "content": brief}]
        # A model that has had its chance and never written a design is not paid to try repairs.
        earlier = [trial.design_id for trial in history.trials if trial.operator == self.operator]
        repairs = REPAIRS if any(earlier) or not earlier else 0
        first_rationale = ""
        while True:
            reply = self._ask(messages, history, max(MAX_TOKENS, self.endpoint.wire.max_tokens))
            try:
                rationale, blocks = read_reply(reply.text)
                first_rationale = first_rationale or rationale
                return self._tried(self.space.edit(Design(parent.source), *blocks), history), first_rationale
            except DesignError as error:
                problem = f"{error}{' (the reply was cut off; write less)' if reply.truncated else ''}"
                if not repairs:
                    raise DesignError(problem) from None
                repairs -= 1
                messages += [
                    {"role": "assistant", "content": reply.text or "..."},
                    {"role": "user", "content": prompts.repair(problem)},
                ]

    def _tried(self, design: Design, history: History) -> Design:
        """Check a design, then run it on training rows, whose errors the meta-model may be shown."""
        check(design.source)
        if design.id not in history.seen:
            episodes = self.evaluator.episodes(design, "train", TRIAL_ROWS)
            if failed := [episode for episode in episodes if episode.failed]:
                raise DesignError(f"it failed on a training row: {failed[0].error}")
        return design

    def _write_guidance(self, parent: Trial, history: History, rng: Random) -> tuple[Design, str]:
        request = prompts.guidance_request(self.evaluator.task, rng.sample(self.evaluator.rows["train"], 3))
        reply = self._ask([{"role": "user", "content": request}], history, GUIDANCE_TOKENS)
        advice = " ".join(reply.text.split())
        if reply.truncated:
            advice = advice[: advice.rfind(". ") + 1]
        if len(advice.split()) < 4:
            raise DesignError("the reply holds no whole sentence")
        return self.space.edit(Design(parent.source), f"{GUIDANCE} = {advice!r}"), advice

    def _ask(self, messages: list[dict[str, str]], history: History, max_tokens: int) -> Reply:
        request = {"messages": messages, "temperature": TEMPERATURE, "max_tokens": max_tokens, "model": None}
        return self.evaluator.gateway.complete(self.endpoint, request, f"step {len(history.trials)}", "meta")
