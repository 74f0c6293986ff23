"""The schema. A change here needs a new file in migrations/versions."""

from collections.abc import Container, Iterable, Sequence
from pathlib import PurePath
from typing import Any

from sqlalchemy import JSON, BigInteger, Index, Integer, String
from sqlmodel import AutoString, Field, SQLModel

from metasearch.runtime.protocol import REFUSED
from metasearch.store.nul import Text

DECLINED = "declined"
LIMIT = "no_room_in"  # the limit that a proposal did not fit in
_LISTED = ("run_id", "step", "status", "rows", "cost", "latency")


class StoredDesign(SQLModel, table=True):
    __tablename__ = "design"

    id: str = Field(primary_key=True)
    source: str


class Snapshot(SQLModel, table=True):
    """The training rows that `ctx.recall` searched, or their vectors, or a value model's priors."""

    id: str = Field(primary_key=True)
    rows: list[list[str]] = Field(sa_type=JSON)


class Run(SQLModel, table=True):
    id: str = Field(primary_key=True)
    kind: str  # search, evaluate, or imported: a search from another archive
    created: float
    status: str = "running"  # then finished, paused, or open (its test rows are still to be opened)
    settings: dict[str, Any] = Field(sa_type=JSON)  # what the user asked for; never a key
    task: dict[str, Any] = Field(sa_type=JSON)  # how the task was read, and a hash of each split
    wire: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # the executor's `ModelConfig`
    # With --role: each role and its `ModelConfig`, the cheapest first and the executor among them.
    roles: list[list[Any]] = Field(default_factory=list, sa_type=JSON)
    snapshot_id: str = Field(foreign_key="snapshot.id")
    # With an embedding model: its `ModelConfig` under "wire", and the "snapshot" of the training rows' vectors.
    embeddings: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    lessons_id: str | None = None  # the snapshot of its value model's priors, which earlier runs gave
    priced: bool = False  # whether its designs' costs are in dollars, and not tokens
    usd: float = 0  # with tokens and seconds, what it had spent when it was last stored
    tokens: int = 0
    seconds: float = 0
    stop_cause: str = ""  # why the search for designs ended: a `StopCause`
    stop_reason: str = ""  # the same, in words
    validation_rows: int | None = None
    affordable_episodes: int | None = None  # how many of the baseline's the limits pay for
    paired: bool = False  # whether its races are paired, as they are if the incumbent is mostly right
    test_rows: int | None = None
    test_openings: int = 0
    result: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)

    @property
    def has_begun(self) -> bool:
        """Whether a session has stored it."""
        return bool(self.wire)

    @property
    def priors_id(self) -> str | None:
        return self.lessons_id

    def set_priors(self, snapshot_id: str | None) -> None:
        self.lessons_id = snapshot_id

    def set_configs(self, executor: dict[str, Any], roles: dict[str, dict[str, Any]]) -> None:
        """The executor's config, and each role's, is a `ModelConfig` as a dict."""
        self.wire = executor
        self.roles = [[role, config] for role, config in roles.items()]

    def set_embeddings(self, config: dict[str, Any], snapshot_id: str) -> None:
        self.embeddings = {"wire": config, "snapshot": snapshot_id}

    @property
    def shows_test(self) -> bool:
        """Until a run has its verdict, nothing of its test rows is shown."""
        return self.status == "finished"

    @property
    def winner(self) -> str | None:
        return self.result.get("winner", {}).get("id") if self.shows_test else None

    @property
    def method(self) -> str:
        """Its strategy, and its seed if that is not the usual one."""
        if self.kind == "evaluate":
            return ""
        strategy = PurePath(self.settings.get("strategy", "")).name
        seed = self.settings.get("seed")
        return f"{strategy}, seed {seed}" if seed else strategy

    def test_figures(self, design_id: str | None) -> dict[str, Any] | None:
        """Only a finished search has any: for its winner, baseline and starting design, and for each model alone."""
        if not self.shows_test:
            return None
        tested = [*filter(None, map(self.result.get, ("winner", "baseline", "start"))), *self.result.get("models", ())]
        return next((each for each in tested if each["id"] == design_id and each["test_score"] is not None), None)

    def test_score(self, design_id: str | None) -> float | None:
        figures = self.test_figures(design_id)
        return figures["test_score"] if figures else None


