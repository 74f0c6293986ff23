from typing import Any

from search_spaces.frame import answer, opening, with_note

COST = 2.5

ROLES = ("mathematician", "scientist", "engineer", "physician", "lawyer", "historian", "linguist", "support agent")


def workflow(ctx: Any) -> str:
    """One call routes the task to an expert, who answers it."""
    request = f"Who is best placed to answer this? Reply with one of: {', '.join(ROLES)}."
    choice = ctx.llm(f"{ctx.task}\n\n{request}", temperature=0).casefold()
    role = min((role for role in ROLES if role in choice), key=choice.index, default="generalist")
    return answer(ctx, with_note(opening(ctx), f"Answer as an experienced {role}."))
