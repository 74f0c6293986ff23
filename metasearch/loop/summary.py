"""The shape of a search's result. Scores run from 0 to 1."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Outcome = Literal["better", "cheaper", "unclear", "worse"]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Gain(Record):
    """A difference of test scores, with its 95% interval. All are None if no test row was scored."""

    mean: float | None
    low: float | None
    high: float | None


class TestFigures(Record):
    test_score: float | None
    usd_per_input: float
    tokens_per_input: float
    seconds_per_input: float
    median_seconds: float | None = None
    p95_seconds: float | None = None
    call_shares: dict[str, float] = {}
    tool_calls_per_input: float = 0
    failed: int
    unanswered: int
    truncated: int
    refused: int = 0
    measures: dict[str, float] = {}


class ContenderFigures(TestFigures):
    id: str
    description: str
    validation_score: float | None
    validation_rows: int
    copied_rows: int = 0


class StartFigures(ContenderFigures):
    gain: Gain


class VoteFigures(TestFigures):
    samples: int
    test_rows: int
    gain: Gain


class ModelFigures(TestFigures):
    """One offered model alone, with the winner's prompt and modules. `gain` is over the incumbent, on the same rows."""

    role: str
    name: str
    id: str
    test_rows: int
    gain: Gain


class Saving(Record):
    """The share of the incumbent's cost that the winner saves on the test rows, with its 95% interval."""

    share: float | None
    low: float | None
    high: float | None


class RuleFigures(Record):
    description: str
    test_score: float


class FrontFigures(Record):
    id: str
    description: str
    score: float
    rows: int
    cost: float
    latency: float


class ForecastFigures(Record):
    predictions: int
    spearman: float | None


class ClassRates(Record):
    """A class with no row has no recall and no F1, and one that was never the answer has no precision."""

    recall: float | None
    precision: float | None
    f1: float | None


class ClassFigures(Record):
    """One class on the test rows."""

    label: str
    rows: int
    incumbent: ClassRates
    winner: ClassRates


class FieldFigures(Record):
    """Of the test rows whose target has this field, the share on which each design has it right."""

    field: str
    rows: int
    incumbent: float
    winner: float


class OtherMetric(Record):
    """Wholly right records (`record`) beside the metric `json`, or the share of fields (`json`) beside `record`."""

    metric: Literal["json", "record"]
    incumbent: float
    winner: float
    gain: Gain


class Rewording(Record):
    before: str
    after: str


class PromptChange(Record):
    """From the incumbent's prompt to the winner's. `diff` has a line for each sentence, marked with + or -."""

    diff: str
    removed: list[str]
    reworded: list[Rewording]


class ChangedRow(Record):
    split: str
    position: int
    input: str
    target: str
    first_answer: str
    second_answer: str


class ChangedRows(Record):
    """The test rows on which the winner, the second, scored more or less than the incumbent, the first.

    A design's count of right rows is None if some of its rows are partly right.
    """

    incumbent_right: int | None
    winner_right: int | None
    fixed: list[ChangedRow]
    broken: list[ChangedRow]


class JudgeAgreement(Record):
    """Of the `rows` of --judge-marks, those on which the judge `agreed`. `low` and `high` bound that share, at 95%."""

    rows: int
    agreed: int
    low: float
    high: float
    kappa: float


class Payback(Record):
    """What the recommended design saves against the incumbent, and the inputs after which that has paid for the run."""

    usd_per_1000_inputs: float
    inputs: int | None


class StepFigures(Record):
    """A step of the user's program. In its texts, a slot such as ⟦input⟧ stands for what the program fills in."""

    name: str
    model: str
    system: str
    user: str
    tools: dict[str, str]
    calls_per_input: float
    usd_per_input: float
    tokens_per_input: float


class Advice(Record):
    """The fields that are worked out when a result is read. They are neither stored nor shared."""

    incumbent: str
    own_prompt: bool
    documents: bool = False  # the baseline is plain retrieval
    program: str | None = None
    gain_over_incumbent: Gain
    outcome: Outcome | None
    recommended: str
    payback: Payback | None
    prompt_change: PromptChange | None
    changed_rows: ChangedRows | None = None
    judge_agreement: JudgeAgreement | None = None
    failed_proposals: int = 0  # of the meta-model, if none of its proposals could be scored


class Summary(Record):
    run: str
    status: Literal["finished", "paused", "open"]
    stop_reason: str
    stop_cause: str | None = None
    goal: Literal["quality", "cost"] = "quality"
    tolerance: float | None = None
    metric: str | None = None
    verdict: Literal["gain", "no_clear_gain"] | None
    gain: Gain
    winner: ContenderFigures
    baseline: ContenderFigures
    start: StartFigures | None = None
    no_model: RuleFigures | None = None
    self_consistency: VoteFigures | None = None
    models: list[ModelFigures] = []
    classes: list[ClassFigures] = []
    reweighted: bool = False
    fields: list[FieldFigures] = []
    other_metric: OtherMetric | None = None
    saving: Saving | None = None
    rows_needed: int | None = None
    break_even: int | None = None
    front: list[FrontFigures] = []
    max_cost: float | None = None
    max_latency: float | None = None
    value_model: ForecastFigures
    test_rows: int
    test_openings: int
    other_runs_on_test: int
    designs: int
    calls: int
    tokens: int
    spent_usd: float
    estimated_usd: float
    cached_usd: float = 0
    priced: bool = False
    seconds: float
