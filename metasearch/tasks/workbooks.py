"""Read one sheet of an Excel workbook, with each cell as a CSV export would spell it."""

import datetime
import decimal
import io
import re
import warnings
import zipfile
from itertools import islice
from typing import Any

from metasearch.errors import InputError
from metasearch.tasks.grids import Line, from_lines
from metasearch.tasks.table import MAX_COLUMNS, Table, check_width, choose

LOOKED_AT = 50  # rows, to tell a table from a sheet of notes


def read(name: str, data: bytes, chosen: str | None, most_bytes: int) -> Table:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > most_bytes:
            raise InputError(f"{name} unpacks to over {most_bytes // 10**6} MB. A sample of its rows is enough.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            titles = [sheet.title for sheet in book.worksheets]
            tables = [title for title in titles if _is_table(book[title])] or titles[:1]
            lines = _lines(book[choose(name, "sheet", titles if chosen else tables, chosen)], None)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets every kind through from a damaged file
        raise InputError(f"{name} is not a readable workbook ({error}). Save it again, with no password.") from None
    width = max((len(cells) for _, cells in lines), default=0)
    check_width(name, width)
    margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in lines), default=0)
    return from_lines(name, [(row, (cells + [""] * width)[margin:width]) for row, cells in lines], "row", "")


def _is_table(sheet: Any) -> bool:
    return (
        sheet.sheet_state == "visible" and sum(sum(map(bool, cells)) > 1 for _, cells in _lines(sheet, LOOKED_AT)) > 1
    )


def _lines(sheet: Any, most: int | None) -> list[Line]:
    sheet.reset_dimensions()  # some writers state them wrongly
    lines = []
    for number, row in enumerate(islice(sheet.iter_rows(), most), 1):
        cells = [_text(cell.value, cell.number_format) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append((number, cells))
        if len(cells) > MAX_COLUMNS:  # it will be refused
            break
    return lines


def _text(value: object, form: str | None) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if plain := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", form or ""):  # such as 000, 0.00 or 0%
            whole, places, percent = len(plain[1]), len(plain[2] or ""), plain[3]
            with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
                shown = decimal.Decimal(str(value)) * (100 if percent else 1)
                return f"{shown:0{whole + places + bool(places)}.{places}f}{percent}"
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str("" if value is None else value).replace("_x000D_", "").replace("\r\n", "\n").strip()
