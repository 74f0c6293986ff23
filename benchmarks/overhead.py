"""What metasearch itself costs: its call rate and memory against a slow server, and its time to propose a design.

    python -m benchmarks.overhead

Keep the machine idle. The scripted server runs on the same cores.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from benchmarks import replay, rivals, worlds
from metasearch.design import Design
from metasearch.evaluation.racing import Batch
from metasearch.loop.settings import Settings
from metasearch.space import load_space
from metasearch.strategies import Proposal
from metasearch.strategies.random_search import RandomSearch
from tests import letters
from tests.loopback import Answer, Loopback, text_of

CONCURRENCY, CALL_SECONDS = 64, 1.0
ROWS = 30 * CONCURRENCY
DESIGNS, PROPOSALS = 2000, 10


def family(pid: int) -> Iterator[int]:
    yield pid
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listed.read_text().split():
                yield from family(int(child))


def megabytes(pid: int) -> float:
    """Of a process and all below it, with shared pages counted once."""
    total = 0
    for each in family(pid):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{each}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return total / 1024


def call_rate(*command: str) -> str:
    """From the first call's start to the last one's end, against every slot being busy for all of that time."""
    starts = []

    def script(request: dict[str, Any]) -> Answer:
        starts.append(time.monotonic())
        wrong = zlib.crc32(text_of(request).encode()) % 5 < 2
        return Answer(f"Answer: {letters.asked_word(request).count('r') + wrong}", seconds=CALL_SECONDS)

    server, peak = Loopback(script), 0.0
    with tempfile.TemporaryDirectory() as folder:
        letters.write_csv(Path(folder, "rows.csv"), letters.rows(ROWS))
        Path(folder, "direct.py").write_text(load_space().baseline.source)
        flags = f"--model openai/worker --api-base {server.url} --price 1,2 --concurrency {CONCURRENCY} --json"
        line, env = [sys.executable, "-m", "metasearch", *command, *flags.split()], os.environ | {"OPENAI_API_KEY": "x"}
        with (
            Path(folder, "out").open("w") as out,
            subprocess.Popen(line, cwd=folder, env=env, stdout=out, stderr=subprocess.DEVNULL) as process,
        ):
            while process.poll() is None:
                time.sleep(3)
                with contextlib.suppress(OSError):
                    peak = max(peak, megabytes(process.pid))
        calls = json.loads(Path(folder, "out").read_text())["calls"]
    server.stop()
    ideal = (starts[-1] + CALL_SECONDS - starts[0]) * CONCURRENCY / CALL_SECONDS
    return f"{calls / ideal:.0%} of the ideal rate over {calls:,} calls, in {peak:.0f} MB"


class Hashed(replay.Replayed):
    def outcome(self, design: Design, split: str, position: int) -> tuple[float, float]:
        return float(Random(f"{design.id} {position}").random() < int(design.id[:2], 16) / 300), 300


def proposal_time() -> str:
    """In the shipped space, with made-up scores. It counts the refit of the rows' difficulty too."""
    space, rng = load_space(metric="number"), Random(0)
    world = worlds.World(space, {}, 200, lambda _: [], worlds.table().scores)
    search = replay.open_search(
        world, Settings(replay.OPTIONS, strategy=rivals.RIVALS[rivals.DEFAULT].strategy), Hashed
    )
    search.explore(stop="only the baseline is wanted")
    seen = search.history
    while len(search.trials) < DESIGNS:
        drawn = RandomSearch(space).ask(seen, rng)
        assert drawn and drawn.design
        seen.seen.add(drawn.design.id)
        search.record(Proposal(drawn.design, "swap", (str(rng.choice(search.trials).design_id),)))
        search.referee.run([Batch(len(search.trials) - 1, rng.sample(range(200), 10))])
        search.trials[-1].status = "dropped"
    seconds = []
    for _ in range(PROPOSALS):
        started = time.perf_counter()
        search.propose()
        seconds.append(time.perf_counter() - started)
        search.settle()
    return f"{fmean(seconds):.2f} s on average, and {max(seconds):.2f} s at most"


def figures() -> list[tuple[str, str]]:
    searching = ("search", "rows.csv", "--strategy", "random", "--space", "one_call", "--max-designs")
    return [
        ("Call rate, `evaluate`", call_rate("evaluate", "direct.py", "rows.csv")),
        ("Call rate, `search --no-racing`", call_rate(*searching, "6", "--no-racing")),
        ("Call rate, `search`", call_rate(*searching, "30")),
        (f"A proposal among {DESIGNS:,} designs", proposal_time()),
    ]


if __name__ == "__main__":
    print(*map(": ".join, figures()), sep="\n")
