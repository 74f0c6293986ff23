"""A benchmark's data: fetched from its publisher once, checked and cached, or found in the user's own folder."""

import hashlib
import importlib.util
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from metasearch.errors import InputError
from metasearch.runtime.serving import cache_folder
from metasearch.tasks.documents import json_values
from metasearch.tasks.tables import read_text


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    unpack: Sequence[str] = ()  # the files or folders to take, if it is an archive

    def fetch(self, folder: Path) -> None:
        import pooch

        pooch.get_logger().setLevel(logging.ERROR)
        name = self.url.rpartition("/")[2]
        unpack = None
        if self.unpack:
            unpacker = pooch.Unzip if name.endswith(".zip") else pooch.Untar
            unpack = unpacker(list(self.unpack))
        pooch.retrieve(self.url, f"sha256:{self.sha256}", name, folder, unpack)
        if unpack:
            (folder / name).unlink()


@dataclass(frozen=True)
class Checkout:
    """A folder of many files. Git checks them against the commit's id, which is their checksum."""

    url: str
    commit: str
    path: str

    def fetch(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as clone:
            for words in (
                ["init"],
                ["fetch", "--depth=1", self.url, self.commit],
                ["checkout", self.commit, "--", self.path],
            ):
                status = subprocess.run(["git", "-C", clone, *words], capture_output=True, text=True).returncode
                if status != 0:
                    raise OSError(f"git {words[0]} ended with status {status}")
            shutil.copytree(Path(clone, self.path), folder, dirs_exist_ok=True)


@dataclass(frozen=True)
class Published:
    source: str
    licence: str
    folder: str = ""  # its name in a --data-dir that holds several tasks
    files: Sequence[Download | Checkout] = ()
    extra: tuple[str, str] | None = None  # the extra that installs its engine, and that engine's module
    needs: str = ""  # anything else
    unverified: str = ""  # what has not been checked against the real thing

    @property
    def install_command(self) -> str:
        return f"pip install 'metasearch-agents[{self.extra[0]}]'" if self.extra else ""

    @property
    def installed(self) -> bool:
        return not self.extra or importlib.util.find_spec(self.extra[1]) is not None

    def locate(self, data_dir: str | None, notify: Callable[[str], None]) -> Path:
        if data_dir is None:
            return self._cached(notify)
        root = Path(data_dir)
        if not root.is_dir():
            raise InputError(f"--data-dir {data_dir} is not a folder. Check the path, or leave the flag out.")
        return next((path for path in (root / self.folder, *root.glob(f"*/{self.folder}")) if path.is_dir()), root)

    def _cached(self, notify: Callable[[str], None]) -> Path:
        """The folder gets its name only once it is whole."""
        version = hashlib.sha256(repr(self.files).encode()).hexdigest()[:8]
        folder = cache_folder() / "data" / f"{self.folder}-{version}"
        origin = self.source
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.exists():
                    notify(f"Downloading from {self.source} to {folder}. Its licence: {self.licence}.")
                    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
                        partial = Path(staging, "data")
                        partial.mkdir()
                        for file in self.files:
                            origin = file.url
                            file.fetch(partial)
                        partial.rename(folder)
        except (OSError, ValueError) as error:
            why = "its checksum is not the published one" if "known hash" in str(error) else type(error).__name__
            raise InputError(
                f"{origin} could not be fetched ({why}). Try again, or put its files in a folder and pass --data-dir."
            ) from None
        return folder


def from_github(repository: str, commit: str, path: str, sha256: str) -> Download:
    return Download(f"https://raw.githubusercontent.com/{repository}/{commit}/{path}", sha256)


def found_in(folder: Path, *patterns: str) -> list[Path]:
    """Try each pattern in turn, and return the files at any depth that match the first one to match any."""
    for pattern in patterns:
        if paths := sorted(folder.rglob(pattern)):
            return paths
    raise InputError(f"{folder} holds no {' or '.join(patterns)}. Pass --data-dir the folder with the task's files.")


def objects(path: Path) -> list[Any]:
    """The objects in a file that holds a JSON list, or JSONL."""
    values = [value for _, value in json_values(str(path), read_text(path))]
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def chosen(parts: Iterable[str], wanted: str) -> list[str]:
    """The parts that `wanted` names. It is what followed the colon in a name such as mgsm:de,fr, or empty for all."""
    known = sorted(set(parts))
    if not wanted:
        return known
    names = wanted.split(",")
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The task has no part {unknown[0]!r}. After the colon, name some of: {', '.join(known)}.")
    return [name for name in known if name in names]
