import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

COST = 25

REWARDS = {"SUCCESS": 0.7, "FAIL": -0.3, "CONTINUE": 0.0}


@dataclass
class Turn:
    """One role's turn at a subtask, after the turns above it in the tree."""

    role: str
    text: str = ""
    label: str = ""
    visits: int = 0
    value: float = 0
    after: list["Turn"] = field(default_factory=list)


def planning(ctx: Any, *, subtasks: Literal[1, 2, 3] = 2, turns: Literal[3, 5, 8] = 5) -> str:
    """Restate the task and split it. Roles are invented for each part, and a tree search picks whose turn it is."""
    brief = ctx.llm(f"{ctx.task}\n\nRestate this as: goal, givens, form of the answer.", temperature=0)
    request = f"List at most {subtasks} subtasks, a numbered line each. Do not carry them out."
    notes = ""
    for subtask in items(ctx.llm(f"{ctx.task}\n\n{brief}\n\n{request}", temperature=0))[:subtasks] or [brief]:
        request = "Name two or three experts for this subtask, a numbered line each."
        roles = items(ctx.llm(f"Subtask: {subtask}\n\n{request}", temperature=0))[:3] or ["generalist"]
        root = searched(ctx, f"{ctx.task}\n\n{notes}Subtask: {subtask}", roles, turns)
        notes += f"{subtask}\n{best_line(root).text}\n\n"
    return notes.strip()


def searched(ctx: Any, work: str, roles: list[str], turns: int) -> Turn:
    root, answers = Turn("", visits=1), Counter[str]()
    for _ in range(turns):
        path = [root]
        while path[-1].visits and path[-1].label != "SUCCESS":
            node = path[-1]
            node.after = node.after or [Turn(role) for role in roles]
            path.append(max(node.after, key=lambda turn: upper_bound(turn, path[-1].visits)))
        if not (leaf := path[-1]).visits:
            before = "".join(f"\n\nThe {turn.role} wrote:\n{turn.text}" for turn in path[1:-1])
            leaf.text = ctx.llm(work + before, system=f"You are: {leaf.role}. Do the subtask.", temperature=0)
            verdict = ctx.llm(f"{work}\n\nWork:\n{leaf.text}\n\nSay SUCCESS, FAIL or CONTINUE.", temperature=0)
            leaf.label = next(iter(re.findall(rf"\b({'|'.join(REWARDS)})", verdict.upper())), "CONTINUE")
            answers[ctx.extract(leaf.text)] += 1
        for node in path:
            node.visits, node.value = node.visits + 1, node.value + REWARDS[leaf.label]
        if answers.total() >= 3 and any(found and 3 * count >= 2 * answers.total() for found, count in answers.items()):
            break
    return root


def upper_bound(turn: Turn, visits: int) -> float:
    return turn.value / turn.visits + 1.4 * math.sqrt(math.log(visits) / turn.visits) if turn.visits else math.inf


def best_line(node: Turn) -> Turn:
    visited = [turn for turn in node.after if turn.visits]
    return best_line(max(visited, key=lambda turn: (turn.value / turn.visits, turn.visits))) if visited else node


def items(text: str) -> list[str]:
    return re.findall(r"^\W*\d+[.):]\s*(.+)", text, re.M)
