"""Notice a design that holds training rows in its code. Such a design may have memorised more than it has learnt."""

import ast
from collections.abc import Mapping, Sequence

from metasearch.design import Design, DesignError
from metasearch.design.source import parse
from metasearch.runtime.recall import input_key
from metasearch.tasks import Row

SHORTEST_INPUT = 12  # characters; a shorter one may be in a prompt by chance


def copied_rows(design: Design, rows: Sequence[Row]) -> int:
    """How many of `rows` have both their input and their target among the design's constants."""
    constants = [node.value for node in ast.walk(parse(design.source)) if isinstance(node, ast.Constant)]
    text = input_key(" ".join(map(str, constants)))
    return sum(
        len(row.input) >= SHORTEST_INPUT and input_key(row.input) in text and input_key(row.target) in text
        for row in rows
    )


def check_no_held_out_rows(design: Design, splits: Mapping[str, Sequence[Row]]) -> None:
    """For designs from the user, whose author may have seen the whole file."""
    if rows := copied_rows(design, [*splits["validation"], *splits["test"]]):
        raise DesignError(f"its code holds {rows} of the validation and test rows, which would flatter its score")
