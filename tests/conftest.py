import contextlib
import functools
import gc
import itertools
import json
import os
import socket
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
import typer
from hypothesis import settings

from metasearch.cli import main
from metasearch.evaluation import episode_runner, maths
from metasearch.models import client, retries
from metasearch.models.budget import Budget, Limits
from metasearch.models.gateway import Gateway
from metasearch.models.hosted import hosted_endpoint
from metasearch.models.options import ModelOptions
from metasearch.runtime.messages import Request, read_messages
from metasearch.sandbox.launch import ForkServer
from metasearch.sandbox.sandbox import Sandbox
from metasearch.store import Run, Store
from tests import in_memory, letters
from tests.loopback import Loopback

ROOT = Path(__file__).parents[1]
KEY = "sk-dummy-5f1c9e77d2"
POSTGRES = os.environ.get("METASEARCH_TEST_DB")
NO_POSTGRES = "METASEARCH_TEST_DB names no server; `.ci/with-postgres make test` starts one"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")
typer.main.get_command = functools.cache(typer.main.get_command)  # or each command would build every parser anew


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    """No test sees a real key or writes to the checkout, and retries are quick."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name in ("FORCE_COLOR", "COLUMNS", "METASEARCH_DB"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0.01, 0.01, 0.01))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _quick_stand_ins(request, monkeypatch):
    if not any(map(request.node.get_closest_marker, ("end_to_end", "embedded", "slow"))):
        use_stand_ins(monkeypatch, request.getfixturevalue("shared_sandbox"))


def use_stand_ins(monkeypatch, real_sandbox):
    monkeypatch.setattr(client, "send", in_memory.send)
    monkeypatch.setattr(episode_runner, "open_sandbox", lambda *_: in_memory.InProcessSandbox(real_sandbox))


@pytest.fixture(autouse=True)
def _one_core(request):
    """A test whose threads are all in one interpreter takes a third less time when they share a core."""
    cores = sorted(os.sched_getaffinity(0))
    if not any(map(request.node.get_closest_marker, ("end_to_end", "embedded", "slow", "lengthy"))):
        worker_number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        os.sched_setaffinity(0, [cores[worker_number % len(cores)]])
    yield
    os.sched_setaffinity(0, cores)


def pytest_collection_finish():
    """The libraries' objects are never garbage, and are slow to walk through."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_terminal_summary(terminalreporter):
    if not POSTGRES:
        terminalreporter.write_line(f"The tests on PostgreSQL were skipped: {NO_POSTGRES}.", yellow=True)


@pytest.fixture
def new_database():
    """Makes empty databases on the test server, and gives their URLs."""
    if not POSTGRES:
        pytest.skip(NO_POSTGRES)
    with psycopg.connect(POSTGRES, autocommit=True) as admin, contextlib.ExitStack() as stack:

        def made():
            name = f"metasearch_{uuid.uuid4().hex}"
            admin.execute(f"CREATE DATABASE {name}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            return f"{POSTGRES.rpartition('/')[0]}/{name}"

        yield made


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """Runs a test on each database. Gives a function that makes the `db` of a further archive."""
    made = request.getfixturevalue("new_database") if request.param == "postgresql" else str
    monkeypatch.setenv("METASEARCH_DB", made())
    return made


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    loopback = Loopback(letters.world())
    yield loopback
    loopback.stop()


@pytest.fixture
def worker(server):
    """The flags that name the scripted executor."""
    return ["--model", "openai/worker", "--api-base", server.url, "--price", "1,2"]


@pytest.fixture
def models(worker):
    """The flags that name the scripted executor and meta-model."""
    return [*worker, "--meta-model", "openai/writer", "--meta-price", "10,30"]


@pytest.fixture
def connect(server):
    """A gateway to the scripted server, as a run of its own in one shared archive."""
    with Store() as archive:
        archive.add_snapshot("none", [])
        names = itertools.count()

        def connected(usd=5.0, seed=0, model="openai/worker", price=(1, 2), url=server.url, **options):
            run = Run(id=str(next(names)), kind="search", created=0, settings={}, task={}, wire={}, snapshot_id="none")
            archive.save(run)
            purse, notices = Budget(Limits(usd), time.monotonic()), []
            gateway = Gateway(archive, run.id, purse, seed=seed, concurrency=16, notify=notices.append)
            endpoint = hosted_endpoint(ModelOptions(model, url, price, **options))

            def ask(text="Hello", temperature=0.0, position="#1", max_tokens=100, **fields):
                messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
                request = Request(read_messages(messages), temperature, max_tokens, **fields)
                return gateway.complete(endpoint, request, position, "episode")

            return SimpleNamespace(
                ask=ask,
                endpoint=endpoint,
                embed=lambda texts: gateway.embed(endpoint, texts),
                budget=purse,
                charges=lambda: archive.charges(run.id),
                notices=notices,
            )

        server.script = lambda request: f"reply {len(server.requests)}"
        yield connected


@pytest.fixture
def provider(server, connect, monkeypatch):
    """A gateway to the scripted server in a provider's own format. The test fails if any other host is looked up."""
    monkeypatch.setenv("OLLAMA_API_BASE", server.url)  # or litellm would ask about the model at Ollama's usual port
    for name in ("ANTHROPIC", "AZURE", "GEMINI", "GROQ", "MISTRAL", "OPENROUTER"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    resolve = socket.getaddrinfo
    strays = []

    def only_the_server(host, port, *args, **options):
        if (host, port) != server.server_address:
            strays.append((host, port))
            raise socket.gaierror
        return resolve(host, port, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_server)
    yield lambda name, **options: connect(model=name if "/" in name else f"{name}/some-model", **options)
    assert not strays


@pytest.fixture(scope="session")
def shared_sandbox():
    with Sandbox(ForkServer()) as started:
        yield started


@pytest.fixture(scope="session")
def sandbox(shared_sandbox):
    return shared_sandbox


@pytest.fixture(scope="session")
def maths_sandbox(sandbox):
    with maths.maths_sandbox(sandbox.launcher) as started:
        yield started


@pytest.fixture
def data(tmp_path):
    return letters.write_csv(tmp_path / "letters.csv", letters.rows())


@pytest.fixture
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["metasearch", *map(str, arguments)])
        monkeypatch.setattr("metasearch.cli.STARTED", time.monotonic())
        with pytest.raises(SystemExit) as ending:
            main.main()
        finished = Finished(ending.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run
