"""What this machine can do."""

import os
import platform
from dataclasses import asdict
from typing import Any

from metasearch import __version__
from metasearch.models.weights import DEFAULT_REPO, cached_file
from metasearch.runtime.pipe import EpisodeLimits
from metasearch.sandbox.checks import confined_sandbox, cure
from metasearch.sandbox.launch import Unavailable


def doctor() -> dict[str, Any]:
    """Runs the sandbox's self-check. Calls no model, and gives only the names of keys."""
    try:
        sandbox, stopped = confined_sandbox()
        with sandbox:
            found = {"confined": True, "method": sandbox.launcher.method, "stopped": stopped, "problem": None}
    except Unavailable as why:
        found = {"confined": False, "method": None, "stopped": {}, "problem": f"{why}. {cure()}"}
    return {
        "version": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}",
        "sandbox": found | {"limits": asdict(EpisodeLimits())},
        "embedded_model": {"name": DEFAULT_REPO, "downloaded": cached_file(DEFAULT_REPO).exists()},
        "keys": sorted(name for name, value in os.environ.items() if name.endswith("_API_KEY") and value),
    }
