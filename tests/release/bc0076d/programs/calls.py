"""A design that makes each kind of text request, and replies with all that it was told. It is model-written."""

TUNING = {"advised": {"advice": "Count slowly.", "demos": [["Is it a word?", "Answer: 1"]]}}


def advised(ctx):
    return ctx.llm(ctx.task, system=ctx.instructions, temperature=0)


def workflow(ctx):
    row = ctx.recall(ctx.task, 1)[0]
    conversation = [
        {"role": "user", "content": row.input},
        {"role": "assistant", "content": f"Answer: {row.target}"},
        {"role": "user", "content": f"Encore, s'il vous plaît : {ctx.task}"},
    ]
    replies = [
        ctx.llm(ctx.task),
        ctx.llm(ctx.task, system=ctx.instructions, temperature=0),
        ctx.llm(ctx.task, system=ctx.instructions, temperature=0),
        ctx.llm(conversation, temperature=0, max_tokens=50),
        ctx.llm(ctx.task, temperature=0, model=ctx.models[0]),
        ctx.once("aside", lambda: ctx.llm(f"Aside: {ctx.task}", temperature=0)),
        advised(ctx),
        *ctx.map(lambda word: ctx.llm(f"{word}: {ctx.task}", temperature=0), ["First", "Second"]),
        *ctx.sample(ctx.task, 2),
    ]
    return "\n".join([*replies, "Answer: -1"])
