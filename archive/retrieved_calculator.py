import ast
import operator
import re
from collections.abc import Callable
from typing import Any, Literal


Messages = list[dict[str, str]]


def with_examples(messages: Messages, rows: list[Any], worked: bool) -> Messages:
    """A conversation with solved training rows as earlier turns, after the instructions."""
    turns = []
    for row in rows:
        reply = f"{row.solution if worked else ''}\nAnswer: {row.target}".strip()
        turns += [{"role": "user", "content": row.input}, {"role": "assistant", "content": reply}]
    return [messages[0], *turns, *messages[1:]]


def memory(
    ctx: Any,
    messages: Messages,
    *,
    k: Literal[1, 2, 3, 5, 8] = 3,
    nearest: Literal["last", "first"] = "last",
    worked: Literal[True, False] = True,
) -> Messages:
    """Show the solved examples that are most like this task."""
    rows = ctx.recall(ctx.task, k, worked=worked)
    return with_examples(messages, rows[::-1] if nearest == "last" else rows, worked)


OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def calculate(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -calculate(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return float(OPERATIONS[type(node.op)](calculate(node.left), calculate(node.right)))
    raise ValueError("not arithmetic")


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


def follow_up(messages: Messages, reply: str, request: str) -> Messages:
    """A conversation continued by the model's reply and a further request."""
    return [*messages, {"role": "assistant", "content": reply or "..."}, {"role": "user", "content": request}]


def with_note(messages: Messages, note: str) -> Messages:
    """A conversation whose instructions end with `note`."""
    return [{"role": "system", "content": f"{messages[0]['content']}\n\n{note}"}, *messages[1:]]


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


def answer(ctx: Any, messages: Messages, temperature: float = 0) -> str:
    """The model's next reply in a conversation, made with the design's memory and tools."""
    return tools(ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), temperature=temperature))


GUIDANCE = ""


def planning(ctx: Any) -> str:
    """No plan."""
    return ""


def opening(ctx: Any, request: str = "") -> Messages:
    """The start of a conversation: the instructions, then the task with its plan and a request."""
    plan = planning(ctx)
    question = [ctx.task, plan and f"Plan:\n{plan}", request]
    return [
        {"role": "system", "content": f"{ctx.instructions}\n\n{GUIDANCE}".strip()},
        {"role": "user", "content": "\n\n".join(filter(None, question))},
    ]


def workflow(ctx: Any) -> str:
    """Ask once."""
    return answer(ctx, opening(ctx))
