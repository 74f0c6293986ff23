"""Everything that the user can ask of a run. It is stored with the run, and holds no key."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from metasearch.errors import InputError
from metasearch.evaluation.economy import Ceilings
from metasearch.models.budget import Limits
from metasearch.models.embedded import SLOTS
from metasearch.models.endpoint import ModelOptions, Price
from metasearch.models.weights import DEFAULT_EMBEDDER
from metasearch.space.loading import named_spaces
from metasearch.strategies import STRATEGIES, Entry
from metasearch.strategies.options import VALUE_MODELS, Options
from metasearch.strategies.plugins import anchored_name, strategy_named
from metasearch.tasks import TaskOptions

HOSTED_CONCURRENCY = 8
MAX_CONCURRENCY = 256
_SCHEDULER = r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}"
FIELD_CONCURRENCY, CALLS_PER_RACE = 32, 6  # from this many calls in flight, several designs race at once


@dataclass(frozen=True)
class Settings:
    task: TaskOptions
    model: ModelOptions = field(default_factory=ModelOptions)
    meta: ModelOptions | None = None  # None for the executor
    limits: Limits = field(default_factory=Limits)
    strategy: str = "mcts"
    seed: int = 0
    concurrency: int | None = None
    space: str = "default"
    options: Options = field(default_factory=Options)
    warm_start: bool = True
    imported: tuple[tuple[str, str], ...] = ()  # the run and source of each design that the warm start chose
    start: str | None = None  # the source of the user's own design
    hold: bool = False
    embedder: ModelOptions | None = None  # None to recall by words
    judge: ModelOptions | None = None  # None for the meta-model
    allow_unconfined: bool = False
    racing: bool = True
    ceilings: Ceilings = field(default_factory=Ceilings)
    challengers: int | None = None  # set when a run is stored, so that a later --concurrency keeps its path
    roles: tuple[tuple[str, ModelOptions], ...] = ()  # further executors
    comparison: str | None = None  # names the comparison that the run is part of
    cluster: str | None = None  # a Dask scheduler's address, local, or none

    def __post_init__(self) -> None:
        if self.options.value_model not in VALUE_MODELS or (self.options.warmup or 0) < 0:
            raise InputError(f"--value-model is {' or '.join(VALUE_MODELS)}, and --warmup is zero or more.")
        if self.cluster not in (None, "local", "none") and not re.fullmatch(_SCHEDULER, self.cluster):
            raise InputError("--cluster is a scheduler's address such as tls://10.0.0.5:8786, or local, or none.")
        if self.start and self.limits.designs == 1:
            raise InputError("--max-designs counts the baseline and the --start design. Pass 2 or more.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}.")
        for model in filter(None, (self.model, self.meta, self.embedder, self.judge, *dict(self.roles).values())):
            if model.embedded and (model.api_base or model.price):
                raise InputError(
                    "An address or a price was given for the embedded model, which has neither. "
                    "Name the model that it is for with --model or --meta-model."
                )

    def checked_strategy(self) -> Entry:
        """Not checked with the rest: a plug-in is the user's code, and a run must open without it."""
        strategy, options = strategy_named(self.strategy), self.options
        if options != Options() and not strategy.learns:
            learning = " or ".join(name for name, entry in STRATEGIES.items() if entry.learns)
            raise InputError(f"{self.strategy} has no value model to choose or warm up. Use --strategy {learning}.")
        needs_code = strategy.needs_code and not self.comparison  # a comparison shows the handicap
        if (needs_code or options.value_model == "llm") and (self.meta or self.model).embedded:
            flag = f"--strategy {self.strategy}" if needs_code else "--value-model llm"
            raise InputError(f"{flag} asks more of its meta-model than the embedded one can do. Pass --meta-model.")
        return strategy

    @property
    def calls_in_flight(self) -> int:
        return self.concurrency or (SLOTS if self.model.embedded else HOSTED_CONCURRENCY)

    @property
    def races_at_once(self) -> int:
        waits = self.strategy not in STRATEGIES or STRATEGIES[self.strategy].waits
        wide = self.racing and not waits and self.calls_in_flight >= FIELD_CONCURRENCY
        return self.challengers or (self.calls_in_flight // CALLS_PER_RACE if wide else 1)

    def anchored(self) -> "Settings":
        """These settings with absolute paths, so that they mean the same from another folder."""
        model = self.model.anchored()
        meta, embedder, judge = (each and each.anchored() for each in (self.meta, self.embedder, self.judge))
        space = self.space if self.space in named_spaces() else str(Path(self.space).absolute())
        places = replace(self, task=self.task.anchored(), model=model, meta=meta, embedder=embedder, space=space)
        roles = tuple((role, options.anchored()) for role, options in self.roles)
        strategy = anchored_name(self.strategy)
        return replace(places, judge=judge, roles=roles, strategy=strategy, challengers=self.races_at_once)


def model_pair(executor: ModelOptions, meta: ModelOptions) -> tuple[ModelOptions, ModelOptions]:
    """The executor's address and price cover a hosted meta-model too, unless that has its own.

    Another model at its provider's own address has one if litellm lists it.
    """
    if meta.embedded:
        return executor, meta
    meta = replace(meta, api_base=meta.api_base or executor.api_base)
    if not meta.price:
        may_be_listed = not (meta.api_base or executor.embedded or meta.name == executor.name)
        meta = replace(meta, spare_price=executor.price) if may_be_listed else replace(meta, price=executor.price)
    return (replace(executor, api_base=None, price=None) if executor.embedded else executor), meta


def judge_model(
    other: ModelOptions, name: str | None, api_base: str | None, price: Price | None
) -> ModelOptions | None:
    """`other` is the model that would judge. It lends its address and price as the executor does to a meta-model."""
    return (
        model_pair(other, ModelOptions(name or other.name, api_base, price))[1] if name or api_base or price else None
    )


def embedding_model(name: str | None, api_base: str | None, price: float | None) -> ModelOptions | None:
    if name is None and (api_base or price is not None):
        raise InputError("--embedding-api-base and --embedding-price need a model. Pass --embedding-model.")
    if price is not None and not 0 <= price < math.inf:
        raise InputError("--embedding-price is USD per million tokens, such as 0.02.")
    name = f"local:{DEFAULT_EMBEDDER}" if name == "local" else name
    return None if name is None else ModelOptions(name, api_base, None if price is None else (price, 0))
