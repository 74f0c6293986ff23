"""Each scorer compares an extracted answer with a target."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal

from metasearch.runtime.answers import as_number, plain
from metasearch.runtime.recall import input_key

TOLERANCE = Decimal("0.000001")


def exact(answer: str, target: str) -> float:
    """Equal but for case, spacing, enclosing quotes and a final full stop."""
    answer, target = (input_key(text).removesuffix(".").strip("\"'`*").removesuffix(".") for text in (answer, target))
    return float(answer == target)


def label(answer: str, target: str) -> float:
    return float(answer == target)


def number(answer: str, target: str) -> float:
    return float(bool(answer) and abs(Decimal(answer) - Decimal(as_number(target))) <= TOLERANCE)


def f1(answer: str, target: str) -> float:
    """The overlap of words, ignoring case, punctuation and English articles."""
    given, wanted = (
        Counter(word for word in plain(text).split() if word not in ("a", "an", "the")) for text in (answer, target)
    )
    return 2 * (given & wanted).total() / (given.total() + wanted.total()) if wanted else exact(answer, target)


SCORERS: dict[str, Callable[[str, str], float]] = {"exact": exact, "label": label, "number": number, "f1": f1}
