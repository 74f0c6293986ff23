"""A design's prompt: read it, rewrite it, and hold on to the passages that the user marked to keep."""

import re
from collections.abc import Sequence

from metasearch.design import Design
from metasearch.design.constants import assigned, constant
from metasearch.design.edit import REWRITTEN_PROMPT
from metasearch.space.program_design import is_program
from metasearch.space.program_parts import texts_of
from metasearch.space.space import GUIDANCE

_KEEP_TAG = re.compile(r"</?keep>", re.I)


def prompt_of(design: Design, instructions: str) -> str:
    """What `ctx.instructions` holds for this design, on a task with these instructions."""
    return str(constant(design.source, REWRITTEN_PROMPT, "")) or instructions


def all_prompts(design: Design, instructions: str) -> str:
    """The design's prompt. For a program, all the texts that a design may rewrite."""
    return "\n\n".join(texts_of(design).values()) if is_program(design) else prompt_of(design, instructions)


def with_prompt(design: Design, prompt: str, instructions: str) -> Design:
    """`design` with another prompt. With the task's own instructions, it is the design that has no rewritten one."""
    text = without_tags(prompt).strip()
    return assigned(design, REWRITTEN_PROMPT, "" if text == instructions else text)


def differ_only_in_prompt(first: Design, second: Design) -> bool:
    """Guidance counts as a part of the prompt."""
    blanked = {assigned(assigned(each, REWRITTEN_PROMPT, ""), GUIDANCE, "").id for each in (first, second)}
    return len(blanked) == 1


def reads_prompt(design: Design) -> bool:
    """Whether a rewritten prompt could change what the design sends."""
    return ".instructions" in design.source


def without_tags(text: str) -> str:
    return _KEEP_TAG.sub("", text)


def with_tags(prompt: str, kept: Sequence[str]) -> str:
    for passage in kept:
        prompt = prompt.replace(passage, f"<keep>{passage}</keep>", 1)
    return prompt


def missing_passages(text: str, kept: Sequence[str]) -> list[str]:
    return [passage for passage in kept if passage not in text]
