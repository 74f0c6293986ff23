from typing import Any, Literal

from search_spaces.frame import answer, opening

COST = 1.1


def workflow(ctx: Any, *, form: Literal["question", "order"] = "question") -> str:
    """Say again, after the input, what is wanted."""
    return answer(ctx, opening(ctx, "Which label fits?" if form == "question" else "Give only the label."))
