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
_TLS_SETTINGS = (
    "tls_ca_file",
    *(f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("cert", "key")),
)


@contextlib.contextmanager
def local_cluster(episodes: int) -> Iterator[tuple[str, Security]]:
    """Yields the scheduler's address, and what lets a client in."""
    security = Security.temporary()
    worker_count = min(cpu_count(), episodes)
    certificates = {name: getattr(security, name) for name in _TLS_SETTINGS}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="metasearch-", ignore_cleanup_errors=True))
        scheduler = stack.enter_context(_process(folder))
        workers = [stack.enter_context(_process(folder)) for _ in range(worker_count)]
        _tell(scheduler, {"security": certificates})
        address = _address(scheduler)
        threads = math.ceil(episodes / worker_count)
        for worker in workers:
            _tell(worker, {"security": certificates, "scheduler": address, "threads": threads})
        for worker in workers:
            _address(worker)
        yield address, security


@contextlib.contextmanager
def _process(folder: str) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    environment = QUIET | os.environ | {"DASK_TEMPORARY_DIRECTORY": folder, "TMPDIR": folder}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _tell(process: "subprocess.Popen[bytes]", settings: dict[str, Any]) -> None:
    """Settings go to standard input, since arguments would show the certificates' keys to every user."""
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), json.dumps(settings).encode() + b"\n")


def _address(process: "subprocess.Popen[bytes]") -> str:
    assert process.stdout
    if not (address := process.stdout.readline().decode().strip()):
        raise Paused("a process of the local cluster did not start; see whether `dask scheduler` does")
    return address


async def _serve() -> None:
    """Run a scheduler or a worker until standard input closes."""
    settings = json.loads(sys.stdin.readline())
    announce = os.dup(1)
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
