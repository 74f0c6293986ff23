"""Compare mathematical answers with math-verify. It evaluates what a model wrote, so it is confined like a design."""

import json

from metasearch.errors import Paused
from metasearch.runtime.pipe import EpisodeLimits
from metasearch.runtime.protocol import Job
from metasearch.sandbox.launch import Launcher
from metasearch.sandbox.sandbox import Sandbox
from metasearch.tasks.scorers import Grade

LIMITS = EpisodeLimits(seconds=10)
LONGEST_ANSWER = 2000

_COMPARE = r"""
import json, logging, re
from math_verify import parse, verify

logging.disable()

def read(text):
    is_prose = re.search(r"(?<!\\)\$|\\[(\[]|(?<![\\{a-z])[a-z]{2,} [a-z]{2,} (?![^{]*})", text, re.I)
    return parse(text if is_prose else r"\boxed{" + text.rstrip(".") + "}", parsing_timeout=None)

def workflow(ctx):
    answer, target = json.loads(ctx.task)
    given = read(answer)
    return json.dumps([verify(read(target), given, timeout_seconds=None), any(type(x) is not str for x in given)])
"""
# The parser builds its tables as it goes, and every comparison starts from a copy of this process.
_WARM_UP = rf"""{_COMPARE}
for sample in (r"\frac{{1}}{{2}} + 3\sqrt{{2}} \pi", r"\left(-1, 2.5\right]", "2x^2 - 7x + 4i", "so it is 5"):
    verify(read("1"), read(sample), timeout_seconds=None)
"""


def maths_sandbox(launcher: Launcher) -> Sandbox:
    return Sandbox(launcher.with_libraries(_WARM_UP), LIMITS)


def equivalent(sandbox: Sandbox, answer: str, target: str) -> Grade:
    if answer.split() == target.split():
        return Grade(1.0)
    if not answer or len(answer) > LONGEST_ANSWER:
        return Grade(0.0, "The reply states no answer.")
    outcome = sandbox.run(Job(_COMPARE, json.dumps([answer, target])), lambda *_: None)
    if "ImportError" in outcome.error or "ModuleNotFoundError" in outcome.error:
        raise Paused(f"math-verify cannot be loaded in its sandbox: {outcome.error}")
    if outcome.status != "ok":
        return Grade(0.0, "The answer took too long, or too much memory, to compare with the target.")
    same, readable = json.loads(outcome.answer)
    return Grade(float(same), "" if same or readable else "The answer could not be read as mathematics.")
