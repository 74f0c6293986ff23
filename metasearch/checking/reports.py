"""A check as JUnit XML, and as Markdown."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from metasearch.errors import InputError
from metasearch.output import check_writable, write_over
from metasearch.wording import check as words

LISTED_ROWS = 50  # for each model
CELL_CHARACTERS = 200

_MARK = "<!-- metasearch check -->"
_XML_MARK = f'<?xml version="1.0" encoding="UTF-8"?>\n{_MARK}'
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(check: dict[str, Any]) -> str:
    """A suite for each model, and a case for each condition, so that the file fails just when the check does."""
    root = Element("testsuites", name="metasearch check")
    for model in check["models"]:
        name = f"{model['agent']['name']} on {model['agent']['model']}"
        suite = SubElement(root, "testsuite", name=name)
        finished = SubElement(suite, "testcase", classname=name, name="every row is scored")
        if check["status"] == "stopped":
            SubElement(finished, "error", message=words.headline(check))
        rows = "\n".join(_broken_lines(model))
        for condition in words.conditions(check, model):
            case = SubElement(suite, "testcase", classname=name, name=condition.name)
            if check["status"] == "stopped":
                SubElement(case, "skipped")
            elif condition.failed:
                SubElement(case, "failure", message=condition.finding).text = rows
        findings = [each.finding for each in words.conditions(check, model)]
        SubElement(suite, "system-out").text = "\n".join(filter(None, [*findings, *words.caveats(check), rows]))
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in counted.items()}
    indent(root)
    return _printable(f"{_XML_MARK}\n{tostring(root, encoding='unicode')}\n")


def markdown(check: dict[str, Any]) -> str:
    columns, rows = words.table(check)
    parts = [f"{_MARK}\n## {_as_text(words.headline(check))}"]
    if sentences := [*words.findings(check), *words.caveats(check)]:
        parts.append("\n".join(f"- {_as_text(sentence)}" for sentence in sentences))
    parts += [_as_text(words.scope(check)), _table(columns, rows, 2)]
    for model in (each for each in check["models"] if each["broken"]):
        columns, rows = words.broken_table(model, LISTED_ROWS)
        parts += [f"### {_as_text(words.broken_title(model, LISTED_ROWS))}", _table(columns, rows, len(columns))]
    return "\n\n".join(parts) + "\n"


class Report(NamedTuple):
    flag: str
    mark: str
    render: Callable[[dict[str, Any]], str]

    def check_writable(self, path: Path) -> None:
        self._naming_the_flag(lambda: check_writable(path, self.mark, "the report of a check"))

    def write(self, path: Path, check: dict[str, Any]) -> None:
        self._naming_the_flag(lambda: write_over(path, self.render(check), self.mark, "the report of a check"))

    def _naming_the_flag(self, job: Callable[[], None]) -> None:
        try:
            job()
        except InputError as error:
            raise InputError(str(error).replace("with -o", f"with {self.flag}")) from None


JUNIT = Report("--junit", _XML_MARK, junit)
MARKDOWN = Report("--markdown", f"{_MARK}\n", markdown)


def _broken_lines(model: dict[str, Any]) -> Iterator[str]:
    columns, rows = words.broken_table(model, LISTED_ROWS)
    if rows:
        yield words.broken_title(model, LISTED_ROWS)
    for row in rows:
        yield "; ".join(f"{column}: {_one_line(cell)}" for column, cell in zip(columns, row, strict=True) if cell)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], quoted: int) -> str:
    """The first `quoted` columns hold the user's or a model's text."""
    lines = [
        [_as_text(column.lstrip(">")) for column in columns],
        ["---:" if column.startswith(">") else "---" for column in columns],
        *([*map(_as_code, row[:quoted]), *map(_as_text, row[quoted:])] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _as_code(text: str) -> str:
    """In a code span, even an address or a mention stays text. A table takes the backslash off a bar."""
    line = _one_line(text).replace("\\|", "\\\u200b|").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if line else ""


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&#$!@])", r"\\\1", _printable(" ".join(text.split())))


def _one_line(text: str) -> str:
    line = _printable(" ".join(text.split()))
    return line if len(line) <= CELL_CHARACTERS else f"{line[: CELL_CHARACTERS - 1]}…"


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)
