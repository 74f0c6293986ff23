"""The two frames: the usual one, and the one for replies whose form the user's own prompt or schema sets."""

from functools import cache

from metasearch import content
from metasearch.design import Design, merge
from metasearch.design.source import Definition, definitions, digest, render


@cache
def frame_source(own_format: bool) -> str:
    usual = _shipped("frame.py")
    if not own_format:
        return usual
    own = [part for part in definitions(_shipped("own_format.py")) if not part.is_import]
    replacements = {part.binds: part for part in own}
    return render([replacements.get(part.binds, part) for part in definitions(usual)])


def reframed(design: Design, own_format: bool) -> Design:
    """`design` with one frame's functions in place of the other's. Those that were edited stay as they are."""
    wanted = {part.binds: part for part in definitions(frame_source(own_format))}
    other = {_digest(part) for part in definitions(frame_source(not own_format))}
    other -= set(map(_digest, wanted.values()))
    replacements = [wanted[part.binds] for part in definitions(design.source) if _digest(part) in other]
    return Design(merge(design.source, render(replacements))) if replacements else design


def _digest(part: Definition) -> str:
    return digest([part.node])


def _shipped(name: str) -> str:
    return (content.folder("search_spaces") / name).read_text(encoding="utf-8")
