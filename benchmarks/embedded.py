"""Repeat the runs of docs/results.md that need only the embedded model, and print their figures.

    python -m benchmarks.embedded DATA_FOLDER OUTPUT_FOLDER [--runs banking rare]

Each command's JSON is kept in OUTPUT_FOLDER, and is not made again. If a search is interrupted, delete its folder.
"""

import argparse
import csv
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import hotpot_folder, rare_intent
from benchmarks.outside import ARCHIVE, ROWS, TASKS, step, write_splits
from metasearch import wording
from metasearch.evaluation.statistics import paired_interval
from metasearch.space import load_space
from metasearch.store import Store

BANKING20 = "banking77/banking20.csv"
SIZES = ("local:HuggingFaceTB/SmolLM2-135M-Instruct", "local", "local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
WRITTEN = {"banking20": "kernel_ridge.py", "svamp": "expression_ranker.py"}


def banking(data: Path, folder: Path) -> Iterator[str]:
    yield from _searched(folder, data / BANKING20, "--max-total-tokens", 100_000)


def program(data: Path, folder: Path) -> Iterator[str]:
    shutil.copy(Path(__file__).parent / "programs" / "banking.py", folder)
    flags = ("--program", "banking.py:classify", "--model", "local", "--max-total-tokens", 150_000)
    yield from _searched(folder, data / BANKING20, *flags)


def rare(data: Path, folder: Path) -> Iterator[str]:
    rare_intent.main(data / "banking77/train.csv", folder / "rare.csv")
    flags = ("--metric", "macro_f1", "--max-total-tokens", 80_000, "--max-reply-tokens", 16)
    yield from _searched(folder, "rare.csv", *flags)
    positives = [row for row in _rows(data / "banking77/test.csv") if row[1] == rare_intent.INTENT]
    _write_rows(folder / "positives.csv", ("text", "label"), positives)
    yield from _checked(folder, "positives.csv", "--metric", "label")


def documents(data: Path, folder: Path) -> Iterator[str]:
    hotpot_folder.main(data / "hotpotqa/hotpot_dev_distractor_100.json", folder)
    flags = ("--docs", "paragraphs", "--metric", "f1", "--max-total-tokens", 120_000, "--max-reply-tokens", 32)
    yield from _searched(folder, "questions.csv", *flags)


def transfer(data: Path, folder: Path) -> Iterator[str]:
    yield from _searched(folder, data / BANKING20, "--max-designs", 3, "--max-total-tokens", 50_000)
    intents = {intent for _, intent in _rows(data / BANKING20)}
    fresh = [row for row in _rows(data / "banking77/test.csv") if row[1] in intents]
    _write_rows(folder / "fresh.csv", ("text", "category"), fresh[::10])
    yield from _checked(folder, "fresh.csv", *(word for size in SIZES for word in ("--model", size)))


def shipped(data: Path, folder: Path) -> Iterator[str]:
    """The baseline and the two shipped designs of each task, on its first test rows."""
    for task, (_, _, from_modules) in TASKS.items():
        own = folder / task
        write_splits(task, data, own)
        (own / "baseline.py").write_text(load_space().baseline.source)
        scores = []
        for design in (own / "baseline.py", ARCHIVE / from_modules, ARCHIVE / WRITTEN[task]):
            flags = ("--train", "train.json", "--runs-dir", design.stem)
            found = _result(own / f"{design.stem}.json", "evaluate", design, "test.json", *flags)
            with Store(own / design.stem) as archive:
                episodes = archive.episodes(archive.runs("evaluate")[-1].id, found["design"])
            scores.append([each.score for each in sorted(episodes, key=lambda each: each.position)])
            yield f"{task}, {design.name}: {wording.percent(found['score'])} on {ROWS['test']} rows"
        gain = paired_interval(scores[2], scores[1])._asdict()
        yield f"{task}, the written design's gain: {wording.gain_with_interval(gain)}"


def _searched(folder: Path, *arguments: object) -> Iterator[str]:
    result = _result(folder / "search.json", "search", *arguments)
    yield f"{result['designs']} designs. {wording.advice(result)} {wording.headline(result)}"
    columns, lines = wording.score_table(result)
    for line in lines:
        yield f"{line.role}: {dict(zip(columns, line.figures, strict=True))} {line.description}"
    yield from wording.caveats(result)


def _checked(folder: Path, rows: str, *flags: object) -> Iterator[str]:
    """The winner's export against the baseline's."""
    result = _result(folder / "search.json")
    for role in ("winner", "baseline"):
        _result(folder / f"{role}.json", "export", result[role]["id"], "-o", f"{role}.py")
    check = _result(folder / "check.json", "check", "winner.py", rows, "--against", "baseline.py", *flags)
    for model in check["models"]:
        scores = " to ".join(wording.percent(model[role]["score"]) for role in ("against", "agent"))
        yield f"{model['agent']['model']}, {rows}: {scores}, {wording.gain_with_interval(model['difference'])}"


def _result(path: Path, *arguments: object) -> dict[str, Any]:
    """A refusal ends the benchmark and is not kept, so that the command is tried again."""
    found = step(path, *arguments)
    if found.keys() == {"refused"}:  # an evaluation also has a count of that name
        path.unlink()
        sys.exit(found["refused"])
    return found


def _rows(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [(record["text"], record["category"]) for record in csv.DictReader(file)]


def _write_rows(path: Path, header: tuple[str, str], rows: list[tuple[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


RUNS: dict[str, Callable[[Path, Path], Iterator[str]]] = {
    run.__name__: run for run in (banking, program, rare, documents, transfer, shipped)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    options = parser.parse_args()
    for name in options.runs:
        folder = options.output.absolute() / name
        folder.mkdir(parents=True, exist_ok=True)
        for line in RUNS[name](options.data.absolute(), folder):
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
