"""What the trusted process does for one episode. Every request is checked: the design may be hostile."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway, Reply, RequestRefused
from metasearch.runtime.recall import Memory
from metasearch.sandbox.host import Refusal

MAX_OUTPUT_TOKENS = 32_768


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Message(_Strict):
    role: Literal["system", "user", "assistant"]
    content: str = Field(max_length=2_000_000)


class _Request(_Strict):
    messages: list[_Message] = Field(min_length=1)
    temperature: float | None = Field(ge=0, le=2)
    max_tokens: int | None = Field(ge=1, le=MAX_OUTPUT_TOKENS)
    model: str | None


class _ModelCall(_Strict):
    request: _Request
    position: str = Field(max_length=1000)


class _Recall(_Strict):
    query: str = Field(max_length=200_000)
    k: int = Field(ge=0)
    worked: bool


class Services:
    def __init__(self, gateway: Gateway, endpoint: Endpoint, memory: Memory, task: str) -> None:
        self._gateway, self._endpoint, self._memory, self._task = gateway, endpoint, memory, task
        self.calls: list[tuple[dict[str, Any], Reply]] = []

    def __call__(self, kind: str, body: Any) -> Any:
        try:
            if kind == "llm":
                return self._llm(_ModelCall.model_validate(body))
            if kind == "recall":
                recall = _Recall.model_validate(body)
                return self._memory.recall(recall.query, recall.k, asked=self._task, worked=recall.worked)
        except ValidationError as error:
            first = error.errors()[0]
            raise Refusal(f"ctx.{kind}: {(kind, *first['loc'])[-1]}: {first['msg']}") from None
        raise Refusal("this task has no tools")

    @property
    def trace(self) -> list[dict[str, Any]]:
        return [
            request | {"reply": reply.text, "truncated": reply.truncated, "usd": reply.usage.usd}
            for request, reply in self.calls
        ]

    def _llm(self, call: _ModelCall) -> str:
        if call.request.model is not None:
            raise Refusal(f"there is no model role {call.request.model!r}")
        request = call.request.model_dump()
        try:
            reply = self._gateway.complete(self._endpoint, request, call.position, "episode")
        except RequestRefused as refusal:
            raise Refusal(str(refusal)) from None
        self.calls.append((request | {"position": call.position}, reply))
        return reply.text
