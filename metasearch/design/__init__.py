"""A design is one agent in one Python file. This package reads, checks and edits that text; it never runs it."""

from metasearch.design.checks import check, runs_code
from metasearch.design.edit import graft, merge
from metasearch.design.knobs import Knob, knobs, set_knob
from metasearch.design.source import Design, DesignError

__all__ = ["Design", "DesignError", "Knob", "check", "graft", "knobs", "merge", "runs_code", "set_knob"]
