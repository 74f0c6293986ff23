import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from metasearch.cli import main
from metasearch.models import gateway
from tests import letters
from tests.loopback import Loopback

ROOT = Path(__file__).parents[1]
KEY = "sk-dummy-5f1c9e77d2"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    """No test sees a real key or writes to the checkout, and retries are quick."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name in ("FORCE_COLOR", "COLUMNS"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(gateway, "RETRY_SECONDS", (0.01, 0.01, 0.01))
    monkeypatch.chdir(tmp_path)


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
        monkeypatch.setattr(main, "STARTED", time.monotonic())
        with pytest.raises(SystemExit) as ending:
            main.main()
        finished = Finished(ending.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run
