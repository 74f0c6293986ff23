"""Train, validation and test rows. They depend on the rows' content alone: not on order, nor on a run's seed."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import cycle

from metasearch.errors import InputError
from metasearch.runtime.recall import input_key
from metasearch.tasks.infer import label_key, looks_like_labels
from metasearch.tasks.task import Row, Task

SEED = "metasearch splits 1"
MIN_ROWS = 3  # in each split
_DEAL = ("train", "test", "train", "validation")


@dataclass(frozen=True)
class Splits:
    """Each split is in an order whose every prefix is a fair sample."""

    train: list[Row]
    validation: list[Row]
    test: list[Row]
    overlap: int = 0  # rows left out because a validation or test row has their input


def split(task: Task) -> Splits:
    """Deal out the task's rows, half to train and a quarter to each other split that the user did not give."""
    parts: dict[str, list[Row]] = {name: [] for name in _DEAL}
    held: set[str] = set()
    for name in ("test", "validation"):
        parts[name] = [row for row in task.given.get(name, []) if input_key(row.input) not in held]
        held |= {input_key(row.input) for row in parts[name]}
    groups = defaultdict(list)  # duplicates stay together
    for row in task.rows:
        if input_key(row.input) not in held:
            groups[input_key(row.input)].append(row)
    stratify = looks_like_labels([row.target for row in task.rows])

    def dealing_order(key: str) -> tuple[str, float]:
        label = min(label_key(row.target) for row in groups[key]) if stratify else ""
        return label, _rank(key)

    turns = cycle(name for name in _DEAL if name not in task.given)
    for key, name in zip(sorted(groups, key=dealing_order), turns, strict=False):
        parts[name] += groups[key]
    for name in ("validation", "test"):
        parts[name] = _one_per_input(parts[name])
    for name, rows in parts.items():
        if len({input_key(row.input) for row in rows}) < MIN_ROWS:
            raise InputError(f"Too few rows to split: {name} needs {MIN_ROWS} different inputs. {_advice(task, name)}")
    total = len(task.rows) + sum(map(len, task.given.values()))
    ordered = {name: mixed(rows, stratify) for name, rows in parts.items()}
    return Splits(**ordered, overlap=total - sum(map(len, parts.values())))


def _advice(task: Task, short_split: str) -> str:
    fewest = MIN_ROWS * len(_DEAL)
    distinct = len({input_key(row.input) for row in task.rows})
    if short_split in task.given:
        return f"Give --{short_split} a file with more rows of its own."
    if distinct >= fewest:
        return f"Most rows of {task.name} are also in your held-out files. Give files that do not overlap."
    if len(task.rows) >= fewest:
        return f"The {len(task.rows):,} rows of {task.name} have only {distinct}. Check --input and --target."
    return f"{task.name} has {distinct} in all. Give at least {fewest} examples; 200 or more can show a modest gain."


def _one_per_input(rows: list[Row]) -> list[Row]:
    """Copies of a row are not further evidence. The one that is kept has their commonest target."""
    votes = Counter((input_key(row.input), row.target) for row in rows)
    ranked = sorted(rows, key=lambda row: (votes[input_key(row.input), row.target], _rank(*row)))
    return list({input_key(row.input): row for row in ranked}.values())


def mixed(rows: list[Row], stratify: bool) -> list[Row]:
    """A fixed random order. With `stratify`, each label is spread evenly along it."""
    rows = sorted(rows, key=lambda row: _rank("order", *row))
    if not stratify:
        return rows
    sizes = Counter(row.target for row in rows)
    seen = Counter[str]()
    places = []
    for row in rows:
        places.append((seen[row.target] + _rank("offset", row.target)) / sizes[row.target])
        seen[row.target] += 1
    return [row for _, row in sorted(zip(places, rows, strict=True))]


def _rank(*parts: str) -> float:
    """A number from 0 to 1 that looks random and is the same everywhere."""
    return int.from_bytes(hashlib.sha256("\0".join((SEED, *parts)).encode()).digest()[:8]) / 2**64
