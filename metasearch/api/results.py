"""What the Python API returns: a command's JSON, typed, whose designs can be called and exported."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PrivateAttr

from metasearch import wording
from metasearch.home import Home
from metasearch.loop import summary
from metasearch.loop.summary import ChangedRow
from metasearch.runtime.environment import Environment
from metasearch.runtime.tools import Tools
from metasearch.store import Store

if TYPE_CHECKING:
    from metasearch.api.calling import Caller


class _Archived(summary.Record):
    _home: Home = PrivateAttr()
    _run: str = PrivateAttr()
    _objects: Mapping[str, Any] = PrivateAttr(default_factory=dict)

    def placed(self, home: Home, run: str, objects: Mapping[str, Any] | None = None) -> Self:
        self._home = replace(home, folder=home.folder.absolute())
        self._run = run
        self._objects = objects or {}
        return self


class Agent(_Archived):
    """A design in the archive."""

    id: str

    def __call__(
        self, task: str | Mapping[str, object], *, tools: Tools | None = None, environment: Environment | None = None
    ) -> str:
        """Answer one input, in the sandbox, with the model and tools that it was scored with. No budget applies."""
        return self._caller(task, tools, environment)

    def export(self, path: str | os.PathLike[str] = "agent.py", *, force: bool = False) -> Path:
        """Write it as a module, or by the path's ending as a .json request, a .txt or .md prompt, or a .patch."""
        from metasearch.api.designs import export

        return Path(export(self.id, Path(path), self._home, self._run, force)["path"])

    @property
    def source(self) -> str:
        """Its Python."""
        with Store(self._home, create=False) as archive:
            return archive.find_design(self.id, self._run)[1].source

    def __getstate__(self) -> dict[Any, Any]:
        without_caller = {name: value for name, value in self.__dict__.items() if name != "_caller"}
        return super().__getstate__() | {"__dict__": without_caller}

    @cached_property
    def _caller(self) -> "Caller":
        from metasearch.api.calling import Caller

        return Caller(self._home, self._run, self.id, self._objects)


class Contender(Agent, summary.ContenderFigures):
    """A design that was, or will be, tested."""

    name: str = ""


class Start(Agent, summary.StartFigures):
    """The user's own design."""

    name: str = ""


class OnFront(Agent, summary.FrontFigures):
    """The best design at its cost."""

    name: str = ""


class Tested(summary.Record):
    """A design's figures on the test rows. `cost` is in the design's `cost_unit`."""

    score: float
    rows: int
    cost: float
    latency: float


class DesignInfo(Agent):
    """A design as one run scored it. It is also `metasearch.Design`.

    `name` says what it does, and `fate` why it led or was dropped. `score` is an estimate for all the validation rows.
    It answered `rows` of them and got `right` of those right; that is None if the metric does not count right rows.
    """

    run: str
    parents: list[str]
    operator: str
    description: str
    rationale: str
    factors: dict[str, str]
    status: str
    score: float | None
    rows: int
    predicted: float | None
    cost: float
    cost_unit: Literal["usd", "tokens"]
    latency: float
    copied_rows: int
    test_score: float | None
    winner: bool
    front: bool
    recommended: bool = False
    tested: Tested | None = None
    name: str = ""
    right: int | None = None
    fate: str = ""
    imported: bool = False  # if so, its figures are its sender's claims


