"""What the winner changes in the incumbent's prompt, cut to fit a screen."""

import textwrap
from collections.abc import Iterable
from typing import Any

from rich.console import Console

from metasearch.display.terminal import show_fields, text
from metasearch.wording import changed_thing, incumbent_name, lost_sentences
from metasearch.wording.verdict import CODE_HEADING

SHOWN_LINES = 16
SHOWN_SENTENCES = 4  # of those removed, and of those reworded
LONGEST_LINE = 240
_STYLES = {"+": "green", "-": "red"}


def show_prompt_change(out: Console, result: dict[str, Any]) -> None:
    change = result["prompt_change"]
    if not change:
        return
    lines = change["diff"].splitlines()
    lost = {"Removed": change["removed"], "Reworded": [each["before"] for each in change["reworded"]]}
    out.print(f"The winner's changes to {changed_thing(change)}:", style="bold")
    show_diff_lines(out, map(_shortened, lines[:SHOWN_LINES]))
    out.print(text(f"\n{lost_sentences(change, incumbent_name(result))}", "yellow" if any(lost.values()) else ""))
    for name, sentences in lost.items():
        for sentence in sentences[:SHOWN_SENTENCES]:
            show_fields(out, {name: _shortened(sentence)})
    too_many = len(lines) > SHOWN_LINES or any(len(sentences) > SHOWN_SENTENCES for sentences in lost.values())
    if too_many or any(len(line) > LONGEST_LINE for line in lines):
        out.print("This is only a part. The run's page in `browse` has it all, and so has --json.", style="dim")
    out.print()


def show_diff_lines(out: Console, lines: Iterable[str]) -> None:
    """Sentences are wrapped, further in than an unchanged line starts. Code comes last, and keeps its own lines."""
    wrapper = textwrap.TextWrapper(out.width, subsequent_indent="    ", break_on_hyphens=False)
    is_code = False
    for line in lines:
        is_code = is_code or line.startswith(CODE_HEADING)
        shown = wrapper.fill(line) if out.is_terminal and not is_code else line
        out.print(text(shown, _STYLES.get(line[:1], "dim")), soft_wrap=True)


def _shortened(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…"
