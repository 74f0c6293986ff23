import re
from collections import Counter
from typing import Any, Literal

from search_spaces.frame import answer, majority, opening, with_note

COST = 8

TEAM = ("generalist", "mathematician", "programmer", "scientist")

Round = dict[str, dict[str, Any]]  # by agent: its reply, its answer, and its ratings of the round before


def workflow(ctx: Any, *, rounds: Literal[2, 3, 4] = 3) -> str:
    """A team answers in rounds, rating each other's last replies, and stops once over two thirds agree."""
    return majority(ctx, [said["reply"] for said in deliberate(ctx, TEAM, rounds)[-1].values()])


def deliberate(ctx: Any, team: tuple[str, ...], rounds: int) -> list[Round]:
    record: list[Round] = []
    active, before = list(team), dict[str, str]()
    for number in range(rounds):
        if number == 2 and len(active) > 3:
            active = best_two(ctx, before)
            before = {name: before[name] for name in active}
        record.append({})
        for name in active:
            record[-1][name] = take_turn(ctx, name, before)
            agreeing = Counter(said["answer"] for said in record[-1].values() if said["answer"])
            if max(agreeing.values(), default=0) > 2 * len(active) // 3:
                return record
        before = {name: said["reply"] for name, said in record[-1].items()}
    return record


def take_turn(ctx: Any, name: str, before: dict[str, str]) -> dict[str, Any]:
    request = "Give your reasons briefly, then the answer."
    if before:
        request = f'{numbered(before)}\n\nFirst rate each reply from 1 to 5, as in "Ratings: 2, 5". {request}'
    reply = answer(ctx, with_note(opening(ctx, request), f"You are an experienced {name}."))
    line = re.search(r"Ratings\W*?:([^\n]*)", reply, re.I)
    given = [int(digit) for digit in re.findall(r"\b[1-5]\b", line[1])] if line else []
    ratings = dict(zip(before, given if len(given) == len(before) else [1] * len(before), strict=True))
    reply = reply.replace(line[0], "").strip() if line and before else reply
    return {"reply": reply, "answer": ctx.extract(reply).casefold(), "ratings": ratings}


def best_two(ctx: Any, replies: dict[str, str]) -> list[str]:
    choice = ctx.llm(f"{ctx.task}\n\n{numbered(replies)}\n\nWhich two are best? Give their numbers.", temperature=0)
    names = {str(number): name for number, name in enumerate(replies, 1)}
    return list(dict.fromkeys([*(names[n] for n in re.findall(r"\d+", choice) if n in names), *replies]))[:2]


def numbered(replies: dict[str, str]) -> str:
    return "\n\n".join(f"Reply {number}:\n{reply}" for number, reply in enumerate(replies.values(), 1))