class Result(_Archived, summary.Advice, summary.Summary):
    """A search's outcome, with the fields of its JSON."""

    winner: Contender
    baseline: Contender
    start: Start | None = None
    front: Sequence[OnFront] = ()  # type: ignore[assignment]
    export: str | None = None
    exported: str | None = None
    patch: str | None = None
    steps: list[summary.StepFigures] = Field(default_factory=list)

    @classmethod
    def of(cls, result: dict[str, Any], home: Home, objects: Mapping[str, Any] | None = None) -> "Result":
        typed = cls.model_validate(result)
        for part in filter(None, [typed, typed.winner, typed.baseline, typed.start, *typed.front]):
            part.placed(home, typed.run, objects)
        return typed

    @property
    def recommended_design(self) -> Contender | Start:
        """The design to ship, whose id is `recommended`."""
        return self.winner if self.recommended == self.winner.id else self.start or self.baseline

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write the run as one HTML file."""
        from metasearch.web.report import write_report

        with Store(self._home, create=False) as archive:
            write_report(archive, archive.find(self.run)[0], Path(path), True)
        return Path(path)

    def __str__(self) -> str:
        found = self.model_dump()
        if self.status != "finished":
            return wording.headline(found)
        evidence = [wording.headline(found), wording.changed_rows(found), wording.beside_score(found)]
        return "\n".join(filter(None, [wording.advice(found), *evidence, *wording.caveats(found)]))


class Recommendation(summary.Record):
    """The best design within some limits, or None; and all there that no other beats in every way."""

    run: str
    design: DesignInfo | None
    pool: list[DesignInfo]


class ComparedRun(summary.Record):
    run: str
    seed: int
    winner: str
    description: str
    name: str = ""
    test_score: float | None
    stop_reason: str


class Standing(summary.Record):
    """One strategy's means over the seeds. `difference` is from the first strategy, on the rows that both met."""

    strategy: str
    test_score: float | None
    test_rows: int
    gain: summary.Gain
    difference: summary.Gain
    designs: float
    unusable: float
    tokens: float
    spent_usd: float
    cost: float
    runs: list[ComparedRun]


class Comparison(summary.Record):
    """Strategies on the same task, splits and limits. `paid_usd` leaves out the cached calls that they were charged."""

    status: Literal["finished", "paused"]
    stop_reason: str
    seeds: int
    priced: bool
    tolerance: float | None = None
    metric: str | None = None
    paid_usd: float
    strategies: list[Standing]
    plot: str | None


class Miss(summary.Record):
    input: str
    reply: str
    answer: str
    target: str
    score: float
    error: str
    feedback: str


class ClassScore(summary.ClassRates):
    """One class in an evaluation."""

    label: str
    rows: int


class FieldScore(summary.Record):
    """Of the rows whose target has this field, the share on which it is right."""

    field: str
    rows: int
    right: float


class OtherScore(summary.Record):
    """Wholly right records (`record`) beside the metric `json`, or the share of fields (`json`) beside `record`."""

    metric: Literal["json", "record"]
    score: float


class Evaluation(summary.Record):
    """One design's score on a set of rows."""

    design: str
    status: Literal["finished", "paused"]
    score: float | None
    metric: str | None = None
    classes: list[ClassScore] = Field(default_factory=list)
    reweighted: bool = False
    fields: list[FieldScore] = Field(default_factory=list)
    other_metric: OtherScore | None = None
    measures: dict[str, float]
    rows: int
    failed: int
    truncated: int
    refused: int = 0
    unscored: int
    stop_reason: str
    errors: dict[str, int]
    misses: list[Miss]
    calls: int
    spent_usd: float
    steps: list[summary.StepFigures] = Field(default_factory=list)
    judge_agreement: summary.JudgeAgreement | None = None


class RunInfo(summary.Record):
    """A search, an evaluation, or a search that was imported."""

    id: str
    kind: str
    status: str
    started: str
    task: str
    model: str
    method: str
    verdict: str | None
    gain: summary.Gain | None
    spent_usd: float
    tokens: int
    incumbent: str | None = None
    gain_over_incumbent: summary.Gain | None = None
    outcome: summary.Outcome | None = None
    recommended: str | None = None
    advice: str | None = None
    goal: str | None = None
    saving: summary.Saving | None = None


class EpisodeInfo(summary.Record):
    """One design on one row. `trace` holds each model call and tool call."""

    run_id: str
    split: str
    position: int
    input: str
    target: str
    reply: str
    answer: str
    score: float
    status: str
    error: str
    feedback: str
    usd: float
    tokens: int
    latency: float
    trace: list[dict[str, Any]]


class Difference(summary.Record):
    """From the first design to the second: the code, and the rows that both answered."""

    run: str
    first: str
    second: str
    first_name: str = ""
    second_name: str = ""
    diff: str
    prompt_change: summary.PromptChange | None = None
    only_prompt: bool = False  # whether nothing else differs
    shared_rows: int
    fixed: list[ChangedRow]
    broken: list[ChangedRow]


# The names that these were released under.
Design = DesignInfo
Episode = EpisodeInfo
