"""The inside of an episode: run the design, and ask the trusted process for everything else.

The two sides exchange JSON objects, one per line. The guest sends `llm`, `recall`, `call` and `act`
requests, each with an `id`, and ends with `answer` or `error`.
"""

import contextlib
import itertools
import json
import linecache
import math
import os
import queue
import random
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, BinaryIO, NoReturn

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.context import EXECUTOR, Context, run_design
from metasearch.runtime.recall import Example


def design_job(
    source: str,
    task: str,
    instructions: str,
    answers: AnswerFormat,
    tools: Mapping[str, str],
    models: Sequence[str] = (EXECUTOR,),
) -> dict[str, Any]:
    offered = {"tools": tools, "models": models}
    return {"source": source, "task": task, "instructions": instructions, "answers": asdict(answers), **offered}


class PipeHost:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO, tools: Mapping[str, str], models: Sequence[str]) -> None:
        self.tools, self.models = tools, models
        self._incoming, self._outgoing = incoming, outgoing
        self._ids = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._deliver, daemon=True).start()

    def llm(self, request: dict[str, Any], position: str, order: Sequence[int]) -> str:
        return str(self._ask("llm", {"request": request, "position": position, "order": order}))

    def recall(self, query: str, k: int, worked: bool) -> list[Example]:
        return [Example(*row) for row in self._ask("recall", {"query": query, "k": k, "worked": worked})]

    def call(self, name: str, args: dict[str, Any], order: Sequence[int]) -> str:
        return str(self._ask("call", {"name": name, "args": args, "order": order}))

    def act(self, action: str, order: Sequence[int]) -> tuple[str, bool]:
        observation, done = self._ask("act", {"action": action, "order": order})
        return observation, done

    def send(self, message: dict[str, Any]) -> None:
        with self._sending:
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()

    def _ask(self, kind: str, body: dict[str, Any]) -> Any:
        number = next(self._ids)
        inbox = self._waiting[number] = queue.SimpleQueue()
        self.send({"kind": kind, "id": number, "body": body})
        reply = inbox.get()
        if "refusal" in reply:
            raise RuntimeError(reply["refusal"])
        return reply["value"]

    def _deliver(self) -> None:
        for line in self._incoming:
            reply = json.loads(line)
            self._waiting.pop(reply["id"]).put(reply)
        os._exit(0)  # the trusted process is gone


def bare_environment() -> dict[str, str]:
    """For a guest's interpreter: nothing of this process's but where its libraries are."""
    kept = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    return {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MALLOC_ARENA_MAX": "1", **kept}


def resource_limits(seconds: float, memory: int) -> dict[str, int]:
    """The size of a file matters only unconfined, where one can be written."""
    return {"AS": memory, "CPU": math.ceil(seconds) + 1, "FSIZE": 2**24, "NOFILE": 64, "CORE": 0}


def serve(channel: int, limits: Mapping[str, int], confine: Callable[[], None] = lambda: None) -> NoReturn:
    """Take on the resource `limits`, named as RLIMIT_ constants are, be confined, and run one episode."""
    import resource  # Windows has none

    with open(channel, "rb", closefd=False) as incoming, open(channel, "wb", closefd=False) as outgoing:
        os.environ.clear()
        threading.stack_size(2**20)
        try:
            for name, most in limits.items():
                limit = getattr(resource, f"RLIMIT_{name}")
                hard = resource.getrlimit(limit)[1]
                with contextlib.suppress(ValueError):  # macOS refuses a limit on memory, as the self-check shows
                    resource.setrlimit(limit, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)
            confine()
        except Exception as error:
            os.write(channel, f"{type(error).__name__}: {error}".encode())
        else:
            os.write(channel, b"ready")
            _run_job(incoming, outgoing)
        os._exit(0)


def _run_job(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    job = json.loads(incoming.readline())
    host = PipeHost(incoming, outgoing, job["tools"], job["models"])
    answers = AnswerFormat(job["answers"]["kind"], tuple(job["answers"]["labels"]))
    linecache.cache["design.py"] = (0, None, job["source"].splitlines(keepends=True), "design.py")
    random.seed(job["task"])  # for code that ctx.python runs
    try:
        answer = run_design(job["source"], Context(job["task"], job["instructions"], answers, host))
        host.send({"kind": "answer", "body": answer})
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "design.py"]
        where = "".join(f"line {frame.lineno}, in {frame.name}: {frame.line}\n" for frame in frames[-4:])
        host.send({"kind": "error", "body": where + "".join(traceback.format_exception_only(error)).strip()[:1000]})
