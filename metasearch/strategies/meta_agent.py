"""The meta-agent: a model reads a parent's record and writes a child."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from metasearch.design import Design, DesignError, check
from metasearch.design.source import definitions
from metasearch.errors import Limit, LimitReached
from metasearch.evaluation.pareto import Ceilings
from metasearch.evaluation.training import TrainingEvaluator
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import GatewayClient, MeteredResponse
from metasearch.models.retries import RequestRefused
from metasearch.models.roles import Roles
from metasearch.models.weights import DEFAULT_REPO
from metasearch.runtime.messages import Request, read_messages
from metasearch.space import Space
from metasearch.space.space import GUIDANCE
from metasearch.store import Episode, Trial
from metasearch.strategies import prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.replies import read_prose, read_reply

TRACE_ROWS = 6
TRACE_BATCHES = 4
TRIAL_ROWS = 2
REPAIRS = 2
MAX_TOKENS = 4096
PROSE_TOKENS = 1024
TEMPERATURE = 0.8

# Limits on the embedded model's replies.
GUIDANCE_TOKENS = 60
SMALL_PROSE_TOKENS = 96
SMALL_CODE_TOKENS = 512

Messages = list[dict[str, str]]


class Declined(Exception):
    """A valid idea lost a test of the strategy's own. The message says how."""


