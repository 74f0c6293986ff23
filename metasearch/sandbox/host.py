"""The outside of an episode. Whatever arrives from the child is untrusted bytes."""

import contextlib
import json
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

from metasearch.errors import Paused
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.context import MAP_THREADS
from metasearch.runtime.guest import design_job, resource_limits
from metasearch.runtime.wire import REPLY_CHARACTERS, well_formed
from metasearch.sandbox.launch import Launcher

_POLL_SECONDS = 0.05
_WAITING_POLL = 0.4  # while a request is being served, which is most of the time of most episodes
_LONGEST_POLL = 0.5  # beyond this it was we who were stopped, as by Ctrl-Z


@dataclass(frozen=True)
class EpisodeLimits:
    seconds: float = 30  # the design's own time; waiting for a model, a tool or memory does not count
    memory: int = 2**30
    threads: int = 512
    calls: int = 128  # model calls
    requests: int = 1000  # of any kind
    message_size: int = 2**22
    pending: int = 2**24  # the bytes of unanswered requests, which take far more once parsed
    traffic: int = 2**27  # the bytes of all messages, in both directions

    def for_steps(self, steps: int) -> "EpisodeLimits":
        """An episode in an environment asks its workflow again at every step."""
        return replace(self, calls=max(self.calls, 16 * steps), requests=max(self.requests, 64 * steps))


@dataclass(frozen=True)
class Outcome:
    status: str  # ok, crashed, timeout or overrun
    answer: str = ""
    error: str = ""


class Refusal(Exception):
    """A request that cannot be met. It is raised inside the design, which may catch it."""


class _Ended(Exception):
    def __init__(self, status: str, error: str) -> None:
        self.outcome = Outcome(status, error=error)


Handler = Callable[[str, Any], Any]


def plain_job(source: str, task: str) -> dict[str, Any]:
    """For code of our own that must run confined."""
    return design_job(source, task, "", AnswerFormat(), {})


class Sandbox:
    """Owns its launcher. `run` may be called from many threads. `open_sandbox` gives one that has been checked."""

    def __init__(self, launcher: Launcher, limits: EpisodeLimits | None = None) -> None:
        self.launcher, self.limits = launcher, limits or EpisodeLimits()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.launcher.close()

    def run(self, job: dict[str, Any], handler: Handler, check: Callable[[], None] = lambda: None) -> Outcome:
        """Run one episode. `handler(kind, body)` answers the design's requests.

        Anything but a `Refusal` that `handler` or `check` raises ends the episode and is raised here.
        Requests in progress always finish first, so that what they cost is known.
        """
        try:
            ours, theirs = socket.socketpair()
        except OSError as error:
            raise Paused(f"an episode cannot be started: {error.strerror}; lower --concurrency") from None
        with (
            ThreadPoolExecutor(MAP_THREADS) as pool,
            ours,
            theirs,
            self.launcher.launch(theirs, resource_limits(self.limits.seconds, self.limits.memory)) as pid,
        ):
            theirs.close()
            if (greeting := ours.recv(4096)) != b"ready":
                raise Paused(f"an episode cannot be started: {greeting.decode() or 'its process died'}")
            conversation = _Conversation(ours, pid, self.limits, handler, pool)
            try:
                outcome = conversation.hold(job, check)
            except _Ended as ended:
                outcome = ended.outcome
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        conversation.raise_failures()
        return outcome


