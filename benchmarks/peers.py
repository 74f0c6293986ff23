"""metasearch against DSPy's MIPROv2 and GEPA: one embedded model, the same splits, and as many tokens of search each.

    python -m benchmarks.peers DATA_FOLDER OUTPUT_FOLDER [METHOD ...]

It takes over an hour. A result that OUTPUT_FOLDER holds is not measured again. DSPy is installed there, from PyPI.
"""

import argparse
import csv
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean
from typing import Any

from metasearch.evaluation.statistics import paired_interval
from metasearch.models.embedded import EmbeddedServer, embedded_server
from metasearch.store import Store
from metasearch.tasks import Splits, Task, TaskOptions, read_task, split

PACKAGES = ("dspy[optuna]==3.5.1", "gepa==0.1.4")
TOKENS = 150_000
TEST_ROWS = 100
METHODS = ("metasearch", "MIPROv2", "GEPA")
TASKS = {
    "banking20": TaskOptions("banking77/banking20.csv"),
    "svamp": TaskOptions("svamp/SVAMP.json", ["Body", "Question"], "Answer"),
}


class Counter(ThreadingHTTPServer):
    """Relays calls to the model and adds up the usage that it reports. Past TOKENS it refuses them, until /test."""

    def __init__(self, model: EmbeddedServer) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.model = model
        self.phase = "search"
        self.tokens: dict[str, list[int]] = {"search": [], "test": []}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def spent(self) -> bool:
        return self.phase == "search" and sum(self.tokens["search"]) >= TOKENS


class _Relay(BaseHTTPRequestHandler):
    server: Counter

    def do_GET(self) -> None:
        self.server.phase = "test" if self.path == "/test" else self.server.phase
        self._send(200, json.dumps(self.server.spent).encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        model = self.server.model
        if self.server.spent:
            return self._send(402, b'{"error": {"message": "the tokens are spent"}}')
        headers = {"Authorization": f"Bearer {model.key}", "Content-Type": "application/json"}
        try:
            with urllib.request.urlopen(urllib.request.Request(f"{model.api_base}{self.path}", body, headers)) as r:
                reply = r.read()
        except urllib.error.HTTPError as refusal:
            return self._send(refusal.code, refusal.read())
        self.server.tokens[self.server.phase].append(json.loads(reply)["usage"]["total_tokens"])
        self._send(200, reply)

    def _send(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def with_dspy(method: str, task: Task, splits: Splits, folder: Path) -> dict[str, Any]:
    python = folder.parent / "venv" / "bin" / "python"
    test = splits.test[:TEST_ROWS]
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    with embedded_server("local", print) as model, Counter(model) as counter:
        job = {
            "method": method,
            "url": f"http://127.0.0.1:{counter.server_port}",
            "task": task.description,
            "labels": task.labels,
            "train": splits.train,
            "validation": splits.validation,
            "test": [row.input for row in test],
            "output": str(folder / "program.json"),
        }
        with (folder / "log.txt").open("w") as log:
            command = [str(python), "-P", str(Path(__file__).with_name("dspy_peer.py"))]
            subprocess.run(command, input=json.dumps(job), text=True, stdout=log, stderr=log, check=True)
        counter.shutdown()
    found = json.loads((folder / "program.json").read_text())
    changed = "new" if found["instructions"].strip() != task.description.strip() else "the given"
    return {
        "scores": [task.score(f"Answer: {answer}", row) for answer, row in zip(found["answers"], test, strict=True)],
        "tokens": sum(counter.tokens["search"]),
        "tokens_per_input": sum(counter.tokens["test"]) / len(test),
        "winner": f"{changed} instructions, {found['demos']} examples",
    }


def with_metasearch(task: Task, splits: Splits, folder: Path) -> dict[str, Any]:
    """The search is held open, with three test rows to keep tokens for, so that nearly all of them go to it."""

    def table(name: str, rows: Any) -> str:
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            columns = 3 if task.solution else 2
            csv.writer(file).writerows(row[:columns] for row in [("input", "target", "solution"), *rows])
        return f"{name}.csv"

    def command(*words: str) -> Any:
        flags = ["--metric", task.metric, "--instructions", task.description, "--runs-dir", ".", "--json"]
        with (folder / "log.txt").open("a") as log:
            line = [sys.executable, "-m", "metasearch", *words, *flags]
            return json.loads(subprocess.check_output(line, cwd=folder, stderr=log))

    train = table("train", splits.train)
    test = splits.test[:TEST_ROWS]
    held = ["--validation", table("validation", splits.validation), "--test", table("unused", splits.test[-3:])]
    result = command("search", train, *held, "--max-total-tokens", str(TOKENS), "--hold")
    command("evaluate", result["winner"]["id"], table("test", test), "--train", train)
    with Store(folder) as archive:
        episodes = archive.episodes(archive.runs("evaluate")[-1].id)
    return {
        "scores": [episode.score for episode in episodes],
        "tokens": result["tokens"],
        "tokens_per_input": fmean(episode.tokens for episode in episodes),
        "winner": result["winner"]["description"],
    }


def measured(name: str, method: str, data: Path, output: Path) -> dict[str, Any]:
    folder = output.absolute() / f"{name}-{method}"
    if not (folder / "scores.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        task = read_task(replace(TASKS[name], data=str(data / TASKS[name].data)))
        arguments = task, split(task), folder
        found = with_metasearch(*arguments) if method == METHODS[0] else with_dspy(method, *arguments)
        (folder / "scores.json").write_text(json.dumps(found))
    return dict(json.loads((folder / "scores.json").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("methods", nargs="*", default=METHODS)
    options = parser.parse_args()
    print("| Task | Method | Test | metasearch's lead (95% interval) | Search tokens | Tokens an input | Winner |")
    print("|---" * 7 + "|")
    for name in TASKS:
        found = {method: measured(name, method, options.data, options.output) for method in options.methods}
        for method, result in found.items():
            lead = ""
            if method != METHODS[0] and METHODS[0] in found:
                gain = paired_interval(found[METHODS[0]]["scores"], result["scores"])
                lead = "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * each for each in gain))
            figures = (
                f"{fmean(result['scores']):.0%} | {lead} | {result['tokens']:,} | {result['tokens_per_input']:.0f}"
            )
            print(f"| {name} | {method} | {figures} | {result['winner']} |", flush=True)


if __name__ == "__main__":
    main()
