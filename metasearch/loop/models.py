"""A run's models and limits. All that can be refused is refused before a download or a call."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from metasearch.errors import InputError
from metasearch.evaluation.embeddings import MOST_ROWS
from metasearch.loop import plan
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Limits
from metasearch.models.embedded import unstarted_endpoint
from metasearch.models.endpoint import ROLE, Endpoint, ModelOptions, hosted_endpoint
from metasearch.models.roles import Roles
from metasearch.tasks import Task


@dataclass(frozen=True)
class Models:
    executor: Endpoint
    meta: Endpoint | None
    embedder: Endpoint | None
    judge: Endpoint | None
    limits: Limits
    roles: Mapping[str, Endpoint]

    def started(self, start: Callable[[ModelOptions], Endpoint]) -> "Models":
        """These with each embedded model running, once however many parts it plays."""
        running: dict[str, Endpoint] = {}

        def live(endpoint: Endpoint) -> Endpoint:
            if endpoint.embedded and endpoint.name not in running:
                running[endpoint.name] = start(ModelOptions(endpoint.name, reply_tokens=endpoint.wire.max_tokens))
            return running[endpoint.name] if endpoint.embedded else endpoint

        executor = live(self.executor)
        meta, embedder, judge = (each and live(each) for each in (self.meta, self.embedder, self.judge))
        roles = {role: live(endpoint) for role, endpoint in self.roles.items()}
        return Models(executor, meta, embedder, judge, self.limits, roles)


def chosen_models(
    settings: Settings, task: Task, rows: plan.Splits, needs_meta: bool, *, searching: bool, check: bool
) -> Models:
    """With `check`, limits that are too small are refused."""
    if settings.embedder and len(rows["train"]) > MOST_ROWS:
        raise InputError(f"--embedding-model takes {MOST_ROWS:,} training rows at most. Leave it out, or use fewer.")
    executor, writer = _endpoint(settings.model, "--"), settings.meta or settings.model
    meta = (executor if writer == settings.model else _endpoint(writer, "--meta-")) if needs_meta else None
    embedder = _endpoint(settings.embedder, "--embedding-") if settings.embedder else None
    roles = {role: _endpoint(options, ROLE) for role, options in settings.roles}
    if settings.ceilings.usd and Roles(executor, roles).free:
        raise InputError(f"--max-cost is in dollars, and {executor.name} is free. Use --max-latency, or give --price.")
    if settings.judge and task.metric != "judge":
        raise InputError(
            f"A judge's model was given, but the metric is {task.metric}. Pass --rubric or --metric judge."
        )
    judge = _endpoint(settings.judge or writer, "--judge-") if task.metric == "judge" else None
    if judge and judge.name == "local":
        raise InputError("The embedded model is too small to be a judge. Pass --judge-model.")
    endpoints = list(filter(None, [executor, meta, embedder, judge, *roles.values()]))
    limits = plan.with_defaults(settings.limits, executor, endpoints, searching)
    if check:
        least = plan.least(task, rows, executor, embedder, judge)
        plan.check_room(Budget(limits, time.monotonic()).total, least, searching)
    return Models(executor, meta, embedder, judge, limits, roles)


def _endpoint(options: ModelOptions, flags: str) -> Endpoint:
    return unstarted_endpoint(options) if options.embedded else hosted_endpoint(options, flags)
