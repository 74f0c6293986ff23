"""A real scheduler and workers on loopback, started as a user would, each in an empty folder of its own."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from distributed import Client

from metasearch.cluster.local import QUIET

DASK = [sys.executable, "-m", "dask"]


class DaskCluster(contextlib.ExitStack):
    def __init__(self, *tls, security=None):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.folder, self._tls = Path(self.enter_context(tempfile.TemporaryDirectory())), list(map(str, tls))
        self.address, self.workers = f"{'tls' if tls else 'tcp'}://127.0.0.1:{port}", []
        self.scheduler = self._start(["scheduler", "--port", str(port), "--protocol", self.address[:3]])
        self.client = Client(self.address, set_as_default=False, security=security, timeout=60)
        self.callback(self.client.close, timeout=1)

    def add_worker(self, threads=4, preload="", prefix=(), wait=True):
        arguments = ["worker", self.address, "--no-nanny", "--nthreads", str(threads)]
        self.workers.append(self._start(arguments + ["--preload", preload] * bool(preload), prefix))
        if wait:
            self.wait()
        return self.workers[-1]

    def wait(self):
        self.client.wait_for_workers(sum(worker.poll() is None for worker in self.workers), timeout=120)

    @property
    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*/log"))

    def _start(self, arguments, prefix=()):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        environment = QUIET | {name: value for name, value in os.environ.items() if not name.endswith("_KEY")}
        where = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        with (folder / "log").open("w") as log:
            command = [*prefix, *DASK, *arguments, *where, *self._tls]
            process = subprocess.Popen(
                command, cwd=folder, env=environment | {"TMPDIR": str(folder)}, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process
