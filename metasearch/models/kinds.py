"""Where a chat call and an embedding call differ. The gateway treats them alike in all else."""

import contextlib
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

from metasearch.runtime.vectors import embedding_arguments, packed_vectors
from metasearch.runtime.wire import NO_KEY, Wire, load_litellm, reply_text

Fields = dict[str, Any]

_FAILED = ("error", "insufficient_system_resource")  # finish reasons of outages that come with status 200


class Chat:
    def arguments(self, wire: Wire, request: Fields) -> Fields:
        return wire.arguments(request)

    def output_limit(self, wire: Wire, request: Fields) -> int:
        return wire.output_limit(request)

    def texts(self, arguments: Fields) -> list[str]:
        return [message["content"] for message in arguments["messages"]]

    def probe(self) -> Fields:
        """A request that any working model accepts."""
        messages = [{"role": "system", "content": "Reply with one word."}, {"role": "user", "content": "Say OK."}]
        return {"messages": messages, "temperature": 0.0, "max_tokens": None}

    def send(self, arguments: Fields) -> tuple[Any, str, bool]:
        """The response, its text, and whether that was cut off."""
        response = load_litellm().completion(**arguments, litellm_logging_obj=_no_log(arguments))
        fields = [getattr(choice, "provider_specific_fields", None) or {} for choice in response.choices]
        if not fields or fields[0].get("native_finish_reason") in _FAILED:
            raise ValueError("the provider's reply holds an error in place of an answer")
        return response, reply_text(response), any(choice.finish_reason == "length" for choice in response.choices)


class Embedding:
    def arguments(self, wire: Wire, request: Fields) -> Fields:
        return embedding_arguments(wire, request["input"])

    def output_limit(self, wire: Wire, request: Fields) -> int:
        return 0

    def texts(self, arguments: Fields) -> list[str]:
        return list(arguments["input"])

    def probe(self) -> Fields:
        return {"input": ["OK"]}

    def send(self, arguments: Fields) -> tuple[Any, str, bool]:
        load_litellm().DEFAULT_MAX_RETRIES = 0  # which this route takes in place of max_retries=0
        response = load_litellm().embedding(**arguments)
        if len(vectors := packed_vectors(response)) != len(arguments["input"]):
            raise ValueError(f"{len(vectors)} vectors came back for {len(arguments['input'])} texts")
        return response, "\n".join(vectors), False


def _no_log(arguments: Fields) -> Any:
    """litellm's record of a call, less its own costing and callbacks, which take most of its time and go unread."""
    call = {"model": arguments["model"], "messages": arguments["messages"], "stream": False, "call_type": "completion"}
    return _quiet_logging()(**call, start_time=datetime.now(), litellm_call_id=str(uuid4()), function_id="")


@cache
def _quiet_logging() -> type:
    # It also starts an event loop for each call, only to tell its proxy's monitors how long that took.
    with contextlib.suppress(AttributeError):
        load_litellm().litellm_core_utils.logging_utils._get_service_logger().service_success_hook = _nothing
    skipped = ("response_cost_calculator", "pre_call", "post_call", "success_handler", "failure_handler")
    return type("Quiet", (load_litellm().Logging,), dict.fromkeys(skipped, _nothing))


def _nothing(*_: object, **__: object) -> None:
    pass


@cache
def warm_up() -> None:
    """litellm imports much on its first call, which would be taken for the model's latency. This one is not sent."""
    messages = [{"role": "user", "content": "OK"}]
    Chat().send({"model": "openai/gpt-4o-mini", "api_key": NO_KEY, "messages": messages, "mock_response": "OK"})


def of(request: Fields) -> Chat | Embedding:
    return Embedding() if "input" in request else Chat()
