"""A world's two models, behind OpenAI's chat format."""

import threading
from collections import Counter
from typing import Any

from benchmarks.chat_server import completion
from benchmarks.strong.world import EXECUTOR, META, Messages, World, read_turns


class Provider:
    def __init__(self, world: World) -> None:
        self._world = world
        self._samples = Counter[tuple[Messages, float]]()
        self._lock = threading.Lock()

    def respond(self, request: dict[str, Any]) -> dict[str, Any]:
        messages = read_turns(request["messages"])
        if request["model"].endswith(META.model):
            reply = self._world.meta_reply(messages)
            return completion(request, reply, *META.tokens(messages, reply))
        reply = self._world.reply(messages, self._draw(messages, request.get("temperature")))
        return completion(request, reply, *EXECUTOR.tokens(messages, reply))

    def _draw(self, messages: Messages, temperature: float | None) -> int | None:
        if not temperature:
            return None
        with self._lock:
            self._samples[messages, temperature] += 1
            return self._samples[messages, temperature] - 1
