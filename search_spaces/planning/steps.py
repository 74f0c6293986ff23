from typing import Any, Literal

COST = 3


def planning(ctx: Any, *, most: Literal[2, 3, 5] = 3) -> str:
    """One call lists the steps to take, without taking them."""
    request = f"List at most {most} short steps that would solve this. Do not carry them out."
    return str(ctx.llm(f"{ctx.task}\n\n{request}", system=ctx.instructions, temperature=0))
