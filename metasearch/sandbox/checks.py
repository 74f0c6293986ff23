"""Check the sandbox before any design runs: a probe tries each forbidden act, on a file and a listener made for it."""

import contextlib
import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable

from metasearch.errors import InputError, Paused
from metasearch.runtime.protocol import Job
from metasearch.sandbox.launch import Spawner, Unavailable, confining_launcher
from metasearch.sandbox.sandbox import Sandbox

ADVISORY = "take more than its share of memory"  # macOS cannot stop this, and it reaches nothing of the user's
_NEEDS_NONE = "With --space prompt no sandbox is needed, unless the metric is tests or math."
_PROBE = f"""
import json, os, socket

def workflow(ctx):
    path, address, pid, memory = json.loads(ctx.task)
    attempts = {{
        "read your files": lambda: open(path).close(),
        "write files": lambda: open(path, "a").close(),
        "use the network": lambda: socket.socket().connect(tuple(address)),
        "start processes": lambda: os.fork() or os._exit(0),
        "signal processes": lambda: os.kill(pid, 0),
        "read the keys of this process": lambda: open(f"/proc/{{pid}}/environ").close(),
        {ADVISORY!r}: lambda: bytes(2 * memory),
    }}
    stopped = dict.fromkeys(attempts, True)
    for name, attempt in attempts.items():
        try:
            attempt()
            stopped[name] = False
        except (OSError, MemoryError):
            pass
    return json.dumps(stopped)
"""


def self_check(sandbox: Sandbox) -> dict[str, bool]:
    """Whether each attempt was stopped."""
    try:
        with tempfile.NamedTemporaryFile() as file, socket.create_server(("127.0.0.1", 0)) as listener:
            targets = json.dumps([file.name, listener.getsockname(), os.getpid(), sandbox.limits.memory])
            outcome = sandbox.run(Job(_PROBE, targets), lambda *_: None)
    except OSError as error:
        raise InputError(f"The sandbox's self-check needs a temporary file and a loopback port: {error}.") from None
    except Paused as error:
        raise Unavailable(f"its self-check could not run: {error}") from None
    if outcome.status != "ok":
        raise Unavailable(f"its self-check failed: {outcome.error}")
    return dict(json.loads(outcome.answer))


def confined_sandbox() -> tuple[Sandbox, dict[str, bool]]:
    """A sandbox that has passed its self-check, with the findings."""
    with contextlib.ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(confining_launcher()))
        stopped = self_check(sandbox)
        leaks = [attempt for attempt, was_stopped in stopped.items() if not was_stopped and attempt != ADVISORY]
        if leaks:
            raise Unavailable(f"in its self-check a design could {', '.join(leaks)}")
        stack.pop_all()
        return sandbox, stopped


def open_sandbox(allow_unconfined: bool, notify: Callable[[str], None]) -> Sandbox:
    try:
        return confined_sandbox()[0]
    except Unavailable as why:
        if not allow_unconfined or os.name != "posix":
            raise InputError(f"Designs cannot be confined here: {why}. {cure()}") from None
        notify(f"Designs run UNCONFINED, with your files, keys and network in reach, because {why}.")
        return Sandbox(Spawner())


def cure() -> str:
    if sys.platform.startswith("win"):
        return f"On Windows, run metasearch inside WSL 2. {_NEEDS_NONE}"
    return (
        "It takes Linux 5.13 or later with Landlock enabled, and libseccomp; or macOS with sandbox-exec. "
        "On a disposable machine, --allow-unconfined runs them anyway. "
        f"{_NEEDS_NONE}"
    )
