"""The metrics. Those that need a sandbox, a model or an environment are scored in `evaluation`."""

import inspect
import json
import numbers
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from metasearch.errors import InputError
from metasearch.runtime.answers import as_number, plain
from metasearch.runtime.recall import input_key
from metasearch.tasks.user_code import reporting

TOLERANCE = Decimal("0.000001")
FEEDBACK_CHARACTERS = 4000
MEND = "Mend it and run the command again. No score was stored for that row, and finished calls are cached."
_CLOSE = 'End your reply with a line that starts with "Answer:".'
_ACT = 'Take one action in each reply, and end it with a line that starts with "Answer:" and gives that action.'


class Grade(NamedTuple):
    score: float  # from 0 to 1
    feedback: str = ""  # for the meta-agent


def exact(answer: str, target: str) -> Grade:
    """Equal but for case, spacing, enclosing quotes, a final full stop and any further paragraph."""
    given = _normalised(answer)
    wanted = _normalised(target)
    if wanted in (given, _normalised(first_paragraph(answer))):
        return Grade(1.0)
    return Grade(0.0, "The target is there, with added words." if wanted in given else "")


def _normalised(text: str) -> str:
    return input_key(text).removesuffix(".").strip("\"'`*").removesuffix(".")


def first_paragraph(answer: str) -> str:
    return answer.partition("\n\n")[0]


def label(answer: str, target: str) -> Grade:
    return Grade(float(answer == target), "" if answer else "The reply names no option, or several.")


def number(answer: str, target: str) -> Grade:
    if not answer:
        return Grade(0.0, "The reply holds no number.")
    return Grade(float(abs(Decimal(answer) - Decimal(as_number(target))) <= TOLERANCE))


def f1(answer: str, target: str) -> Grade:
    """The overlap of words, ignoring case, punctuation and English articles."""
    wanted = _word_counts(target)
    return overlap(_word_counts(answer), wanted) if wanted else exact(answer, target)


def _word_counts(text: str) -> Counter[str]:
    return Counter(word for word in plain(text).split() if word not in ("a", "an", "the"))


def overlap(given: Counter[str], wanted: Counter[str]) -> Grade:
    faults = {"Missing": wanted - given, "Not wanted": given - wanted}
    feedback = " ".join(f"{kind}: {' '.join(list(words)[:20])}." for kind, words in faults.items() if words)
    return Grade(2 * (given & wanted).total() / (given.total() + wanted.total() or 1), feedback)


def json_fields(answer: str, target: str) -> Grade:
    """The share of the target's fields that the answer has right. A list is one field."""
    if not answer:
        return Grade(0.0, "The reply holds no JSON.")
    parsed = json.loads(answer)
    wanted = dict(fields(json.loads(target)))
    mistakes = [
        f"{'.'.join(path) or 'It'} is {json.dumps(_field_at(parsed, path))}, not {json.dumps(wanted[path])}."
        for path in wrong_fields(parsed, json.loads(target))
    ]
    return Grade(1 - len(mistakes) / len(wanted), " ".join(mistakes))


def wrong_fields(answer: Any, target: Any) -> list[tuple[str, ...]]:
    return [path for path, value in fields(target) if not _same(_field_at(answer, path), value)]


def _field_at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def fields(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and value and len(path) < 50:
        for key, part in value.items():
            yield from fields(part, (*path, key))
    else:
        yield path, value


def _same(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_same, given, wanted))
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_same(given.get(key), part) for key, part in wanted.items())
    if wanted is None or isinstance(wanted, bool) or not isinstance(given, str | int | float):
        return given is wanted
    if isinstance(wanted, str) or not as_number(str(wanted)):
        return bool(exact(str(given), str(wanted)).score)
    return bool(number(as_number(str(given)), str(wanted)).score)


class Metric(NamedTuple):
    kind: str  # of answer
    request: str  # added to the task's description. {} stands for the labels or fields
    compare: Callable[[str, str], Grade] | None = None

    @property
    def request_beside_schema(self) -> str:
        """What the request says of the answer, without what it says of the reply's form."""
        if self.kind in ("json", "code", "reply"):
            return ""
        return self.request.removesuffix(_CLOSE).strip()


METRICS = {
    "exact": Metric("text", f"The answer must be exact, with no added words. {_CLOSE}", exact),
    "label": Metric("label", f"The answer is one of: {{}}. {_CLOSE}", label),
    "number": Metric("number", f"The answer is a number. {_CLOSE}", number),
    "choice": Metric("choice", f"The answer is the letter of one option. {_CLOSE}", label),
    "f1": Metric("text", f"Keep the answer to what was asked. {_CLOSE}", f1),
    "math": Metric("math", f"The answer is a number or an expression, in LaTeX. {_CLOSE}"),
    "json": Metric("json", f"The answer is JSON{{}}. {_CLOSE}", json_fields),
    "tests": Metric("code", "The answer is Python code. Give all of it in one ```python block."),
    "judge": Metric("reply", 'If you think aloud first, start the reply itself with "Answer:" on a new line.'),
    "success": Metric("action", _ACT),
    "progress": Metric("action", _ACT),
    "custom": Metric("text", _CLOSE),
}


class OwnScorer:
    """The user's `function(answer, target)`. If it has a parameter `example`, it gets the whole row too."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self._function = function
        try:
            signature = inspect.signature(function)
            self.wants_example = "example" in signature.parameters
            keywords: dict[str, Any] = {"example": {}} if self.wants_example else {}
            signature.bind("", "", **keywords)
        except (TypeError, ValueError):
            raise InputError(f"The scorer {name} must be a function that takes (answer, target).") from None

    def __call__(self, answer: str, target: str, example: Mapping[str, Any] | None) -> Grade:
        asked = f"the answer {answer[:200]!r} with the target {target[:200]!r}"
        keywords = {"example": example} if self.wants_example else {}
        with reporting(f"The scorer {self.name} raised on {asked}", MEND):
            result = self._function(answer, target, **keywords)
        score = result
        feedback = ""
        if isinstance(result, tuple | list) and len(result) == 2:
            score, feedback = result
        if getattr(score, "shape", None) == ():  # a numpy scalar: numpy's bool does not count as a number
            score = score.item()
        if not isinstance(score, numbers.Real | Decimal) or not 0 <= float(score) <= 1:
            raise InputError(
                f"The scorer {self.name} returned {repr(result)[:200]} for {asked}. "
                "It must return a number from 0 to 1, or that and a line of feedback. " + MEND
            )
        return Grade(float(score), str(feedback or ""))
