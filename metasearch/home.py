"""Where an archive is: a folder for the runs' files, and the database, which is in that folder or on a server."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metasearch.errors import InputError

RUNS = Path("runs")
VARIABLE = "METASEARCH_DB"
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:([^:/@?]*)(?::[^@?]*)?@)?"
    r"((?:[^@/?:]*|\[[\w:]+\])(?::\d{1,5})?)(/[^@?]*)?(?:\?([^@]*))?"
)


@dataclass(frozen=True)
class Home:
    folder: Path
    db: str = field(default="", repr=False)  # a PostgreSQL URL, which may hold a password; empty for SQLite

    @classmethod
    def of(cls, runs_dir: "Home | str | os.PathLike[str]" = RUNS, db: str | None = None) -> "Home":
        """Without `db`, the environment may name one."""
        if isinstance(runs_dir, Home):
            return runs_dir
        db = os.environ.get(VARIABLE, "") if db is None else db
        if db and not (isinstance(db, str) and _URL.fullmatch(db)):
            raise InputError(  # the message does not quote the URL, which may hold a password
                f"--db and {VARIABLE} take a URL such as postgresql://USER@HOST/DATABASE. "
                "Put a password in PGPASSWORD, or write its @ as %40 and its ? as %3F."
            )
        return cls(Path(runs_dir), db)

    @property
    def file(self) -> Path:
        return self.folder / "archive.db"

    @property
    def exists(self) -> bool:
        return bool(self.db) or self.file.exists()

    @property
    def shown_db(self) -> str:
        """The URL without any password."""
        parts = _URL.fullmatch(self.db)
        if not parts:
            return ""
        user, host, name, query = parts.groups("")
        options = "&".join(each for each in query.split("&") if "password" not in each.partition("=")[0].lower())
        url = f"postgresql://{user}@{host}{name}" if user else f"postgresql://{host}{name}"
        return f"{url}?{options}" if options else url

    @property
    def flags(self) -> str:
        """The flags that a later command needs to use this archive too."""
        flags = ""
        if self.folder != RUNS:
            flags += f" --runs-dir {shlex.quote(str(self.folder))}"
        if self.db != os.environ.get(VARIABLE, ""):
            flags += f" --db {shlex.quote(self.shown_db)}"
        return flags

    def __str__(self) -> str:
        return self.shown_db or str(self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """A result that is pickled takes no password with it."""
        return Home, (self.folder, self.shown_db)

    def __deepcopy__(self, _: object) -> "Home":
        return self
