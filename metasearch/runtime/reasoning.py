"""Some models write their reasoning into the reply, between think tags."""

import re

# A tag that touches a quote or a backtick is being talked about.
_THINK_TAG = re.compile(r"""(?<![`'"])<think>(?![`'"])|(?<![`'"])</think>(?!`(?!``)|['"][,)\s])""")
_CODE_FENCE = re.compile(r"^ *(?:```|~~~)", re.M)


def split_reasoning(content: str) -> tuple[str, str]:
    """The reasoning that a reply starts with, finished or not, and the rest. Tags further on are part of the rest."""
    content = content.strip()
    if content.startswith("<think>"):
        depth = 1
        for tag in re.compile("</?think>").finditer(content, 1):
            depth += 1 if tag[0] == "<think>" else -1
            if depth == 0:
                return content[: tag.end()], content[tag.end() :].strip()
        reasoning, closed, rest = content.rpartition("</think>")  # the reasoning spoke of an opening tag
        return (reasoning + closed, rest.strip()) if closed else (content, "")
    # Some chat templates end the prompt with the opening tag, so the reply holds only the closing one.
    first = _THINK_TAG.search(content)
    if first and first[0] == "</think>" and len(_CODE_FENCE.findall(content, 0, first.start())) % 2 == 0:
        return content[: first.end()], content[first.end() :].strip()
    return "", content
