from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 6


def memory(ctx: Any, messages: Messages, *, k: Literal[3, 6] = 3, keep: Literal[1, 2] = 1) -> Messages:
    """Know similar solved examples by the model's summaries, and show in full those whose summary fits best."""
    rows = ctx.recall(ctx.task, k, worked=True)
    texts = [ctx.task, *(f"{row.input}\n{row.solution}" for row in rows)]
    request = "In at most six sentences, say what kind of problem this is and what it takes. Leave out the details."
    wanted, *keys = ctx.once(
        "summaries", lambda: ctx.map(lambda text: ctx.llm(f"{text}\n\n{request}", temperature=0), texts)
    )
    return with_examples(messages, [rows[index] for index in reversed(ctx.rank(wanted, keys)[:keep])], True)