class Trial(SQLModel, table=True):
    """One step of a search: a design's place in the tree, and how its race went."""

    # Its source makes a row slow to read past, so lists are filtered and sorted in these indexes alone.
    __table_args__ = (
        Index("ix_trial_by_score", "score", "operator", *_LISTED),
        Index("ix_trial_by_operator", "operator", "score", *_LISTED),
    )

    run_id: str = Field(primary_key=True, foreign_key="run.id")
    step: int = Field(primary_key=True)
    design_id: str | None = Field(default=None, foreign_key="design.id", index=True)
    source: str = ""  # as scored; designs with one id may differ in layout and comments
    parents: list[str] = Field(default_factory=list, sa_type=JSON)
    operator: str
    rationale: str = ""
    factors: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    description: str = ""
    predicted: float | None = None
    doubt: float | None = None  # that prediction's standard deviation, if its race started from it
    copied_rows: int = 0  # training rows that its code holds
    # racing, then: led (it took the lead), dropped, failed (it never ran), over (a ceiling) or cut (by a limit).
    # A proposal that yielded no design is rejected.
    status: str = "racing"
    lead: int = 0  # how many times the lead had changed when this design last took it
    score: float | None = None  # an estimate for the run's whole validation sample, from `rows` of them
    rows: int = 0
    positions: list[int] = Field(default_factory=list, sa_type=JSON)  # of those rows
    latency: float = 0
    cost: float = 0  # per episode: dollars, or tokens if the model is free
    so_far: dict[str, float] = Field(default_factory=dict, sa_type=JSON)  # as its race ended: usd, tokens and best
    notes: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # what its strategy will need at later steps
    # In a paired race: the step of the design that it is compared with, and its gain over that one.
    base: int | None = None
    expected_gain: float = 0  # before any row
    gain: float | None = None
    gain_error: float | None = None  # one standard deviation
    # The training rows that this step was the first to run, by design, and those that its author was shown.
    traced: dict[str, list[int]] = Field(default_factory=dict, sa_type=JSON)
    shown: list[int] = Field(default_factory=list, sa_type=JSON)
    proposal_usage: dict[str, float] = Field(default_factory=dict, sa_type=JSON)  # of its author's calls

    @property
    def forecast(self) -> tuple[float, float] | None:
        """The prediction that its race starts from, and that prediction's standard deviation."""
        return (self.predicted or 0, self.doubt) if self.doubt else None

    @property
    def is_written(self) -> bool:
        """Whether the meta-model was called for it."""
        return bool(self.proposal_usage.get("tokens"))

    @property
    def declined(self) -> bool:
        """Whether its strategy tried a sound idea on a few rows, and turned it down."""
        return DECLINED in self.notes


def was_skipped(notes: Container[str]) -> bool:
    """Whether a trial with these notes was rejected through no fault of its author."""
    return DECLINED in notes or LIMIT in notes


def leader(trials: Sequence[Trial]) -> Trial:
    """The last of a run's trials to take the lead, or its baseline."""
    leaders = (trial for trial in reversed(trials) if trial.status == "led")
    return max(leaders, key=lambda trial: trial.lead, default=trials[0])


def parent_of(trials: Sequence[Trial], child: Trial) -> Trial | None:
    """Its first parent, if that has answered any row."""
    return next(
        (trial for trial in trials[: child.step] if [trial.design_id] == child.parents[:1] and trial.rows), None
    )


def incumbent(trials: Sequence[Trial]) -> Trial:
    """What the user has now: their own design if they gave one, or else the baseline."""
    return next((trial for trial in trials if trial.operator == "start"), trials[0])


class UnderWay(SQLModel, table=True):
    """A search's unfinished work, as `loop.agenda` keeps it. Nothing else reads it."""

    __tablename__ = "under_way"

    run_id: str = Field(primary_key=True, foreign_key="run.id")
    place: int = Field(primary_key=True)
    content: dict[str, Any] = Field(sa_type=JSON)


class Episode(SQLModel, table=True):
    run_id: str = Field(primary_key=True, foreign_key="run.id")
    design_id: str = Field(primary_key=True, foreign_key="design.id")
    split: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    snapshot_id: str = Field(foreign_key="snapshot.id")
    input: str
    target: str
    reply: str
    answer: str  # as extracted from the reply
    score: float
    status: str  # ok, truncated, refused, crashed, timeout or overrun
    error: str
    # What the episode takes when nothing is cached. Charges record what was really paid.
    usd: float
    tokens: int
    seconds: float  # its share of the run's time, which episodes that overlap divide
    latency: float = 0  # the time that it would take alone
    # In the design's own order. A model call has `messages` and `reply`; a tool call or step, `tool`, `args`, `reply`.
    trace: list[dict[str, Any]] = Field(sa_type=JSON)
    feedback: str = ""  # the scorer's
    measures: dict[str, float] = Field(default_factory=dict, sa_type=JSON)  # such as success and progress
    judge_usd: float = 0
    judge_tokens: int = 0

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "truncated", "refused")

    @property
    def request_refused(self) -> bool:
        """Whether a provider would not take one of its requests, for the request's content or its length."""
        return self.status == "refused" or (self.status == "crashed" and REFUSED in self.error)


class CachedResponse(SQLModel, table=True):
    """A row of the call cache."""

    __tablename__ = "call"

    key: str = Field(primary_key=True)
    text: str
    truncated: bool
    input_tokens: int
    cached_tokens: int  # those of the input that the provider had cached
    output_tokens: int
    seconds: float
    latency: float = 0
    finish_reason: str | None = None  # stop, tool_calls, length or refusal. Version 0.1 stored only `truncated`.
    tool_calls: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)
    reasoning: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)  # signed, to go back with those calls
    cache_write_tokens: int = 0  # those of the input that the provider wrote to its cache
    reasoning_tokens: int = 0  # those of the output that the model thought in


class Charge(SQLModel, table=True):
    """One request that the provider billed, or may have."""

    id: int | None = Field(default=None, primary_key=True)
    run_id: str = Field(foreign_key="run.id", index=True)
    purpose: str  # episode, meta, learning, judge, embedding, or probe (to tell a refused request from an outage)
    model: str
    usd: float
    tokens: int
    estimated: bool  # no usage has come back, so this is the reservation
    # In a comparison: the call's key, and whether the cache answered it, so that nothing was paid.
    key: str | None = None
    cached: bool = False


def total_usd(charges: Iterable[Charge]) -> float:
    return round(sum(charge.usd for charge in charges), 10)


def _adapt_types_to_postgres() -> None:
    """There, text needs its NULs escaped, and an integer needs 64 bits."""
    for table in SQLModel.metadata.tables.values():
        for column in table.c:
            if isinstance(column.type, AutoString):
                column.type = String().with_variant(Text, "postgresql")
            elif isinstance(column.type, Integer):
                column.type = Integer().with_variant(BigInteger, "postgresql")


_adapt_types_to_postgres()
