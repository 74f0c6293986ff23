"""The outside of an episode. Whatever arrives from the child is untrusted bytes."""

import contextlib
import json
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from metasearch.errors import InputError, Paused
from metasearch.runtime.context import MAP_THREADS
from metasearch.runtime.wire import well_formed

_POLL_SECONDS = 0.05
_BOOT = (
    "import sys; standard = sys.path[:]; sys.path += sys.argv[1:]; "
    "from metasearch.sandbox.forkserver import serve; serve(standard)"
)


@dataclass(frozen=True)
class EpisodeLimits:
    seconds: float = 30  # the design's own time; waiting for a model does not count
    memory: int = 2**30
    file_size: int = 2**24
    calls: int = 128  # model calls
    requests: int = 1000  # of any kind
    message_size: int = 2**22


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


class Sandbox:
    """Owns the fork server. `run` may be called from many threads."""

    def __init__(self, limits: EpisodeLimits | None = None) -> None:
        if sys.platform != "linux":
            raise _unavailable("this is not Linux")
        self.limits = limits or EpisodeLimits()
        self._forking = threading.Lock()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        environment = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MALLOC_ARENA_MAX": "1"}
        environment |= {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
        paths = [str(Path(__file__).parents[2]), *(path for path in sys.path if path.endswith("-packages"))]
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-S", "-P", "-B", "-c", _BOOT, *paths],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the search, which then winds episodes down
            )
        try:
            if (greeting := self._control.recv(4096)) != b"ready":
                raise _unavailable(greeting.decode() or "its fork server did not start")
            with self._child():
                pass
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._control.close()
        self._server.wait()

    def run(self, job: dict[str, Any], handler: Handler, check: Callable[[], None] = lambda: None) -> Outcome:
        """Run one episode. `handler(kind, body)` answers the design's requests.

        Anything but a `Refusal` that `handler` or `check` raises ends the episode and is raised here.
        Requests in progress always finish first, so that what they cost is known.
        """
        with ThreadPoolExecutor(MAP_THREADS) as pool, self._child() as channel:
            conversation = _Conversation(channel, self.limits, handler, pool)
            try:
                outcome = conversation.hold(job, check)
            except _Ended as ended:
                outcome = ended.outcome
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        conversation.raise_failures()
        return outcome

    @contextlib.contextmanager
    def _child(self) -> Iterator[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryDirectory(prefix="metasearch-", ignore_cleanup_errors=True) as scratch:
            limits = {
                "scratch": scratch,
                "memory": self.limits.memory,
                "cpu_seconds": math.ceil(self.limits.seconds) + 1,
                "file_size": self.limits.file_size,
            }
            try:
                with self._forking:
                    socket.send_fds(self._control, [json.dumps(limits).encode()], [theirs.fileno()])
                    process = socket.recv_fds(self._control, 16, 1)[1][0]
            except (OSError, IndexError):
                raise Paused("the sandbox's fork server has stopped") from None
            theirs.close()
            try:
                if (greeting := ours.recv(4096)) != b"confined\n":
                    raise _unavailable(greeting.decode().strip() or "a child died at its start")
                yield ours
            finally:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(process, signal.SIGKILL)
                os.close(process)


class _Conversation:
    def __init__(
        self, channel: socket.socket, limits: EpisodeLimits, handler: Handler, pool: ThreadPoolExecutor
    ) -> None:
        self._channel, self._limits, self._handler, self._pool = channel, limits, handler, pool
        self._requests: list[Future[None]] = []
        self._calls = 0
        self._busy: set[int] = set()
        self._sending = threading.Lock()
        channel.settimeout(_POLL_SECONDS)

    def hold(self, job: dict[str, Any], check: Callable[[], None]) -> Outcome:
        self._send(job)
        buffer, own_time = bytearray(), 0.0
        while True:
            check()
            self.raise_failures()
            started, waiting_for_us = time.monotonic(), bool(self._busy)
            buffer += self._receive()
            own_time += 0 if waiting_for_us else time.monotonic() - started
            if own_time > self._limits.seconds:
                raise _Ended("timeout", f"the design ran for over {self._limits.seconds:g} s of its own")
            while (end := buffer.find(b"\n", 0, self._limits.message_size)) >= 0:
                line, buffer = bytes(buffer[:end]), buffer[end + 1 :]
                if outcome := self._take(line):
                    return outcome
            if len(buffer) >= self._limits.message_size:
                raise _Ended("overrun", f"the design sent a message of over {self._limits.message_size:,} bytes")

    def raise_failures(self) -> None:
        for request in self._requests:
            if request.done() and not request.cancelled():
                request.result()

    def _receive(self) -> bytes:
        try:
            if data := self._channel.recv(2**18):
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
            case {"kind": "answer", "body": str(answer)}:
                return Outcome("ok", answer=well_formed(answer))
            case {"kind": "error", "body": str(error)}:
                return Outcome("crashed", error=well_formed(error[-2000:]))
            case {"kind": str(kind), "id": int(number), "body": body}:
                self._calls += kind == "llm"
                if self._calls > self._limits.calls:
                    raise _Ended("overrun", f"the design made over {self._limits.calls} model calls")
                if len(self._requests) >= self._limits.requests:
                    raise _Ended("overrun", f"the design made over {self._limits.requests:,} requests")
                ticket = len(self._requests)
                self._busy.add(ticket)
                self._requests.append(self._pool.submit(self._answer, ticket, number, kind, body))
                return None
        raise _Ended("crashed", "the design sent a malformed message")

    def _answer(self, ticket: int, number: int, kind: str, body: Any) -> None:
        try:
            reply = {"id": number, "value": self._handler(kind, body)}
        except Refusal as refusal:
            reply = {"id": number, "refusal": str(refusal)}
        self._busy.discard(ticket)  # from here on the design's clock runs, even if it never reads the reply
        self._send(reply)

    def _send(self, message: dict[str, Any]) -> None:
        """A child that is gone or has stopped reading is not an error here: `hold` finds out."""
        data = memoryview(json.dumps(message).encode() + b"\n")
        with self._sending, contextlib.suppress(OSError):
            deadline = time.monotonic() + self._limits.seconds
            while data and time.monotonic() < deadline:
                with contextlib.suppress(TimeoutError):
                    data = data[self._channel.send(data, socket.MSG_NOSIGNAL) :]


def _unavailable(why: str) -> InputError:
    return InputError(
        f"Designs cannot be confined here ({why}), and metasearch does not run them unconfined. "
        "It needs Linux 5.13 or later with Landlock enabled, and libseccomp; on macOS or Windows, use a Linux VM."
    )
