"""Read a CSV, TSV, JSON or JSONL file into named cells of text. Nothing is retyped: 007 stays 007."""

import csv
import io
import json
import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from metasearch.errors import InputError
from metasearch.runtime.wire import well_formed

MAX_FILE_BYTES = 500_000_000
_DELIMITERS = ",\t;|"
_FORMATS = "CSV, TSV, JSON or JSONL"


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    records: list[dict[str, str]]  # every record has every column
    places: list[str]  # where each record is, such as "line 7"


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. A sample of its rows is enough.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: Path) -> Table:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip") or path.is_dir():
        raise InputError(f"{path} is not a {_FORMATS} file. Save or unpack the examples as one.")
    text = read_text(path)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    table = from_records(str(path), _json_records(path, text)) if is_json else _delimited(path, text)
    if not table.records:
        raise InputError(f"{path} has no rows. It needs one example per row, as {_FORMATS}.")
    return table


def from_records(name: str, records: Iterable[tuple[str, Any]]) -> Table:
    """A table of (place, object) pairs."""
    places, rows = [], []
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{name}, {place}: expected an object such as {{"input": "...", "target": "..."}}.')
        places.append(place)
        rows.append({_cell(key): _cell(value) for key, value in record.items()})
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return Table(name, columns, [dict.fromkeys(columns, "") | row for row in rows], places)


class _Spelled(float):
    """A JSON number that remembers its spelling, so that 1.10 stays 1.10."""

    def __init__(self, text: str) -> None:
        self.text = text


def _cell(value: object) -> str:
    if isinstance(value, _Spelled):
        return value.text
    if value is None or isinstance(value, str):
        return well_formed(value or "").replace("\r\n", "\n").strip()
    return well_formed(json.dumps(value, ensure_ascii=False))


def _json_records(path: Path, text: str) -> list[tuple[str, Any]]:
    """One list, one object that holds a list, or one object after another."""
    decoder = json.JSONDecoder(parse_float=_Spelled, parse_constant=lambda _: None, strict=False)
    values, position, line = [], 0, 1
    while True:
        start = position
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            break
        line += text.count("\n", start, position)
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            where, why = getattr(error, "lineno", line), getattr(error, "msg", "too deeply nested or too long")
            raise InputError(f"{path}, line {where}: not valid JSON ({why}). Mend or remove it.") from None
        values.append((f"line {line}", value))
        line, position = line + text.count("\n", position, end), end
    if len(values) == 1:
        whole = values[0][1]
        inner = whole.values() if isinstance(whole, dict) else ()
        lists = [part for part in inner if isinstance(part, list) and part and isinstance(part[0], dict)]
        if len(lists) > 1:
            raise InputError(f"{path} holds several lists of objects. Save the examples in a file of their own.")
        if lists or isinstance(whole, list):
            return [(f"item {index}", item) for index, item in enumerate(lists[0] if lists else whole, 1)]
    return values


def _delimited(path: Path, text: str) -> Table:
    csv.field_size_limit(MAX_FILE_BYTES)
    if text[:4].lower() == "sep=" and text[5:6] == "\n":  # Excel's hint
        delimiter, text = text[4], text[5:]
    else:
        preferred = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
        delimiter = max(preferred + _DELIMITERS, key=lambda candidate: _evenness(text[:200_000], candidate))
    lines = _lines(path, text, delimiter)
    # A title above the header fills fewer cells than the rows do.
    usual = Counter(sum(map(bool, cells)) for _, cells in lines).most_common(1)
    start = next((i for i, (_, cells) in enumerate(lines) if sum(map(bool, cells)) >= usual[0][0]), None)
    if start is None:
        return Table(str(path), [], [], [])
    if start and sum(map(bool, lines[start - 1][1])) > 1 and len(lines[start - 1][1]) == len(lines[start][1]):
        start -= 1 if not lines[start - 1][1][0] else 0  # a header over an unnamed index column
    header, body = lines[start][1], lines[start + 1 :]
    if _is_data(header, [cells for _, cells in body]):
        body = lines[start:]
        header = _choice_header([cells for _, cells in body]) or [""] * len(header)
    _check_no_rows_swallowed(path, body, delimiter)
    columns = [name or str(number) for number, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}. Rename one.")
    records, places = [], []
    for line, cells in body:
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns. "
                f"Put quotes round any cell that holds {delimiter!r}."
            )
        if cells != header:
            records.append(dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False)))
            places.append(f"line {line}")
    return Table(
        str(path), [name for name in columns if name in header or any(r[name] for r in records)], records, places
    )


def _evenness(text: str, delimiter: str) -> float:
    """The share of rows that have the usual number of cells, if that is two or more."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(cells) for cells in reader if cells)
    width, count = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    return count / widths.total() if width > 1 else 0


def _lines(path: Path, text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line where it starts."""
    # Spreadsheets quote whole cells. In other tab-separated files a quotation mark is just text.
    cells = text.replace("\n", "\t").split("\t") if delimiter == "\t" else []
    literal = any(c.startswith('"') and '"' in c[1:].replace('""', "").rstrip()[:-1] for c in cells)
    quoting: Any = csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    lines, line = [], 1
    for row in reader:
        if any(cell.strip() for cell in row):
            lines.append((line, [cell.strip() for cell in row]))
        line = reader.line_num + 1
    line, last = lines.pop()
    if last != ["\0"]:  # the end marker was swallowed by a cell
        raise InputError(f"{path}, line {line}: a quotation mark is never closed. Close it, or write it twice.")
    return lines


def _is_data(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row is an example and not a header: its last cell is a number or recurs below."""
    below = [cells[len(first) - 1] for cells in rest if len(cells) >= len(first) and cells != first]
    return bool(first[-1]) and (first[-1] in below or first[-1].strip("-$").replace(".", "").replace(",", "").isdigit())


def _choice_header(rows: list[list[str]]) -> list[str]:
    """Names for rows that hold a question, its options and the right option's letter; else none."""
    letters = list(string.ascii_uppercase[: len(rows[0]) - 2])
    is_choice = len(letters) > 1 and all(cells[-1] in letters for cells in rows)
    return ["question", *letters, "answer"] if is_choice else []


def _check_no_rows_swallowed(path: Path, body: list[tuple[int, list[str]]], delimiter: str) -> None:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    labels = {cells[-1] for _, cells in body if cells[-1] and not cells[-1].isdigit()}
    for line, cells in body:
        inner = [part.split(delimiter) for part in cells[0].split("\n")[:-1]]
        if inner and all(len(parts) == len(cells) > 1 and parts[-1].strip() in labels for parts in inner):
            raise InputError(
                f"{path}, line {line}: a quotation mark joins {len(inner) + 1} rows into one cell. "
                "Remove it, or save the file as JSON if that is one example."
            )
