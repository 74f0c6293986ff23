"""A module that uses the frame's other helpers. It is model-written."""

from search_spaces.frame import (
    answer,
    answer_by,
    follow_up,
    gist,
    majority,
    nearest,
    opening,
    situation,
    with_examples,
    with_note,
)

COST = 2


def workflow(ctx):
    """Answer twice, and vote."""
    rows = ctx.recall(situation(ctx), 2, worked=True)
    closest = nearest(ctx, ctx.task, [[gist(row.input)] for row in rows])[0]
    messages = with_examples(opening(ctx, "Be brief."), rows, True)
    messages = with_note(messages, f"The closest case is: {closest[0]}")
    first = answer(ctx, messages)
    second = answer_by(ctx, ctx.models[0], follow_up(messages, first, "Once more."), 0.7)
    return majority(ctx, [second, first])
