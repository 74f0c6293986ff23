"""Run the user's own Python. What it raises is shown with its own traceback, and none of ours."""

import contextlib
import hashlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from metasearch.errors import InputError, Stop

_PACKAGE = Path(__file__).parents[1]


@contextlib.contextmanager
def reporting(what: str, advice: str = "Mend it.", passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, (InputError, Stop, *passing)):
            raise
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not _is_ours(Path(frame.filename))]
        raise InputError(f"{what}:\n\n{''.join(report.format())}\n{advice}") from error


def _is_ours(path: Path) -> bool:
    return path.is_relative_to(_PACKAGE) or path.name == "contextlib.py"


def code_digest(path: str | Path) -> str:
    """Stored with a run, so that one is never resumed with another scorer."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
