"""Two-hop questions over ten paragraphs, scored by the answer's F1.

The development set of the distractor setting, in the publisher's layout or Hugging Face's. Yang et al. 2018.
"""

import re
import string
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from metasearch.tasks.published import Download, Published, found_in, objects
from metasearch.tasks.scorers import Grade, first_paragraph, overlap

_FILE = Download(
    "http://curtis.ml.cmu.edu/datasets/hotpot/hotpot_dev_distractor_v1.json",
    "4e9ecb5c8d3b719f624d66b60f8d56bf227f03914f5f0753d6fa1b359d7104ea",
)
PUBLISHED = Published("hotpotqa.github.io", "CC BY-SA 4.0", "hotpotqa", [_FILE])
INSTRUCTIONS = "Answer the question from the paragraphs, with a few of their words, or with yes or no."
METRIC = "f1"


def examples(folder: Path) -> Iterator[dict[str, str]]:
    for row in objects(found_in(folder, "hotpot_dev_distractor*.json")[0]):
        context = row["context"]
        pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
        paragraphs = "\n\n".join(f"{title}: {''.join(sentences)}" for title, sentences in pairs)
        yield {"input": f"{paragraphs}\n\nQuestion: {row['question']}", "target": row["answer"]}


def score(answer: str, target: str) -> Grade:
    given = _words(first_paragraph(answer))
    wanted = _words(target)
    if given != wanted and any(words in (["yes"], ["no"], ["noanswer"]) for words in (given, wanted)):
        return Grade(0, "A yes or a no earns nothing unless it is the whole answer, and right.")
    return overlap(Counter(given), Counter(wanted))


def _words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(str.maketrans("", "", string.punctuation))).split()
