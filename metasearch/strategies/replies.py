"""Read a meta-agent's reply: a rationale and fenced Python."""

import re
import textwrap

from metasearch.design import DesignError
from metasearch.design.source import definitions

MAX_CHARACTERS = 150_000
PROSE_CHARACTERS = 6000
_FENCE = re.compile(
    r"^(?P<indent> *)(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)[^\n`]*\n"
    r"(?P<body>.*?)"
    r"^(?P=indent)(?P=fence)[ \t]*$",
    re.M | re.S,
)
_PYTHON_TAGS = ("", "py", "python", "python3")


def read_reply(text: str) -> tuple[str, list[str]]:
    """The rationale, and the blocks that define something, in order. Usage examples are left out."""
    if len(text) > MAX_CHARACTERS:
        raise DesignError(f"the reply has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    text = text.replace("\r\n", "\n")
    fenced = [match["body"] for match in _FENCE.finditer(text) if match["language"].lower() in _PYTHON_TAGS]
    blocks = []
    error = DesignError("the reply has no fenced python block that defines anything")
    for block in map(textwrap.dedent, fenced):
        try:
            parts = definitions(block)
        except DesignError as problem:
            if re.search(r"^def ", block, re.M):
                raise
            error = problem
            continue
        if any(part.binds for part in parts) and not any(_calls_workflow(part.uses, part.text) for part in parts):
            blocks.append(block)
    if not blocks:
        raise error
    rationale = " ".join(_FENCE.sub("", text).split())
    return rationale[:2000], blocks


def read_prose(text: str, truncated: bool) -> str:
    """The last fenced block, or else the whole reply. A reply that was cut off ends at its last whole sentence."""
    fenced = [match["body"] for match in _FENCE.finditer(text[:MAX_CHARACTERS].replace("\r\n", "\n"))]
    if fenced:
        return fenced[-1][:PROSE_CHARACTERS].strip()
    prose = text[:PROSE_CHARACTERS].strip()
    if not truncated:
        return prose
    sentence_ends = [match.end() for match in re.finditer(r"\.(?=\s)", prose)]
    return prose[: max(sentence_ends, default=0)]


def _calls_workflow(uses: tuple[str, ...], text: str) -> bool:
    return "ctx" in uses and "workflow" in uses and "def " not in text
