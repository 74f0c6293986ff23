"""What the trusted process does for one episode. Every request is checked: the design may be hostile."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metasearch.errors import Paused
from metasearch.evaluation.interaction import Interaction
from metasearch.evaluation.latency import OwnTime, longest_path
from metasearch.models.clock import within
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Line, Reply, RequestRefused
from metasearch.runtime.context import EXECUTOR
from metasearch.runtime.environment import clipped
from metasearch.runtime.policy import Guard
from metasearch.runtime.recall import Example, Memory
from metasearch.runtime.tools import TOOL_OUTPUT, Toolbox, ToolOutage
from metasearch.runtime.wire import well_formed
from metasearch.sandbox.host import Refusal

MAX_OUTPUT_TOKENS = 32_768
TOOL_SECONDS = 60
TOOL_TIMEOUTS = 3  # for each episode
RECALL_CHARACTERS = 2**24
TRACE_CHARACTERS = 2**22

Similarity = Callable[[str], tuple[list[float], Reply]]  # of a query to each training row, by an embedding model


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Message(_Strict):
    role: Literal["system", "user", "assistant"]
    content: str = Field(max_length=2_000_000)


class _Request(_Strict):
    messages: list[_Message] = Field(min_length=1, max_length=1000, fail_fast=True)
    temperature: float | None = Field(ge=0, le=2)
    max_tokens: int | None = Field(ge=1, le=MAX_OUTPUT_TOKENS)
    model: str | None
    site: str = Field("", max_length=200)


class _Placed(_Strict):
    order: list[int] = Field(max_length=100, fail_fast=True)


class _ModelCall(_Placed):
    request: _Request
    position: str = Field(max_length=1000)


class _Recall(_Strict):
    query: str = Field(max_length=2_000_000)
    k: int = Field(ge=0)
    worked: bool


class _ToolCall(_Placed):
    name: str = Field(max_length=1000)
    args: dict[str, Any]


class _Action(_Placed):
    action: str


@dataclass
class Services:
    gateway: Line
    endpoints: Mapping[str, Endpoint]  # by role
    memory: Memory
    similarity: Similarity | None
    tools: Toolbox
    task: str
    world: Interaction | None = None
    purpose: str = "episode"
    used: list[dict[str, Any]] = field(default_factory=list)  # tool calls and steps, as a trace holds them
    answered: list[tuple[_ModelCall, Reply]] = field(default_factory=list)
    lookups: list[Reply] = field(default_factory=list)  # calls to the embedding model
    timeouts: int = 0
    own_time: OwnTime = field(default_factory=OwnTime)

    def __post_init__(self) -> None:
        self._guard = Guard(self.tools.rules)

    def __call__(self, kind: str, body: Any) -> Any:
        try:
            if kind == "llm":
                return self._llm(_ModelCall.model_validate(body))
            if kind == "recall":
                return self._recall(_Recall.model_validate(body))
            if kind == "call":
                return self._call(_ToolCall.model_validate(body))
            if kind == "act" and self.world:
                return self._act(_Action.model_validate(body), self.world)
        except ValidationError as error:
            first = error.errors()[0]
            raise Refusal(f"ctx.{kind}: {(kind, *first['loc'])[-1]}: {first['msg']}") from None
        except RequestRefused as refusal:
            raise Refusal(str(refusal)) from None
        raise Refusal("ctx has no such service")

    @property
    def calls(self) -> list[tuple[dict[str, Any], Reply]]:
        """In the design's own order, not that of arrival: traces go into prompts."""
        ordered = sorted(self.answered, key=lambda pair: (pair[0].order, pair[0].position))
        return [
            (call.request.model_dump() | {"position": call.position, "order": call.order}, reply)
            for call, reply in ordered
        ]

    @property
    def latency(self) -> float:
        calls = [(call.order, reply.latency) for call, reply in self.answered]
        return self.own_time.seconds + longest_path(calls) + sum(reply.latency for reply in self.lookups)

    @property
    def trace(self) -> list[dict[str, Any]]:
        """Once it is very long, only the end of each further prompt is kept."""
        trace, size = [], 0
        for request, reply in self.calls:
            messages = request["messages"]
            if (size := size + sum(len(message["content"]) for message in messages)) > TRACE_CHARACTERS:
                messages = [messages[-1] | {"content": f"[...] {messages[-1]['content'][-2000:]}"}]
            outcome = {"reply": reply.text, "truncated": reply.truncated, "usd": reply.usage.usd}
            measured = {"tokens": int(reply.usage.tokens), "latency": reply.latency}
            trace.append(request | {"messages": messages} | outcome | measured)
        return sorted([*trace, *self.used], key=lambda entry: entry["order"])

    def _llm(self, call: _ModelCall) -> str:
        if not (endpoint := self.endpoints.get(call.request.model or EXECUTOR)):
            raise Refusal(f"there is no model role {call.request.model!r}")
        request = call.request.model_dump(exclude={"site"}) | {"model": None}  # a reply is its model's, under any role
        with self.own_time.stopped():
            reply = self.gateway.complete(endpoint, request, call.position, self.purpose)
        self.answered.append((call, reply))
        return reply.text

    def _recall(self, recall: _Recall) -> list[Example]:
        measure = self._similarity if self.similarity else None
        rows = self.memory.recall(recall.query, recall.k, asked=self.task, worked=recall.worked, measure=measure)
        if sum(len(cell) for row in rows for cell in row) > RECALL_CHARACTERS:
            raise Refusal(f"ctx.recall: those rows hold over {RECALL_CHARACTERS:,} characters; ask for fewer")
        return rows

    def _similarity(self, query: str) -> list[float]:
        assert self.similarity
        with self.own_time.stopped():
            similarity, reply = self.similarity(query)
        self.lookups.append(reply)
        return similarity

    def _call(self, call: _ToolCall) -> str:
        if not self.tools.descriptions:
            raise Refusal("this task has no tools")
        if self.timeouts >= TOOL_TIMEOUTS:
            raise Refusal(f"{self.timeouts} tool calls have timed out")
        try:
            seconds = min(TOOL_SECONDS, self.gateway.call_timeout())
            result = within(seconds, lambda: self.tools.call(call.name, call.args, self._guard))
            self.tools.responsive.add(call.name)
        except TimeoutError:
            self.gateway.check()
            if call.name not in self.tools.responsive:  # so it is the tool that hangs, and not these arguments
                raise Paused(f"the tool {call.name} does not answer within {seconds:.0f} s") from None
            self.tools.responsive.discard(call.name)
            self.timeouts, result = self.timeouts + 1, "Error: the tool gave no result in time"
        except ToolOutage as outage:
            raise Paused(str(outage)) from None
        self._note(call.name, call.args, result, call.order)
        return result

    def _act(self, step: _Action, world: Interaction) -> tuple[str, bool]:
        observation = world.act(step.action)
        self._note("act", {"action": step.action}, observation, step.order)
        return observation, world.play.done

    def _note(self, tool: str, args: dict[str, Any], reply: str, order: list[int]) -> None:
        """Arguments may hold what a database will not: NaN, half a character, or a great depth."""
        shown = {well_formed(name[:200]): _storable(value) for name, value in list(args.items())[:100]}
        self.used.append({"tool": well_formed(tool), "args": shown, "reply": reply, "order": order})


def _storable(value: object) -> object:
    if value is None or isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 1e300):
        return value
    try:
        return well_formed(clipped(value if isinstance(value, str) else json.dumps(value), TOOL_OUTPUT))
    except RecursionError:
        return "[...]"
