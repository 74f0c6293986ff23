"""A worker's line to the coordinator: two of Dask's queues, which pass through the scheduler."""

import contextlib
import itertools
import pickle
import threading
import time
import uuid
from concurrent.futures import Future, wait
from typing import Any

from distributed import Client, Queue, Security, Worker

from metasearch.errors import Paused, Stop
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Reply

PING_SECONDS = 2.0  # of silence, while an episode runs
LOST_SECONDS = 30.0
BYE = b"bye"


class Link:
    """Every reply also says whether the run must stop, and how long a call may take."""

    def __init__(self, worker: Worker, channel: str) -> None:
        own = worker.security
        security = Security(
            require_encryption=own.require_encryption,
            tls_ca_file=own.tls_ca_file,
            tls_client_cert=own.tls_worker_cert,
            tls_client_key=own.tls_worker_key,
        )
        self._client = Client(worker.scheduler.address, security=security, set_as_default=False, name="metasearch")
        self._name = f"{channel} {uuid.uuid4().hex}"
        self._outbox, self._inbox = Queue(channel, self._client), Queue(self._name, self._client)
        self._numbers, self._waiting = itertools.count(), dict[int, Future[Any]]()
        self._stop: Stop | None = None
        self._timeout, self._heard = 0.0, time.monotonic()
        self.closed = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, kind: str, *arguments: Any) -> Any:
        reply = self._send(kind, arguments)
        while not self.closed.is_set():
            if wait([reply], 0.5).done:
                if isinstance(value := reply.result(), Exception):
                    raise value
                return value
        raise Paused("a worker has lost the coordinator")

    def complete(self, endpoint: Endpoint, request: dict[str, Any], position: str, purpose: str) -> Reply:
        reply: Reply = self.ask("complete", endpoint.identity, request, position, purpose)
        return reply

    def similarity(self, query: str) -> tuple[list[float], Reply]:
        similarity, reply = self.ask("similarity", query)
        return similarity, reply

    def check(self) -> None:
        if stop := (Paused("a worker has lost the coordinator") if self.closed.is_set() else self._stop):
            raise stop

    def call_timeout(self) -> float:
        return self._timeout

    def keep_alive(self, since: float) -> None:
        """For as long as episodes have been running `since` then, each side must hear of the other."""
        silence = time.monotonic() - max(self._heard, since)
        if silence > LOST_SECONDS:
            self.closed.set()
        elif silence > PING_SECONDS:
            self._send("ping", ())

    def close(self) -> None:
        self.closed.set()
        with contextlib.suppress(Exception):
            self._outbox.close()
            self._inbox.close()
            self._client.close(timeout=5)

    def _send(self, kind: str, arguments: tuple[Any, ...]) -> Future[Any]:
        number = next(self._numbers)
        reply = self._waiting[number] = Future()
        message = pickle.dumps((self._name, number, kind, arguments))
        try:
            self._outbox.put(message)
        except Exception:
            self.closed.set()
        return reply

    def _listen(self) -> None:
        with contextlib.suppress(Exception):
            for message in iter(self._inbox.get, BYE):
                number, value, self._stop, self._timeout = pickle.loads(message)
                self._heard = time.monotonic()
                self._waiting.pop(number).set_result(value)
        self.closed.set()
