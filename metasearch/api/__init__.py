"""What the commands do, apart from parsing flags and printing. Each function returns its command's JSON."""

from metasearch.api.designs import evaluate, export, read_design
from metasearch.api.machine import doctor
from metasearch.api.outside import add, brief
from metasearch.api.searches import dry_run, finish, resume, search

__all__ = ["add", "brief", "doctor", "dry_run", "evaluate", "export", "finish", "read_design", "resume", "search"]
