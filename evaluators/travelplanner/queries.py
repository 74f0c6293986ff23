"""What a query demands."""

import ast
import re
from dataclasses import dataclass
from typing import Any

_CUISINES = ("American", "Chinese", "French", "Indian", "Italian", "Mediterranean", "Mexican")
_HOUSE_RULES = {
    "children under 10": "children",
    "pets": r"\bpet",
    "smoking": "smok",
    "parties": "parties",
    "visitors": "visitors",
}
_ROOM_TYPES = {"not shared room": "no[nt].shared", "entire room": "entire rooms?", "private room": "private rooms?"}
_TRANSPORT = {"no flight": r"\bfl(?:ight|ying)", "no self-driving": r"\bdriv(?:e|ing)"}
_PARTY = r"(?:group|party) of (\w+)|for (\w+) (?:people|individuals)|(?:trip|plan|itinerary) for (two|three|a pair)"
_NUMBERS = {"two": "2", "three": "3", "a pair": "2"}


@dataclass(frozen=True)
class Trip:
    facts: dict[str, Any]  # the reference information, by topic
    days: int
    people: int
    budget: float
    wishes: dict[str, Any]  # by "house rule", "cuisine", "room type" and "transportation"; None where there is none

    @property
    def origin(self) -> str:
        return next(found[1] for topic in self.facts if (found := re.match("Self-driving from (.+) to ", topic)))

    @property
    def cities(self) -> list[str]:
        return [topic.removeprefix("Attractions in ") for topic in self.facts if topic.startswith("Attractions in ")]


def trip_from_columns(row: dict[str, Any], facts: dict[str, Any]) -> Trip:
    wishes = row["local_constraint"]
    wishes = ast.literal_eval(wishes) if isinstance(wishes, str) else wishes
    return Trip(facts, int(row["days"]), int(row["people_number"]), float(row["budget"]), wishes)


def trip_from_words(query: str, facts: dict[str, Any]) -> Trip:
    """For a copy that has only the text. The patterns cover the wordings of the 45 training queries."""

    def stated(patterns: dict[str, str]) -> str | None:
        return next((wish for wish, pattern in patterns.items() if re.search(pattern, query)), None)

    party_match = re.search(_PARTY, query)
    party = next(filter(None, party_match.groups())) if party_match else "1"
    wishes = {
        "house rule": stated(_HOUSE_RULES),
        "cuisine": [name for name in _CUISINES if name in query] or None,
        "room type": stated(_ROOM_TYPES),
        "transportation": stated(_TRANSPORT),
    }
    days = 1 + 2 * sum(topic.startswith("Attractions in ") for topic in facts)
    budget = float(re.findall(r"\$(\d[\d,]*)", query)[0].replace(",", ""))
    return Trip(facts, days, int(_NUMBERS.get(party, party)), budget, wishes)
