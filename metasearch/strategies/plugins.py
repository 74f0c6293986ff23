"""Find a strategy by its name: a shipped one, an installed package's, or the user's own file."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import entry_points
from numbers import Real
from pathlib import Path
from random import Random
from typing import Any

from metasearch.design import Design, DesignError, check
from metasearch.errors import InputError
from metasearch.models.retries import RequestRefused
from metasearch.runtime.tools import run_file
from metasearch.space import Space
from metasearch.strategies import FORMER_NAMES, STRATEGIES, Entry, plain
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.meta_agent import Declined, MetaAgent
from metasearch.tasks.user_code import code_digest, reporting

GROUP = "metasearch.strategies"
MEND = "Mend it, then run `metasearch resume`."


def catalogue() -> dict[str, str]:
    """Each strategy's name and summary, found without loading any plug-in."""
    installed = {point.name: f"A plug-in: {point.value}" for point in entry_points(group=GROUP)}
    shipped = {name: entry.summary for name, entry in STRATEGIES.items()}
    return shipped | {name: summary for name, summary in installed.items() if current_name(name) not in shipped}


def listing() -> list[dict[str, str]]:
    """The catalogue as JSON. A former name is an entry too, since a script may look for it."""
    entries = []
    for name, summary in catalogue().items():
        entries.append({"name": name, "summary": summary})
        aliases = (former for former, current in FORMER_NAMES.items() if current == name)
        entries += [{"name": alias, "summary": f"A former name of {name}.", "alias_of": name} for alias in aliases]
    return entries


def current_name(name: str) -> str:
    return FORMER_NAMES.get(name, name)


def anchored_name(name: str) -> str:
    """The name with any file's path made absolute."""
    path, class_name = _in_file(name)
    if path is None:
        return name
    return f"{path.absolute()}:{class_name}" if class_name else str(path.absolute())


def code_of(name: str) -> str:
    """Text that changes when a strategy's own file does. Comparisons store it, so a new name does not change it."""
    path, class_name = _in_file(name)
    if path:
        return f"{code_digest(path)} {class_name}"
    return next((former for former, current in FORMER_NAMES.items() if current == name), name)


def strategy_named(name: str) -> Entry:
    if current_name(name) in STRATEGIES:
        return STRATEGIES[current_name(name)]
    path, class_name = _in_file(name)
    exists = path.is_file() if path else name in catalogue()
    if not exists:
        raise InputError(f"There is no strategy {name!r}. Pass one of {', '.join(catalogue())}, or a .py file.")
    with reporting(f"The strategy {name} cannot be loaded"):
        classes = _classes(path, class_name) if path else [entry_points(group=GROUP)[name].load()]
    if len(classes) != 1 or not hasattr(classes[0], "ask"):
        raise InputError(
            f"{name} must give one class with ask(history, rng), and gives {len(classes)}. "
            "Define one, or name it as in FILE.py:Class."
        )
    uses_meta = bool(getattr(classes[0], "uses_meta", True))
    return plain(lambda space, meta: _Guarded(name, classes[0], space, meta), "", uses_meta=uses_meta)


def _in_file(name: str) -> tuple[Path | None, str]:
    """Split FILE.py or FILE.py:Class into a path and a class name. Any other name has no path."""
    path = name
    class_name = ""
    if ".py:" in name:
        path, _, class_name = name.rpartition(":")
    if not path.endswith(".py"):
        return None, ""
    return Path(path), class_name


def _classes(path: Path, class_name: str) -> list[type]:
    """The file's classes that have `ask`: the one named, or without a name, all that the file itself defines."""
    module = run_file(path)
    members = inspect.getmembers(module, inspect.isclass)
    strategies = {name: member for name, member in members if hasattr(member, "ask")}
    if class_name:
        return [strategy for name, strategy in strategies.items() if name == class_name]
    return [strategy for strategy in strategies.values() if strategy.__module__ == module.__name__]


class _Guarded:
    """The loop trusts what a strategy proposes, so a plug-in's proposals are checked first."""

    def __init__(self, name: str, strategy_class: Callable[..., Any], space: Space, meta: MetaAgent) -> None:
        self._name = name
        with reporting(f"The strategy {name} cannot be built from (space, meta)", MEND):
            self._strategy = strategy_class(space, meta)

    def ask(self, history: History, rng: Random) -> Proposal | None:
        with reporting(f"The strategy {self._name} raised", MEND, passing=(Exhausted,)):
            try:
                proposal = self._strategy.ask(history, rng)
            except (DesignError, RequestRefused, Declined) as error:
                operator = Path(self._name).stem[:40]
                return Proposal(None, operator, (), str(error), declined=isinstance(error, Declined))
        if proposal is None:
            raise Exhausted("the strategy has nothing more to propose")
        if problem := _objection(proposal, history):
            raise InputError(f"The strategy {self._name} cannot be used: {problem}. {MEND}")
        return _checked(proposal, history)


def _objection(proposal: object, history: History) -> str:
    if not isinstance(proposal, Proposal) or not isinstance(proposal.design, Design | None):
        return f"ask must return Proposal(Design(source), operator) or None, and returned a {type(proposal).__name__}"
    if unknown := [parent for parent in proposal.parents if not isinstance(parent, str) or parent not in history.seen]:
        return f"a parent is the design_id of one of history.trials, and {repr(unknown[0])[:200]} is not"
    forecast = (number for number in (proposal.predicted, proposal.doubt) if number is not None)
    if not all(isinstance(number, Real) and 0 <= number <= 1 for number in forecast):
        return "`predicted` and `doubt` are numbers from 0 to 1"
    try:
        json.dumps(dict(proposal.notes), allow_nan=False)
    except (TypeError, ValueError) as error:
        return f"`notes` must be a dict that JSON can hold ({error})"
    return ""


def _checked(proposal: Proposal, history: History) -> Proposal:
    """The proposal as the archive will hold it. An invalid or repeated design is replaced by the reason."""
    notes = json.loads(json.dumps(dict(proposal.notes)))
    proposal = replace(proposal, operator=str(proposal.operator)[:40], rationale=str(proposal.rationale), notes=notes)
    try:
        if proposal.design:
            check(proposal.design.source)
            if proposal.design.id in history.seen:
                raise DesignError(f"it repeats design {proposal.design.id}")
    except DesignError as error:
        return replace(proposal, design=None, rationale=str(error))
    return proposal