class _Conversation:
    def __init__(
        self, channel: socket.socket, pid: int, limits: EpisodeLimits, handler: Handler, pool: ThreadPoolExecutor
    ) -> None:
        self._channel, self._limits, self._handler, self._pool = channel, limits, handler, pool
        self._requests: set[Future[None]] = set()
        self._pid, self._calls, self._tickets, self._traffic = pid, 0, 0, 0
        self._busy: dict[int, int] = {}  # the size of each request that is being served
        self._answered_at = 0.0
        self._sending, self._incoming = threading.Lock(), select.poll()
        self._incoming.register(channel, select.POLLIN)
        channel.settimeout(_POLL_SECONDS)

    def hold(self, job: dict[str, Any], check: Callable[[], None]) -> Outcome:
        self._send(job)
        buffer, own_time = bytearray(), 0.0
        while True:
            check()
            self.raise_failures()
            started = time.monotonic()
            buffer += self._receive()
            own_time += 0 if self._busy else min(time.monotonic() - max(started, self._answered_at), _LONGEST_POLL)
            if own_time > self._limits.seconds:
                raise _Ended("timeout", f"the design ran for over {self._limits.seconds:g} s of its own")
            self._check_size()
            while (end := buffer.find(b"\n", 0, self._limits.message_size)) >= 0:
                line, buffer = bytes(buffer[:end]), buffer[end + 1 :]
                if outcome := self._take(line):
                    return outcome
            if len(buffer) >= self._limits.message_size:
                raise _Ended("overrun", f"the design sent a message of over {self._limits.message_size:,} bytes")

    def raise_failures(self) -> None:
        ended = [request for request in self._requests if request.done()]
        self._requests.difference_update(ended)
        for request in ended:
            if not request.cancelled():
                request.result()

    def _check_size(self) -> None:
        if self._traffic > self._limits.traffic:
            raise _Ended("overrun", f"the design sent and asked for over {self._limits.traffic:,} bytes")
        with contextlib.suppress(OSError):  # the kernel's own limit is for a whole user, and spares root
            if os.stat(f"/proc/{self._pid}/task").st_nlink - 2 > self._limits.threads:
                raise _Ended("overrun", f"the design started over {self._limits.threads} threads")

    def _receive(self) -> bytes:
        try:
            if self._busy and not self._incoming.poll(1000 * _WAITING_POLL):
                return b""
            if data := self._channel.recv(2**18):
                self._traffic += len(data)
                return data
        except TimeoutError:
            return b""
        except ConnectionError:
            pass
        raise _Ended("crashed", "the design's process ended without an answer")

    def _take(self, line: bytes) -> Outcome | None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        match message:
            case {"kind": "answer", "body": str(answer)} if len(answer) > REPLY_CHARACTERS:
                return Outcome("overrun", error=f"the design's answer has over {REPLY_CHARACTERS:,} characters")
            case {"kind": "answer", "body": str(answer)}:
                return Outcome("ok", answer=well_formed(answer))
            case {"kind": "error", "body": str(error)}:
                return Outcome("crashed", error=well_formed(error[-2000:]))
            case {"kind": str(kind), "id": int(number), "body": body}:
                self._calls += kind == "llm"
                if self._calls > self._limits.calls:
                    raise _Ended("overrun", f"the design made over {self._limits.calls} model calls")
                if self._tickets >= self._limits.requests:
                    raise _Ended("overrun", f"the design made over {self._limits.requests:,} requests")
                ticket = self._tickets = self._tickets + 1
                self._busy[ticket] = len(line)
                if sum(self._busy.copy().values()) > self._limits.pending:
                    raise _Ended("overrun", f"the design had over {self._limits.pending:,} bytes of requests waiting")
                self._requests.add(self._pool.submit(self._answer, ticket, number, kind, body))
                return None
        raise _Ended("crashed", "the design sent a malformed message")

    def _answer(self, ticket: int, number: int, kind: str, body: Any) -> None:
        try:
            reply = {"id": number, "value": self._handler(kind, body)}
        except Refusal as refusal:
            reply = {"id": number, "refusal": str(refusal)}
        self._answered_at = time.monotonic()
        del self._busy[ticket]  # from here on the design's clock runs, even if it never reads the reply
        self._send(reply)

    def _send(self, message: dict[str, Any]) -> None:
        """A child that is gone or has stopped reading is not an error here: `hold` finds out."""
        data = memoryview(json.dumps(message).encode() + b"\n")
        self._traffic += len(data)
        with self._sending, contextlib.suppress(OSError):
            deadline = time.monotonic() + self._limits.seconds
            while data and time.monotonic() < deadline:
                with contextlib.suppress(TimeoutError):
                    data = data[self._channel.send(data, socket.MSG_NOSIGNAL) :]
