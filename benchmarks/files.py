"""The time and memory that `inspect` takes on generated files of 10,000 and 100,000 rows.

python -m benchmarks.files
"""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import openpyxl

SIZES = (10_000, 100_000)
FORMATS = ("csv", "csv.gz", "jsonl", "json", "xlsx")


def write(path: Path, count: int) -> None:
    rng = Random(0)
    words = ["".join(rng.choices("abcdefghij", k=6)) for _ in range(5000)]
    rows = ((" ".join(rng.choices(words, k=25)), f"kind {rng.randrange(20)}") for _ in range(count))
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [("text", "label"), *rows]:
            sheet.append(row)
        book.save(path)
        return
    with gzip.open(path, "wt") if path.suffix == ".gz" else path.open("w") as file:
        if ".csv" in path.suffixes:
            csv.writer(file).writerows([("text", "label"), *rows])
        else:
            records = [json.dumps({"text": text, "label": label}) for text, label in rows]
            file.write("\n".join(records) if path.suffix == ".jsonl" else f"[{','.join(records)}]")


def measure(path: Path) -> tuple[float, int]:
    """Processor seconds and peak megabytes."""
    command = [sys.executable, "-m", "metasearch", "inspect", str(path), "--json"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{path} was not read")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main() -> None:
    print("| Format | 10,000 rows | 100,000 rows |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:  # a child inherits our peak memory
        for name in FORMATS:
            cells = []
            for size in SIZES:
                path = Path(folder, f"{size}.{name}")
                writer.submit(write, path, size).result()
                cells.append("{:.1f} s, {} MB".format(*measure(path)))
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
