"""Templates, which escape every value, and the files that pages need."""

import importlib.util
import json
import re
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from metasearch import __version__, wording
from metasearch.explain.comparisons import comparison_name
from metasearch.loop.outcome import advised, recommended
from metasearch.runtime.text import clipped

_HERE = Path(__file__).parent


def asset(name: str) -> Path:
    if name != "plotly.js":
        return _HERE / "static" / name
    spec = importlib.util.find_spec("plotly")  # only its script is used, so the package is never imported
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def shortened(text: str, most: int) -> str:
    """The start of a text. It is cut by characters, since many scripts put no spaces between words."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(_HERE / "templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    for function in (wording.percent, wording.dollars, wording.count, wording.cost, wording.duration, wording.points):
        environment.filters[function.__name__] = function
    environment.filters |= {
        "clipped": clipped,
        "shortened": shortened,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "with_code": _with_code,
        "code": _highlighted,
        "when": lambda seconds: time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)),
        "thousands": "{:,.0f}".format,
        "pretty": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {"version": __version__, "wording": wording, "comparison_name": comparison_name}
    environment.globals |= {"advised": advised, "recommended": recommended}
    return environment


def _with_code(sentence: str) -> Markup:
    """The terminal's sentences put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


@lru_cache(maxsize=64)
def _highlighted(source: str, language: str) -> Markup:
    """Pygments escapes the text that it marks up."""
    return Markup(highlight(source, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))
