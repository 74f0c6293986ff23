"""Open a data file, whatever its format."""

import gzip
import re
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from metasearch.errors import InputError
from metasearch.tasks import documents, grids, layouts, workbooks
from metasearch.tasks.records import from_records
from metasearch.tasks.table import Table

MAX_FILE_BYTES = 500_000_000
_FORMATS = "CSV, TSV, xlsx, JSON, JSONL or YAML"
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".arrow", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst")


def read_table(path: Path, chosen: str | None = None) -> Table:
    """`chosen` names the sheet or list, in a file that has several."""
    name = str(path)
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in _UNREAD or path.is_dir():
        raise InputError(f"{path} is not a {_FORMATS} file. Save or unpack the examples as one.")
    if kind in (".xlsx", ".xlsm"):
        table = workbooks.read(name, _read_bytes(path), chosen, MAX_FILE_BYTES)
    else:
        table = _from_text(name, read_text(path), kind, chosen)
    if not table.records:
        raise InputError(f"{path} has no rows. It needs one example per row, as {_FORMATS}.")
    return layouts.recognised(table)


def _from_text(name: str, text: str, kind: str, chosen: str | None) -> Table:
    if kind in (".yaml", ".yml"):
        values = documents.yaml_values(name, text)
    elif kind in (".json", ".jsonl", ".ndjson") or (kind not in (".csv", ".tsv") and re.match(r'[\s\[]*\{\s*"', text)):
        values = documents.json_values(name, text)
    else:
        return grids.delimited(name, text)
    return from_records(name, documents.records(name, values, chosen))


def read_text(path: Path) -> str:
    data = _read_bytes(path)
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
                if len(data) <= MAX_FILE_BYTES:
                    return data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Fetch it again, or rename it.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    raise InputError(f"{path} holds over {MAX_FILE_BYTES // 10**6} MB. A sample of its rows is enough.")
