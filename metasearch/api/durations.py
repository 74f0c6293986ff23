"""Times as users write them."""

import re

from metasearch.errors import InputError

Duration = str | float  # such as "10m", or seconds


def seconds_from(text: Duration | None, flag: str) -> float | None:
    """A duration such as 500ms, 90s, 10m or 1h30m."""
    if not isinstance(text, str):
        return text
    part = r"(\d+(?:\.\d+)?) *(ms|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) *"
    if not re.fullmatch(f"(?:{part})+", text.strip().lower()):
        raise InputError(f"{flag} {text!r} is not a duration. Give its unit, as in 90s, 10m or 1h30m.")
    units = {"ms": 0.001, "h": 3600, "m": 60, "s": 1}
    return sum(float(size) * units.get(unit, units[unit[0]]) for size, unit in re.findall(part, text.lower()))


def latency_from(text: Duration | None) -> float | None:
    """A bare number is seconds."""
    return seconds_from(f"{text}s" if isinstance(text, str) and text.strip()[-1:].isdigit() else text, "--max-latency")
