"""A module with a knob and no import from the frame. It is model-written."""

from typing import Literal

COST = 1.1


def planning(ctx, *, verb: Literal["Find", "Count"] = "Find"):
    """Name the part."""
    return f"{verb} {ctx.task.split()[3]}."
