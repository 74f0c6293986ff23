"""Where the embedded model's files are, and how an export finds its server."""

import os
from pathlib import Path
from urllib.parse import quote


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metasearch"


def served_file(model: str) -> Path:
    """Where `metasearch serve` leaves its address and key while it runs, for its user's exports to find."""
    return cache_folder() / "serving" / f"{quote(model, safe='')[-200:]}.json"


def bypass_proxy_for_loopback() -> None:
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if "127.0.0.1" not in listed and listed != "*":
        os.environ["no_proxy"] = f"{listed},127.0.0.1".lstrip(",")
