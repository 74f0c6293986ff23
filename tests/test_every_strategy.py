"""What every strategy must do, a plug-in too."""

import zlib
from pathlib import Path

import pytest

from metasearch.store import Store
from metasearch.strategies import STRATEGIES, adas
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.conftest import ROOT
from tests.loopback import PRICES, Failure, text_of
from tests.test_docs import blocks

EVERY = [*STRATEGIES, "plug_in.py"]
ASKS_FOR_PROSE = ("Write no code", "a line each", "in a few sentences", "Sum up this data", "Write new advice")
RUBBISH = [
    "",
    "I cannot help with that.",
    "```python\ndef workflow(ctx:\n```",
    "```python\nimport requests\ndef planning(ctx):\n    return requests.get('x')\n```",
    "\x00\x1b[31m {} %s ''' \\ | 99 | 999999\nworkflow: ../../x\nCandidate 1: 7e9\n" * 20,
]


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(adas, "SEEDS", ("step_back",))
    Path("plug_in.py").write_text(next(code for kind, code in blocks(ROOT / "docs/strategies.md") if kind == "python"))
    return letters.write_csv("letters.csv", letters.rows(32))


def mark(request):
    return zlib.crc32(text_of(request).encode())


def capable(request):
    """Each reply depends on its request alone. Any change to a prompt helps on some rows."""
    if request["model"] == "worker":
        return f"Answer: {letters.asked_word(request).count('r') + (mark(request) % 2)}"
    if text_of(request).endswith("```text"):
        return f"Idea {mark(request)}.\n```text\nCount with care, in way {mark(request)}.\n```"
    if "You design LLM agents" not in text_of(request):
        return f"Count with care, in way {mark(request)}."
    return f"Idea {mark(request)}.\n```python\ndef planning(ctx):\n    return 'Plan {mark(request)}.'\n```"


def record(runs_dir):
    with Store(runs_dir) as archive:
        trials = archive.trials(archive.searches()[0].id)
    return [(t.design_id, t.operator, t.parents, t.status, t.score, t.rows, t.notes) for t in trials]


@pytest.mark.parametrize("strategy", EVERY)
@pytest.mark.heavy
def test_it_repeats_through_an_outage_and_never_sees_held_out_rows(cli, server, models, data, strategy):
    server.script = capable
    search = ["search", data, *models, "--strategy", strategy, "--max-designs", 3, "--hold", "--json", "--runs-dir"]
    whole, splits = cli(*search, "whole").json, split(read_task(TaskOptions(data)))
    sent, asked = ("\n".join(map(text_of, requests)) for requests in (server.requests, server.to("writer")))

    assert not any(row.input in sent for row in splits.test)
    assert not any(row.input in asked for row in splits.validation)
    assert whole["designs"] == len({design for design, *_ in record("whole") if design}) == 3
    assert whole["spent_usd"] == pytest.approx(server.bill)

    server.requests.clear()
    server.script = lambda r: Failure(503, "Down.") if len(server.requests) > 0.7 * whole["calls"] else capable(r)
    cli(*search, "broken", status=3)
    server.script = capable
    resumed = cli("resume", "--runs-dir", "broken", "--json").json

    assert record("broken") == record("whole")
    assert (resumed["winner"]["id"], resumed["spent_usd"]) == (whole["winner"]["id"], whole["spent_usd"])


@pytest.mark.parametrize("strategy", [name for name, entry in STRATEGIES.items() if entry.uses_meta])
@pytest.mark.heavy
def test_a_request_for_a_block_ends_with_the_fence_that_it_wants(cli, server, models, data, strategy):
    """The first reply is useless, so that requests for repairs are seen too."""
    server.script = lambda r: "No." if r["model"] == "writer" and len(server.to("writer")) == 1 else capable(r)
    flags = ["--warmup", 0] if STRATEGIES[strategy].learns else []

    cli("search", data, *models, "--strategy", strategy, "--max-designs", 6 if flags else 3, "--hold", *flags)

    endings = [request["messages"][-1]["content"].rpartition("# Your turn")[2] for request in server.to("writer")]
    if strategy == "self_edit":  # its editor is a design, whose own code puts a plan after the request
        endings = [ending.partition("\n\nPlan:")[0] for ending in endings]
    for_blocks = [ending for ending in endings if not any(words in ending for words in ASKS_FOR_PROSE)]
    assert for_blocks or strategy == "knapsack"
    assert [ending for ending in for_blocks if not ending.endswith(("```python", "```text"))] == []


@pytest.mark.parametrize("strategy", EVERY)
def test_it_keeps_a_budget_and_reaches_a_verdict_when_the_meta_model_writes_rubbish(
    cli, server, worker, data, strategy, monkeypatch
):
    monkeypatch.setattr("metasearch.strategies.meta_agent.MAX_TOKENS", 100)
    monkeypatch.setattr("metasearch.strategies.meta_agent.PROSE_TOKENS", 100)
    monkeypatch.setitem(PRICES, "writer", (0.1, 0.1))
    server.script = letters.world(lambda request: RUBBISH[len(server.to("writer")) % len(RUBBISH)])
    flags = ["--meta-model", "openai/writer", "--meta-price", "0.1,0.1", "--max-reply-tokens", 20, "--budget", 0.007]

    result = cli("search", data, *worker, *flags, "--strategy", strategy, "--json").json

    assert result["spent_usd"] == pytest.approx(server.bill)
    assert server.bill <= 0.007
    assert (result["status"], result["test_rows"] > 0) == ("finished", True)
    assert server.to("writer") or strategy in ("random", "tpe", "gptswarm", "dylan", "plug_in.py")
