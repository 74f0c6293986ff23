import ast
import operator
import re
from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, follow_up, with_note

HELPS = ("number",)

OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, result: Literal["final", "shown"] = "final"
) -> str:
    """Work out the arithmetic in the reply. The last result is final, or all are shown to the model."""
    messages = with_note(messages, "Write the whole calculation as one expression. A calculator will work it out.")
    reply = llm(messages)
    sums = calculations(reply)
    if not sums:
        return reply
    if result == "final":
        return f"{reply}\nCalculator: {sums[-1][0]} = {sums[-1][1]}\nAnswer: {sums[-1][1]}"
    results = "\n".join(f"{expression} = {value}" for expression, value in sums)
    return llm(follow_up(messages, reply, f"The calculator says:\n{results}\nUse this to give the answer."))


def calculations(text: str) -> list[tuple[str, str]]:
    """Each arithmetic expression in `text`, with its value."""
    text = re.sub(r"×|\\times|\\cdot|(?<=[\d)] )x(?= [\d($])", "*", text.replace("÷", "/").replace("−", "-"))
    text = re.sub(r"[$€£]|(?<=\d),(?=\d{3}\b)|^ *- ", "", text, flags=re.M)
    found = []
    for candidate in re.findall(r"-?[\d(][\d.()+\-*/ ]{1,300}[\d)]", text):
        try:
            tree = ast.parse(candidate, mode="eval").body
            if isinstance(tree, ast.BinOp):
                found.append((candidate, f"{calculate(tree):.6f}".rstrip("0").rstrip(".")))
        except (SyntaxError, ValueError, ArithmeticError):
            continue
    return found


def calculate(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -calculate(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return float(OPERATIONS[type(node.op)](calculate(node.left), calculate(node.right)))
    raise ValueError("not arithmetic")
