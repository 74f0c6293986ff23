"""Counting, sorting and arithmetic over a passage, scored by DROP's F1.

The development set, in the publisher's JSON or in the JSONL of OpenAI's simple-evals. Dua et al. 2019.
"""

import re
import string
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from metasearch.tasks.published import Download, Published, found_in, objects
from metasearch.tasks.scorers import first_paragraph

_FILE = Download(
    "https://s3-us-west-2.amazonaws.com/allennlp/datasets/drop/drop_dataset.zip",
    "39d2278a29fd729de301b111a45f434c24834f40df8f4ff116d864589e3249d6",
    ["drop_dataset/drop_dataset_dev.json"],
)
PUBLISHED = Published("allenai.org/data/drop", "CC BY-SA 4.0", "drop", [_FILE])
INSTRUCTIONS = "Answer the question about the passage with a number, a date or a few words. Separate several with ;"
METRIC = "f1"
MOST_SPANS = 12  # of an answer, that are matched


def examples(folder: Path) -> Iterator[dict[str, Any]]:
    for row in objects(found_in(folder, "drop_dataset_dev.json", "drop_v0_dev.jsonl*")[0]):
        if "ref_text" in row:
            answers = [row["completion"], *row["ref_text"].split("|")]
            yield {"input": row["context"].removesuffix("Answer:"), "answers": _distinct(answers)}
            continue
        for passage in row.values():
            for pair in passage["qa_pairs"]:
                answers = _distinct([_spelled(each) for each in (pair["answer"], *pair["validated_answers"])])
                if answers:
                    yield {"input": f"Passage: {passage['passage']}\nQuestion: {pair['question']}", "answers": answers}


def score(answer: str, target: str) -> float:
    """Spans are paired to the best effect. A pair whose target has numbers scores nothing unless it shares one."""
    given = [_words(span) for span in first_paragraph(answer).split(";")]
    wanted = [_words(span) for span in target.split(";")]

    @cache
    def best(index: int, free: frozenset[int]) -> float:
        if index == len(wanted):
            return 0
        totals = [best(index + 1, free)]
        for other in free:
            if gain := _f1(given[other], wanted[index]):
                totals.append(gain + best(index + 1, free - {other}))
        return max(totals)

    matched = frozenset(range(min(len(given), MOST_SPANS)))
    return round(best(0, matched) / max(len(given), len(wanted)), 2)


def _f1(given: set[str], wanted: set[str]) -> float:
    numbers = {word for word in wanted if _as_number(word)}
    if numbers and not numbers & given:
        return 0
    return 2 * len(given & wanted) / (len(given) + len(wanted)) if given or wanted else 1


def _words(span: str) -> set[str]:
    bare = (_as_number(word) or word.translate(_NO_PUNCTUATION) for word in re.split(r"[\s-]", span.lower()))
    return {_as_number(word) or word for word in bare} - {"", "a", "an", "the"}


_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _as_number(word: str) -> str:
    try:
        return str(float(word))
    except ValueError:
        return ""


def _spelled(answer: dict[str, Any]) -> str:
    date = " ".join(answer["date"].get(part, "") for part in ("day", "month", "year"))
    return str(answer["number"] or "; ".join(answer["spans"]) or date)


def _distinct(answers: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, answers))))
