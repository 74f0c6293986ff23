"""Everything that the user can ask of a run. It is stored with the run, and holds no key."""

from dataclasses import dataclass, field, replace

from metasearch.errors import InputError
from metasearch.models.budget import Limits
from metasearch.models.embedded import SLOTS
from metasearch.models.endpoint import ModelOptions
from metasearch.strategies import STRATEGIES
from metasearch.tasks import TaskOptions

HOSTED_CONCURRENCY = 8
MAX_CONCURRENCY = 256


@dataclass(frozen=True)
class Settings:
    task: TaskOptions
    model: ModelOptions = field(default_factory=ModelOptions)
    meta: ModelOptions | None = None  # None for the executor
    limits: Limits = field(default_factory=Limits)
    strategy: str = "mcts"
    seed: int = 0
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            raise InputError(f"There is no strategy {self.strategy!r}. Pass {' or '.join(STRATEGIES)} to --strategy.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}.")
        for model in (self.model, self.meta or self.model):
            if model.embedded and (model.api_base or model.price):
                raise InputError(
                    "An address or a price was given for the embedded model, which has neither. "
                    "Name the model that it is for with --model or --meta-model."
                )

    @property
    def calls_in_flight(self) -> int:
        return self.concurrency or (SLOTS if self.model.embedded else HOSTED_CONCURRENCY)

    def anchored(self) -> "Settings":
        """These settings with absolute paths, so that they mean the same from another folder."""
        meta = self.meta and self.meta.anchored()
        return replace(self, task=self.task.anchored(), model=self.model.anchored(), meta=meta)


def model_pair(executor: ModelOptions, meta: ModelOptions) -> tuple[ModelOptions, ModelOptions]:
    """The executor's address and price cover a hosted meta-model too, unless that has its own."""
    if meta.embedded:
        return executor, meta
    meta = ModelOptions(meta.name, meta.api_base or executor.api_base, meta.price or executor.price)
    return (ModelOptions(executor.name) if executor.embedded else executor), meta
