"""`--cluster local`: a scheduler and a worker for each core, behind certificates that are made for the occasion.

Dask's LocalCluster would run the user's script again in each process, and outlive a search that is killed.
"""

import asyncio
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from distributed import Scheduler, Security, Worker
from joblib import cpu_count

from metasearch.errors import Paused

# Dask's own profiler and its check for a blocked loop are most of what a waiting worker costs.
QUIET = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms"}


@contextlib.contextmanager
def local_cluster(episodes: int) -> Iterator[tuple[str, Security]]:
    """Yields the scheduler's address, and what lets a client in."""
    security, workers = Security.temporary(), min(cpu_count(), episodes)
    settings = {name: getattr(security, name) for name in Security.__slots__ if name.startswith("tls_")}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="metasearch-", ignore_cleanup_errors=True))
        processes = [stack.enter_context(_process(folder)) for _ in range(1 + workers)]
        _tell(processes[0], {"security": settings})
        address = _address(processes[0])
        for process in processes[1:]:
            _tell(process, {"security": settings, "scheduler": address, "threads": math.ceil(episodes / workers)})
        for process in processes[1:]:
            _address(process)
        yield address, security


@contextlib.contextmanager
def _process(folder: str) -> Iterator["subprocess.Popen[bytes]"]:
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = QUIET | os.environ | {"DASK_TEMPORARY_DIRECTORY": folder, "TMPDIR": folder}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _tell(process: "subprocess.Popen[bytes]", settings: dict[str, Any]) -> None:
    """Not in arguments, which would show the certificates' keys to every user."""
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), json.dumps(settings).encode() + b"\n")


def _address(process: "subprocess.Popen[bytes]") -> str:
    assert process.stdout
    if not (address := process.stdout.readline().decode().strip()):
        raise Paused("a process of the local cluster did not start; see whether `dask scheduler` does")
    return address


async def _serve() -> None:
    """Until standard input closes."""
    settings, announce = json.loads(sys.stdin.readline()), os.dup(1)
    os.dup2(2, 1)  # the user's tools may print
    security = Security(require_encryption=True, **settings["security"])
    shared = {"host": "127.0.0.1", "protocol": "tls", "security": security, "dashboard_address": "127.0.0.1:0"}
    if "scheduler" in settings:
        node = await Worker(settings["scheduler"], nthreads=settings["threads"], memory_limit=0, **shared)
    else:
        node = await Scheduler(port=0, **shared)
    os.write(announce, f"{node.address}\n".encode())
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_serve())
