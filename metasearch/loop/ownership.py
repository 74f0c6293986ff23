"""Take up a stored search, which no other process may then change."""

import contextlib
from collections.abc import Iterator

from metasearch.errors import InputError
from metasearch.home import Home
from metasearch.store import Run, Store


@contextlib.contextmanager
def owned_run(name: str | None, home: Home) -> Iterator[Run]:
    """The named or latest search, as it stands once no other process can change it."""
    with Store(home, create=False) as archive:
        run = archive.find(name)[0]
        if run.kind != "search":
            raise InputError(
                f"{run.id} was imported, and cannot go on here. Pass one of its designs to `search --start`."
            )
        with archive.sole_owner(run.id):
            yield archive.find(run.id)[0]
