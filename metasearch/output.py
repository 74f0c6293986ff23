"""Write a file that the user named, without destroying one of theirs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from metasearch.errors import InputError


def write_over(path: Path, text: str, mark: str, what: str) -> None:
    """Only an earlier file of the same kind, which starts with `mark`, is replaced."""
    check_writable(path, mark, what)
    with _writing(path):
        path.write_text(text, encoding="utf-8", errors="replace")


def check_writable(path: Path, mark: str, what: str) -> None:
    with _writing(path):
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                if file.read(len(mark)) != mark.encode():
                    raise InputError(f"{path} exists and is not {what}. Choose another name with -o, or remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path with -o.") from None