@dataclass
class MetaAgent:
    endpoint: Endpoint
    space: Space
    evaluator: TrainingEvaluator
    _gateway: GatewayClient
    roles: Roles
    ceilings: Ceilings = field(default_factory=Ceilings)

    @property
    def operator(self) -> str:
        """The embedded model cannot write agents, so it only rewrites guidance."""
        return "guidance" if self.endpoint.embedded else "meta"

    def propose(self, parent: Trial, history: History, rng: Random) -> Proposal:
        write = self._write_guidance if self.endpoint.embedded else self._write_code
        try:
            return self.attempt(lambda: write(parent, history, rng), self.operator, history, parent)
        except LimitReached as reached:
            if reached.limit is Limit.TIME or (reached.limit is Limit.BUDGET and self.roles.free):
                raise
            problem = f"its call does not fit in the {reached.limit} limit"  # cheaper steps still may
            return Proposal(None, self.operator, (str(parent.design_id),), problem)

    def attempt(
        self, write: Callable[[], tuple[Design, str]], operator: str, history: History, *parents: Trial
    ) -> Proposal:
        """Propose the design that `write` returns. If it is not new or not usable, the proposal holds the reason."""
        ids = tuple(str(parent.design_id) for parent in parents)
        try:
            design, rationale = write()
            if design.id not in history.seen:
                return Proposal(design, operator, ids, rationale)
            problem = f"it repeats design {design.id}"
        except Declined as reason:
            return Proposal(None, operator, ids, str(reason), declined=True)
        except (DesignError, RequestRefused) as error:
            problem = str(error)
        return Proposal(None, operator, ids, problem)

    def ask(
        self, messages: Messages, history: History, sample: int = 0, max_tokens: int | None = None
    ) -> MeteredResponse:
        """One call. `sample` tells apart several draws on one prompt."""
        conversation = read_messages(messages)
        shared = 1 if conversation[0].role == "system" else 0
        request = Request(conversation, TEMPERATURE, max_tokens or self.code_tokens, shared_messages=shared)
        return self._gateway.complete(self.endpoint, request, f"step {len(history.trials)}.{sample}", "meta")

    def write(self, texts: dict[str, str], history: History, sample: int = 0) -> str:
        """Ask for prose, with `texts` as the prompt's sections. If the reply has a fenced block, that is returned."""
        max_tokens = SMALL_PROSE_TOKENS if self.endpoint.embedded else PROSE_TOKENS
        reply = self.ask([{"role": "user", "content": prompts.sections(texts)}], history, sample, max_tokens)
        prose = read_prose(reply.text, reply.truncated)
        if not prose:
            raise DesignError("the reply holds no whole sentence")
        return prose

    @property
    def code_tokens(self) -> int:
        return SMALL_CODE_TOKENS if self.endpoint.embedded else max(MAX_TOKENS, self.endpoint.config.max_tokens)

    @property
    def task_text(self) -> str:
        executor = self.roles.executor
        about = f"{DEFAULT_REPO}, a very small and slow model" if executor.name == "local" else executor.name
        about += f"; replies stop at {executor.config.max_tokens} tokens"
        if self.roles.others:
            listed = ", ".join(f"{role!r} ({endpoint.name})" for role, endpoint in self.roles.endpoints.items())
            about += f". ctx.llm(..., model=ROLE) chooses among ctx.models, which are, cheapest first: {listed}"
        about += f". Costs below are in {'tokens' if self.roles.free else 'dollars'}"
        if ceilings := self.ceilings.in_words():
            about += f". An agent may take {ceilings}"
        offers_chat = executor.config.native_tools or bool(executor.config.thinking_tokens)
        return prompts.task_text(self.evaluator.task, about, self.evaluator.memory, offers_chat)

    def traces(self, design: Design, batches: int = 1) -> list[Episode]:
        """The design's episodes on training rows, which are the only ones that a meta-model may be shown.

        A row that the executor refused is left out, since the meta-model might refuse any brief that quoted it.
        """
        episodes = self.evaluator.on_first_rows(design, TRACE_ROWS * batches)
        return [episode for episode in episodes if episode.status != "refused"]

    def brief(self, parent: Trial, history: History, rng: Random) -> str:
        """The request for a child. A parent that comes up again, or has shown no failure, is traced on more rows."""
        earlier_children = sum(trial.operator in ("meta", "outside") for trial in history.children(parent))
        fewest_batches = min(1 + earlier_children, TRACE_BATCHES)
        for batches in range(fewest_batches, TRACE_BATCHES + 1):
            traces = self.traces(Design(parent.source), batches)
            if any(episode.score < 1 for episode in traces):
                break
        defined = {name.lower() for part in definitions(parent.source) for name in part.binds}
        focus = rng.choice([part for part in prompts.FOCUS if part in defined])
        return prompts.brief(self.task_text, parent, history, traces, focus)

    def tried(self, design: Design, history: History) -> Design:
        """Check a design, then run it on a few training rows."""
        check(design.source)
        if design.id not in history.seen:
            episodes = self.evaluator.on_first_rows(design, TRIAL_ROWS)
            # If the provider turned away one row only, that row is at fault, and would fail every design.
            judged = [episode for episode in episodes if not episode.request_refused] or episodes
            if failed := [episode for episode in judged if episode.failed]:
                raise DesignError(f"it failed on a training row: {failed[0].error}")
        return design

    def repaired(
        self, messages: Messages, history: History, build: Callable[[list[str]], Design], repairs: int
    ) -> tuple[Design, str]:
        """Ask for code, and send back what `build` objects to, up to `repairs` times."""
        first_rationale = ""
        while True:
            reply = self.ask(messages, history)
            try:
                rationale, blocks = read_reply(reply.text)
                first_rationale = first_rationale or rationale
                return build(blocks), first_rationale
            except DesignError as error:
                problem = str(error)
                if reply.truncated:
                    problem += " (the reply was cut off; write less)"
                if not repairs:
                    raise DesignError(problem) from None
                repairs -= 1
                messages = prompts.continued(messages, reply.text, prompts.repair(problem))

    def _write_code(self, parent: Trial, history: History, rng: Random) -> tuple[Design, str]:
        def build(blocks: list[str]) -> Design:
            return self.tried(self.space.edit(Design(parent.source), *blocks), history)

        # A model that has had its chance and never written a design is not paid to try repairs.
        attempts = history.by(self.operator)
        has_only_failed = bool(attempts) and not any(trial.design_id for trial in attempts)
        messages = prompts.conversation(self.brief(parent, history, rng))
        return self.repaired(messages, history, build, repairs=0 if has_only_failed else REPAIRS)

    def _write_guidance(self, parent: Trial, history: History, rng: Random) -> tuple[Design, str]:
        request = prompts.guidance_request(self.evaluator.task, rng.sample(self.evaluator.training_rows, 3))
        reply = self.ask([{"role": "user", "content": request}], history, max_tokens=GUIDANCE_TOKENS)
        advice = " ".join(read_prose(reply.text, reply.truncated).split())
        if len(advice.split()) < 4:
            raise DesignError("the reply holds no whole sentence")
        return self.space.edit(Design(parent.source), f"{GUIDANCE} = {advice!r}"), advice
