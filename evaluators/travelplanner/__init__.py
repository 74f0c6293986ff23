"""TravelPlanner: plan a trip that keeps to a budget, the traveller's wishes and common sense.

Searches answer from the publisher's reference information for each query, not from its whole database. Progress is the
share of the constraints that the plan meets, and success is all of them. Its train and validation queries are dealt
into splits, since its test queries have no published constraints. Xie et al. 2024.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metasearch.runtime.answers import AnswerFormat
from metasearch.tasks.published import Download, Published, found_in, objects
from metasearch.tasks.tables import read_text

from .constraints import faults
from .queries import Trip, trip_from_columns, trip_from_words

_ADDRESS = "https://huggingface.co/datasets/osunlp/TravelPlanner/resolve/8736504ecfc31b7f8b7e40122873c337e83fff7c"
_CHECKSUMS = {
    "train.csv": "2c02c4a31bf08599ea84013565a05d9a1a0a1b0c7613ded0ca932fb964780da1",
    "validation.csv": "0e54b26b13c0b6d50e8683765e930bffca949488c44634e530da899914d40e80",
    "train_ref_info.jsonl": "f9eff8c9e3056c726c4bc46b8183a51efdf63760755b0183fa36f1c9f14b6e83",
    "validation_ref_info.jsonl": "0555348b457226a7cff866a7ec1962b60105fd90bb9e5c030b9e9ec3f2aff1d0",
}
PUBLISHED = Published(
    "huggingface.co/datasets/osunlp/TravelPlanner",
    "CC BY 4.0",
    "travelplanner",
    [Download(f"{_ADDRESS}/{name}", checksum) for name, checksum in _CHECKSUMS.items()],
    unverified="against the publisher's evaluator, which needs the whole database. Its constraints are rewritten here.",
)
INSTRUCTIONS = """\
Plan the trip. Use search[TOPIC] on the listed topics, then submit[PLAN] once. PLAN is a JSON list of days such as:
{"current_city": "from A to B", "transportation": "Flight Number: F0123456, from A to B", "breakfast": "-", \
"attraction": "Name, B;Name, B", "lunch": "-", "dinner": "Name, B", "accommodation": "Name, B"}
On a day without travel, current_city is that city and transportation is "-". Other transportation is \
"Self-driving, from A to B" or "Taxi, from A to B"."""
METRIC = "progress"
MAX_STEPS = 30
_UNSHOWN = {"Latitude", "Longitude", "Address", "Phone", "Website", "City", "city", "OriginCityName", "DestCityName"}


def examples(folder: Path) -> Iterator[dict[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    for path in found_in(folder, "train_ref_info.jsonl") + sorted(folder.rglob("validation_ref_info.jsonl")):
        split = path.name.partition("_")[0]
        listing = found_in(path.parent, f"{split}.csv", f"{split}.jsonl")[0]
        rows = list(csv.DictReader(io.StringIO(read_text(listing)))) if listing.suffix == ".csv" else objects(listing)
        for row, facts in zip(rows, objects(path), strict=True):
            trip = trip_from_columns(row, facts) if "local_constraint" in row else trip_from_words(row["query"], facts)
            yield {"input": row["query"], "trip": trip}


class Agency:
    def __init__(self, example: dict[str, Any]) -> None:
        self._trip: Trip = example["trip"]

    def reset(self) -> str:
        return "Topics: " + "; ".join(self._trip.facts)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        parsed = re.fullmatch(r"(?s)(\w+)\s*\[(.*)\]", action)
        verb, rest = parsed.groups() if parsed else ("", "")
        if verb.lower() == "search":
            known = {topic.lower(): facts for topic, facts in self._trip.facts.items()}
            return _table(known.get(rest.strip().lower(), "That is none of the topics.")), 0, False, False, {}
        as_list = rest if rest.lstrip().startswith("[") else f"[{rest}]"
        plan = json.loads(AnswerFormat("json").extract(as_list) or "null")
        if verb.lower() != "submit" or not isinstance(plan, list) or not all(isinstance(day, dict) for day in plan):
            return "That is neither search[TOPIC] nor submit[PLAN] with a JSON list of days.", 0, False, False, {}
        found_faults = faults(self._trip, plan)
        broken = [fault for fault in found_faults.values() if fault]
        info = {
            "success": not broken,
            "progress": 1 - len(broken) / len(found_faults),
            "feedback": " ".join(dict.fromkeys(broken)),
        }
        return "Your plan is submitted.", float(not broken), True, False, info


def _table(facts: str | list[dict[str, Any]]) -> str:
    if isinstance(facts, str):
        return facts
    columns = [name for name in (facts[0] if facts else ()) if name not in _UNSHOWN]
    rows = [[fact[name] for name in columns] for fact in facts]
    return "\n".join(" | ".join(map(str, row)) for row in [columns, *rows])


environment = Agency
