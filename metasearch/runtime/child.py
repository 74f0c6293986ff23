"""Run a design in another process, and answer its requests from this one, which alone holds the keys."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.context import MAP_THREADS, Host
from metasearch.runtime.guest import bare_environment, design_job, resource_limits, serve

CHILD_SECONDS = 30  # of its own: waiting for a model or a tool does not count
CHILD_MESSAGE = 2**22
_CHILD = "import runpy, sys; runpy.run_path(sys.argv[1])['become_child'](int(sys.argv[2]))"


def answer_request(host: Host, kind: str, body: Any) -> Any:
    """Only text and numbers are taken from a request, so it cannot name an address, a key or a file."""
    if kind == "llm":
        asked = body["request"]
        request = {
            "messages": [{"role": str(turn["role"]), "content": str(turn["content"])} for turn in asked["messages"]],
            "temperature": None if asked["temperature"] is None else float(asked["temperature"]),
            "max_tokens": asked["max_tokens"] and int(asked["max_tokens"]),
            "model": asked["model"],
        }
        return host.llm(request, "", ())
    if kind == "recall":
        return host.recall(str(body["query"]), int(body["k"]), bool(body["worked"]))
    return host.act(str(body["action"]), ()) if kind == "act" else host.call(str(body["name"]), dict(body["args"]), ())


def become_child(channel: int) -> None:
    serve(channel, resource_limits(CHILD_SECONDS, 2**30))


def in_child(source: str, task: str, instructions: str, answers: AnswerFormat, host: Host) -> str:
    """The child runs this very file, with resource limits, an empty environment and an empty folder."""
    if os.name != "posix":
        raise OSError("An agent that executes model-written code needs Linux, macOS or WSL.")
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-S", "-P", "-c", _CHILD, os.path.abspath(__file__), str(theirs.fileno())]
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with (
        ours,
        theirs,
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, env=bare_environment(), cwd=folder, pass_fds=[theirs.fileno()], start_new_session=True, **quiet
        ) as child,
    ):
        theirs.close()
        try:
            _ = become_child  # the child calls it, so an export must keep it
            return _converse(ours, design_job(source, task, instructions, answers, host.tools, host.models), host)
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def _converse(channel: socket.socket, job: dict[str, Any], host: Host) -> str:
    sending = threading.Lock()
    requests: list[Future[None]] = []

    def send(message: dict[str, Any]) -> None:
        with sending:
            channel.sendall(json.dumps(message).encode() + b"\n")

    def respond(request: dict[str, Any]) -> None:
        try:
            send({"id": request["id"], "value": answer_request(host, request["kind"], request["body"])})
        except RuntimeError as refusal:
            send({"id": request["id"], "refusal": str(refusal)})

    channel.settimeout(CHILD_SECONDS)
    if (greeting := channel.recv(4096)) != b"ready":
        raise RuntimeError(f"the agent's process did not start {greeting.decode()}".strip())
    send(job)
    buffer, idle, readable = b"", 0, select.poll()  # select() fails in a process with over 1,024 descriptors
    readable.register(channel, select.POLLIN)
    with ThreadPoolExecutor(MAP_THREADS) as pool:
        while True:
            while not readable.poll(1000):
                for request in [each for each in requests if each.done()]:
                    requests.remove(request)
                    request.result()  # as when the provider has failed
                if (idle := idle + (not requests)) >= CHILD_SECONDS:
                    raise TimeoutError(f"the agent ran for over {CHILD_SECONDS} s of its own")
            if not (data := channel.recv(2**18)) or len(buffer) > CHILD_MESSAGE:
                raise RuntimeError("the agent's process passed a limit, or ended without an answer")
            *lines, buffer = (buffer + data).split(b"\n")
            for message in map(json.loads, lines):
                if message["kind"] == "answer":
                    return str(message["body"])
                if message["kind"] == "error":
                    raise RuntimeError(message["body"])
                requests.append(pool.submit(respond, message))
