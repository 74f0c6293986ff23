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
from metasearch.tasks.grids import Line, filled_cells, from_lines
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
            chosen_title = choose(name, "sheet", titles if chosen else tables, chosen)
            lines = _lines(book[chosen_title], None)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets every kind through from a damaged file
        raise InputError(f"{name} is not a readable workbook ({error}). Save it again, with no password.") from None
    width = max((len(cells) for _, cells in lines), default=0)
    check_width(name, width)
    margin = min((_first_filled(cells) for _, cells in lines), default=0)
    padded = [(row, cells + [""] * (width - len(cells))) for row, cells in lines]
    return from_lines(name, [(row, cells[margin:]) for row, cells in padded], "row", "")


def _first_filled(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell)


def _is_table(sheet: Any) -> bool:
    if sheet.sheet_state != "visible":
        return False
    wide_rows = [cells for _, cells in _lines(sheet, LOOKED_AT) if filled_cells(cells) > 1]
    return len(wide_rows) > 1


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
            whole_digits, decimals, percent = plain.groups("")
            width = len(f"{whole_digits}.{decimals}" if decimals else whole_digits)
            with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
                shown = decimal.Decimal(str(value)) * (100 if percent else 1)
                return f"{shown:0{width}.{len(decimals)}f}{percent}"
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str("" if value is None else value).replace("_x000D_", "").replace("\r\n", "\n").strip()
