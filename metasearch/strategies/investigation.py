"""What an author may do before it commits to a child: list training rows, read one, and try a draft on a few.

The meta-model has these as tools, and an outside agent as commands. Neither can reach any other split through them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from metasearch.design import Design, DesignError
from metasearch.evaluation.training import TrainingEvaluator
from metasearch.runtime.messages import ToolCall, ToolSpec
from metasearch.runtime.text import clipped
from metasearch.store import Episode, Trial
from metasearch.strategies import briefs, failures

PAGE = 20
MAX_DRAFT_ROWS = 30
DRAFT_FAILURES = 12
DRAFT_SUCCESSES = 8
QUOTED_ROWS = 6
OUTCOMES = ("wrong", "right", "any")


def _tool(name: str, description: str, properties: dict[str, Any], required: Sequence[str] = ()) -> ToolSpec:
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": list(required)})


TOOLS = (
    _tool(
        "list_rows",
        f"List {PAGE} training rows with their targets, and the parent's answers where it has given any.",
        {
            "outcome": {"type": "string", "enum": list(OUTCOMES)},
            "contains": {"type": "string", "description": "Words that the input must all hold."},
            "offset": {"type": "integer"},
        },
    ),
    _tool("read_row", "Show the parent's whole trace on a training row.", {"row": {"type": "integer"}}, ["row"]),
    _tool(
        "try_draft",
        "Run a draft of your block on training rows, by default some failures and some successes.",
        {"draft": {"type": "string"}, "rows": {"type": "array", "items": {"type": "integer"}}},
        ["draft"],
    ),
)


class Draft(NamedTuple):
    """A draft beside its parent, on the same training rows."""

    episodes: list[Episode]
    fixed: list[int]
    broken: list[int]

    @property
    def text(self) -> str:
        wrong = [episode for episode in self.episodes if episode.score < 1 and episode.status != "refused"]
        wrong.sort(key=lambda episode: episode.position not in self.broken)
        summary = f"On {len(self.episodes)} rows it fixed {self.fixed or 'none'} and broke {self.broken or 'none'}."
        if wrong:
            summary += f" It gets {len(wrong)} wrong, such as these."
        return "\n\n".join([summary, *map(briefs.row_text, wrong[:QUOTED_ROWS])])


class Investigation:
    def __init__(self, evaluator: TrainingEvaluator, parent: Trial) -> None:
        self._evaluator = evaluator
        self._parent = parent
        self.drafted_rows = 0

    def list_rows(self, outcome: str = "any", contains: str = "", offset: int = 0) -> str:
        """Nothing is run, so `wrong` and `right` cover only the rows that the parent has tried."""
        if outcome not in OUTCOMES or not isinstance(contains, str) or not isinstance(offset, int) or offset < 0:
            raise DesignError(f"the outcome is one of {', '.join(OUTCOMES)}, and the offset is zero or more")
        episodes = {episode.position: episode for episode in self._evaluator.known_episodes(self._parent.design_id)}
        lines = {}
        for position, row in enumerate(self._evaluator.training_rows):
            episode = episodes.get(position)
            found = "" if episode is None else "right" if episode.score == 1 else "wrong"
            is_refused = episode is not None and episode.status == "refused"
            has_words = all(word in row.input.casefold() for word in contains.casefold().split())
            if outcome in ("any", found) and has_words and not is_refused:
                answer = f" | Answer: {_line(episode.answer or episode.reply, 100)} ({found})" if episode else ""
                lines[position] = f"Row {position}: {_line(row.input, 300)}{answer} | Target: {_line(row.target, 200)}"
        page = list(lines)[offset : offset + PAGE]
        self._evaluator.note_shown_rows(page)
        heading = f"{len(lines)} rows match. These are {len(page)} of them, from offset {offset}."
        return "\n".join([heading, *(lines[position] for position in page)])

    def read_row(self, row: int) -> str:
        [episode] = self._evaluator.on_training([(Design(self._parent.source), each) for each in self._checked([row])])
        return "The executor refused that row." if episode.status == "refused" else briefs.row_text(episode, whole=True)

    def try_draft(self, draft: Design, rows: Sequence[int] = ()) -> Draft:
        positions = self._checked(rows) if rows else self._default_rows()
        self.drafted_rows += len(positions)
        parent = Design(self._parent.source)
        before = self._evaluator.on_training([(parent, position) for position in positions])
        after = self._evaluator.on_training([(draft, position) for position in positions])
        scores = [{episode.position: episode.score for episode in episodes} for episodes in (before, after)]
        return Draft(after, *briefs.fixed_and_broken(*scores))

    def answer(self, call: ToolCall, build: Callable[[str], Design]) -> str:
        """The result of one of `TOOLS`. `build` makes a design of a draft. A mistake is told to the model."""
        tool = next((tool for tool in TOOLS if tool.name == call.name), None)
        if tool is None or call.error:
            return f"Error: {call.error or 'there is no such tool'}."
        given = {name: value for name, value in call.arguments.items() if value is not None}
        if not set(tool.parameters["required"]) <= set(given) <= set(tool.parameters["properties"]):
            return f"Error: {tool.name} takes {', '.join(tool.parameters['properties'])}."
        try:
            if tool.name == "try_draft":
                return self.try_draft(build(str(given["draft"])), given.get("rows", ())).text
            return self.list_rows(**given) if tool.name == "list_rows" else self.read_row(**given)
        except DesignError as error:
            return f"Error: {error}."

    def _checked(self, rows: object) -> list[int]:
        count = len(self._evaluator.training_rows)
        if not isinstance(rows, list | tuple) or not all(type(row) is int and 0 <= row < count for row in rows):
            raise DesignError(f"training rows are numbered from 0 to {count - 1}")
        if len(rows) > MAX_DRAFT_ROWS:
            raise DesignError(f"a draft may be tried on {MAX_DRAFT_ROWS} rows at a time")
        return list(dict.fromkeys(rows))

    def _default_rows(self) -> list[int]:
        episodes = failures.known(self._evaluator, self._parent)
        wrong = [episode.position for episode in episodes if episode.score < 1][-DRAFT_FAILURES:]
        right = [episode.position for episode in episodes if episode.score == 1][-DRAFT_SUCCESSES:]
        return [*wrong, *right] or list(range(min(DRAFT_SUCCESSES, len(self._evaluator.training_rows))))


def _line(text: str, characters: int) -> str:
    return " ".join(clipped(text, characters).split())
