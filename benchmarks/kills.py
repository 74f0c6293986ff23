"""Kill short searches at random moments while a fifth of their calls fail, resume them, and check what is left.

    python -m benchmarks.kills [SEARCHES]

The models are scripted, behind real litellm. Half of the searches end by --max-designs and half by --budget.
"""

import argparse
import json
import multiprocessing
import os
import random
import sqlite3
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from metasearch.store import Archive
from tests import letters
from tests.loopback import Failure, Loopback, Raw, text_of

FAILING = 0.2
BUDGET = 0.02
SEEDS = 5
KILLS = 3  # at most, for each search
PROCESSES = multiprocessing.get_context("forkserver")  # imports litellm once, not for each start


def world(request: dict[str, Any]) -> str:
    """Every design is right on rows of its own, so that races are close and have several rungs."""
    mark = zlib.crc32(text_of(request).encode())
    if request["model"] == "writer":
        return f"```python\nGUIDANCE = 'Hint {mark}.'\n```"
    return f"Answer: {letters.asked_word(request).count('r') + (mark % 5 < 2)}"


def command(arguments: list[str], folder: Path) -> None:
    from metasearch import cli
    from metasearch.cli.main import main
    from metasearch.models import gateway

    os.chdir(folder)
    with open("result.json", "w") as out, open("log.txt", "a") as log:
        os.dup2(out.fileno(), 1), os.dup2(log.fileno(), 2)
    vars(gateway).update(RETRY_SECONDS=(0.01,) * len(gateway.RETRY_SECONDS))
    cli.STARTED, sys.argv = time.monotonic(), ["metasearch", *arguments, "--json"]
    main()


def run(arguments: list[str], folder: Path, kill_after: float | None = None) -> int | None:
    process = PROCESSES.Process(target=command, args=(arguments, folder))
    process.start()
    process.join(kill_after)
    process.kill()
    process.join()
    return process.exitcode


def record(folder: Path) -> list[Any]:
    """The designs in order, how each fared, and the verdict."""
    with Archive(folder / "runs") as archive:
        search = archive.searches()[0]
        trials = [(t.design_id, t.parents, t.status, t.score, t.rows) for t in archive.trials(search.id)]
    return [trials, search.result["winner"]["id"], search.result["gain"]]


def is_whole(folder: Path) -> bool:
    with closing(sqlite3.connect(folder / "runs" / "archive.db")) as connection:
        faults = connection.execute("PRAGMA foreign_key_check").fetchall()
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)] and not faults


def has_begun(folder: Path) -> bool:
    with Archive(folder / "runs") as archive:
        return bool(archive.searches())


def broken_run(search: list[str], folder: Path, seconds: float, rng: random.Random) -> int:
    """Returns the number of kills."""
    kills, arguments = 0, search
    while status := run(arguments, folder, rng.uniform(0, seconds * 0.7) if kills < KILLS else None):
        if status not in (-9, 3):
            sys.exit((folder / "log.txt").read_text())
        kills += status == -9
        arguments = ["resume"] if has_begun(folder) else search
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", type=int, nargs="?", default=50)
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION", no_proxy="127.0.0.1")
    PROCESSES.set_forkserver_preload(["litellm", "openai.resources", "metasearch.api", "metasearch.cli.main"])
    rng, server, tally = random.Random(0), Loopback(world), Counter[str]()
    faults = [Failure(503, "Down."), Failure(429, "Slow down."), Raw(None)]

    def failing(request: dict[str, Any]) -> Any:
        time.sleep(rng.random() / 200)  # so that calls end in another order each time
        return rng.choice(faults) if rng.random() < FAILING else world(request)

    with tempfile.TemporaryDirectory() as scratch:
        data = letters.write_csv(Path(scratch, "letters.csv"), letters.rows(96))
        base = ["search", str(data), "--model", "openai/worker", "--api-base", server.url, "--price", "1,2"]
        base += ["--meta-model", "openai/writer", "--meta-price", "10,30", "--warmup", "2", "--max-reply-tokens", "32"]
        unbroken, seconds = {}, 0.0
        for number in range(parser.parse_args().searches):
            seed, by_money = number // 2 % SEEDS, number % 2
            search = [*base, "--seed", str(seed), *(["--budget", str(BUDGET)] if by_money else ["--max-designs", "7"])]
            if not by_money and seed not in unbroken:
                server.script, started = world, time.monotonic()
                run(search, folder := Path(tempfile.mkdtemp(dir=scratch)))
                unbroken[seed], seconds = record(folder), min(seconds or 1e9, time.monotonic() - started, 6)
            server.script, server.bill = failing, 0.0
            tally["kills"] += broken_run(search, folder := Path(tempfile.mkdtemp(dir=scratch)), seconds, rng)
            result = json.loads((folder / "result.json").read_text())
            checks = {
                "archives whole": is_whole(folder) and (folder / result["export"]).exists(),
                "bills within the reported spend": server.bill <= result["spent_usd"] + 1e-9,
            }
            if by_money:
                checks["ended by money, and within it"] = server.bill <= result["spent_usd"] + 1e-9 <= BUDGET + 2e-9
            else:
                checks["ended by --max-designs, and the same as unbroken"] = record(folder) == unbroken[seed]
            tally.update(f"{name}: {'yes' if passed else 'NO'}" for name, passed in checks.items())
            print(number, "ok" if all(checks.values()) else checks, file=sys.stderr)
    print(json.dumps(dict(sorted(tally.items())), indent=2))
    sys.exit(any(name.endswith("NO") for name in tally))


if __name__ == "__main__":
    main()
