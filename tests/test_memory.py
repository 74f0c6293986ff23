"""Memory beyond a file's own columns and words: bootstrapped solutions, and embeddings."""

import runpy
import time
from pathlib import Path

import pytest

from metasearch.models.budget import Budget, Limits
from metasearch.models.embedded import embedded_endpoint, embedded_server
from metasearch.models.gateway import Gateway
from metasearch.models.options import ModelOptions
from metasearch.models.weights import DEFAULT_EMBEDDER
from metasearch.runtime.vectors import unpacked
from metasearch.store import Run, Store
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.conftest import ROOT
from tests.loopback import Failure, text_of

RETRIEVED = ROOT / "archive" / "retrieved.py"


def imitator(request):
    """Shows its working when asked. It counts well only after seeing some."""
    word, reply = letters.asked_word(request), letters.worker(request)
    if "Work this out" in text_of(request):
        return f"I tally {word}.\n**Final answer:** {reply[8:]}"
    return f"Answer: {word.count('r')}" if "I tally" in text_of(request) else reply


def test_solutions_come_from_training_rows_that_a_design_got_right(cli, server, worker):
    data = letters.write_csv("letters.csv", letters.rows(48))
    train = split(read_task(TaskOptions(str(data)))).train
    server.script = lambda request: Failure(503, "Down.") if len(server.requests) > 36 else imitator(request)
    cli("search", data, *worker, "--start", RETRIEVED, "--max-designs", 2, status=3)
    server.script = imitator

    result = cli("resume", "--json").json

    right = [row for row in train if letters.worker({"messages": [{"content": row.input}]}) == f"Answer: {row.target}"]
    agent = runpy.run_path(result["export"])
    assert 0 < len(right) < len(train) == len(agent["EXAMPLES"])
    assert {row.input: row.solution for row in agent["EXAMPLES"] if row.solution} == {
        row.input: f"I tally {row.input.split()[-1]}." for row in right
    }
    assert (result["verdict"], result["winner"]["test_score"]) == ("gain", 1)
    assert agent["run"]("Count each r in terror") == "3"
    with Store() as archive:
        snapshots = {episode.snapshot_id for episode in archive.episodes(result["run"], result["winner"]["id"])}
        assert snapshots == {archive.searches()[0].snapshot_id}


@pytest.mark.heavy
def test_bootstrapping_keeps_to_a_tenth_of_a_limit_and_stops_if_it_finds_nothing(cli, server, worker, data):
    def teaching(*flags):
        server.requests.clear()
        cli("search", data, *worker, "--start", RETRIEVED, "--max-designs", 2, *flags)
        return sum("Work this out" in text_of(request) and not request["temperature"] for request in server.requests)

    assert teaching("--runs-dir", "bare") == 8
    server.script = imitator
    assert 8 <= teaching("--max-total-tokens", 15_000) <= 24


def test_recall_by_embeddings_is_paid_for_and_exported(cli, server, worker):
    """No two inputs share a word, so only their vectors can tell which belong together."""
    codes = {row["question"].split()[-1]: ("billing", "delivery")[n % 2] for n, row in enumerate(letters.rows(48))}
    data = letters.write_csv("codes.csv", [{"text": code, "label": label} for code, label in codes.items()])
    server.meaning = lambda text: [3.0, 0.1] if codes[text] == "billing" else [0.1, 0.5]
    server.script = lambda request: request["messages"][-2]["content"] if request["messages"][2:] else "billing"
    embedder = ["--embedding-model", "openai/embedder", "--embedding-api-base", server.url]
    search = ["search", data, *worker, *embedder, "--start", RETRIEVED, "--max-designs", 2, "--json"]

    assert "--embedding-price IN " in cli(*search, status=2).err
    result = cli(*search, "--embedding-price", 0.5).json

    assert (result["baseline"]["test_score"], result["winner"]["test_score"]) == (0.5, 1)
    assert result["spent_usd"] == pytest.approx(server.bill)
    code = split(read_task(TaskOptions(str(data)))).test[0].input
    scored = [r for r in server.to("worker") if r["messages"][-1]["content"] == code and r["messages"][2:]]
    server.requests.clear()
    assert runpy.run_path(result["export"])["run"](code) == codes[code]
    assert ([r["input"] for r in server.to("embedder")], server.to("worker")) == ([[code]], scored)
    assert "openai/embedder" in Path(result["export"]).read_text().partition("\n\n")[0]


@pytest.mark.embedded
def test_the_local_embedder_gives_the_similarities_that_sentence_transformers_publishes():
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium.", "é" * 5000]
    with Store() as archive, embedded_server(f"local:{DEFAULT_EMBEDDER}", print) as server:
        endpoint = embedded_endpoint(ModelOptions(), server)
        archive.add_snapshot("none", [])
        archive.save(Run(id="r", kind="search", created=0, settings={}, task={}, wire={}, snapshot_id="none"))
        gateway = Gateway(archive, "r", Budget(Limits(), time.monotonic()), seed=0, concurrency=1, notify=print)
        first, *others = map(unpacked, gateway.embed(endpoint, texts).text.split())

    cosines = [sum(a * b for a, b in zip(first, other, strict=True)) / 32767**2 for other in others]
    assert cosines[:2] == pytest.approx([0.6660, 0.1046], abs=0.003)
