"""M3ToolEval: questions that take several tool calls, in five domains.

Its questions and tools are Python, which is loaded from the publisher's repository and runs unconfined. A tool of
theirs that would evaluate its argument is given arithmetic only. Wang et al. 2024.
"""

import ast
import contextlib
import copy
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metasearch.errors import InputError
from metasearch.runtime.tools import run_file
from metasearch.tasks.published import Checkout, Published, chosen

_FILES = Checkout(
    "https://github.com/xingyaoww/code-act", "d607f56c9cfe9e8632ebaf65dcaf2b4b7fe1c6f8", "scripts/eval/m3tooleval"
)
PUBLISHED = Published(
    "github.com/xingyaoww/code-act",
    "MIT",
    "m3tooleval",
    [_FILES],
    ("m3tool", "IPython"),
    unverified="against the real questions: it was tested on a model-written package with the same interface.",
)
INSTRUCTIONS = 'An action is one call of a tool with plain values, as in add(2, "x"). End with finish(your answer).'
METRIC = "success"
MAX_STEPS = 10
OUTPUT = 2000  # characters, as the publisher cuts it
_ARITHMETIC = re.compile(r"(?:max|min|sum|round|abs|[\d\s.,+\-/()\[\]]|\*(?!\s*\*)){1,500}")


def examples(folder: Path, part: str) -> Iterator[dict[str, Any]]:
    package = folder / "tasks" / "__init__.py"
    if not package.is_file():
        raise InputError(
            f"There is no {package}. Pass --data-dir the folder scripts/eval/m3tooleval of its repository."
        )
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):  # it prints the answers
        questions = list(run_file(package, neighbours=False).get_task_iterator())
    domains = chosen((question.name.partition("/")[0] for question in questions), part)
    for question in questions:
        if question.name.partition("/")[0] in domains:
            yield {"input": question.instruction, "question": question}


class Toolroom:
    def __init__(self, example: dict[str, Any]) -> None:
        self._question = example["question"]

    def reset(self) -> str:
        self._tools = copy.deepcopy(dict(self._question.tools))  # the browser's tools hold state
        return "Tools:\n" + "\n".join(
            " ".join(f"{t.fn_signature}: {t.description}".split()) for t in self._tools.values()
        )

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        finished = re.fullmatch(r"finish\((.*)\)", action, re.S)
        if not finished:
            return self._call(action)[:OUTPUT], 0, False, False, {}
        right = self._question.check_answer(re.sub(r"""^(["'])(.*)\1$""", r"\2", finished[1].strip()))
        feedback = f"The answer was {self._question.expected_output!r}."
        return "Your answer is recorded.", float(right), True, False, {"feedback": feedback}

    def _call(self, action: str) -> str:
        try:
            call = ast.parse(action, mode="eval").body
            if not isinstance(call, ast.Call) or ast.unparse(call.func) not in self._tools:
                return "That is no call of one of the tools."
            function = self._tools[ast.unparse(call.func)].function
            args = [ast.literal_eval(value) for value in call.args]
            named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            evaluates = {"eval", "exec"} & set(getattr(getattr(function, "__code__", None), "co_names", ()))
            if evaluates and not all(_is_arithmetic(str(value)) for value in (*args, *named.values())):
                return "That tool takes only arithmetic, without powers."
            return str(function(*args, **named))
        except Exception as error:
            return f"Error: {type(error).__name__}: {error}"


def _is_arithmetic(text: str) -> bool:
    """Whether `text` is only arithmetic. It may not multiply a list, which could fill the memory."""
    if not _ARITHMETIC.fullmatch(text):
        return False
    operations = [node for node in ast.walk(ast.parse(text.strip())) if isinstance(node, ast.BinOp)]
    operands = [node for operation in operations for node in ast.walk(operation)]
    return not any(isinstance(node, ast.List | ast.Tuple) for node in operands)


environment = Toolroom
