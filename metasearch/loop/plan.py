"""What the limits should buy, estimated from the rows' lengths before any call. A run sizes itself by measurement."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from metasearch.errors import InputError
from metasearch.evaluation import non_inferiority, power
from metasearch.evaluation.judge import MAX_TOKENS, SYSTEM, requirements_of
from metasearch.evaluation.racing import FIRST_ROWS
from metasearch.loop import sizing
from metasearch.loop.lookahead import lookahead_of
from metasearch.loop.settings import Settings
from metasearch.loop.time_left import planned_time
from metasearch.models.budget import Limits, Usage
from metasearch.models.calls import input_bound
from metasearch.models.endpoint import Endpoint
from metasearch.runtime.chat_call import BYTES_PER_TOKEN
from metasearch.runtime.messages import TokenCounts
from metasearch.runtime.passages import USUAL_SIZE
from metasearch.strategies.failures import MINING_SHARE
from metasearch.tasks import Row, Task
from metasearch.tasks.set_metrics import set_metric_of

DEFAULT_BUDGET = 5.0
DEFAULT_SECONDS = 600.0
SAMPLE_ROWS = 200
CHALLENGER_COST = 3  # as a multiple of the baseline's
RACED_SHARE = 0.15  # of the validation sample, that a challenger usually answers
META_SHARE = 1 / 3  # of the designs, that the meta-model writes
USUAL_SURVEY = 0.4  # the share of the limits that a search for the lowest cost tends to spend on surveying models
SMALL_GAIN = 0.03  # about what mending one rare kind of mistake is worth

USUAL_PASSAGES = 4  # that plain retrieval shows

# These are in tokens.
SHORTEST_REPLY = 16
USUAL_REPLY = 150
USUAL_THINKING = 1000
STEP_TOKENS = 50  # that each step in an environment adds to later prompts
BRIEF_TOKENS = 4000
META_REPLY = 1000

RowsBySplit = Mapping[str, Sequence[Row]]


def with_defaults(limits: Limits, executor: Endpoint, endpoints: Sequence[Endpoint], searching: bool) -> Limits:
    """No run is without a limit that can end it."""
    priced = not all(endpoint.free for endpoint in endpoints)
    can_end = limits.tokens or limits.seconds or limits.designs or (priced and limits.usd is not None)
    if searching and executor.free and not can_end:
        limits = replace(limits, seconds=DEFAULT_SECONDS)
    return replace(limits, usd=DEFAULT_BUDGET) if priced and limits.usd is None else limits


def least_usage(
    task: Task, rows: RowsBySplit, executor: Endpoint, embedder: Endpoint | None, judge: Endpoint | None
) -> Usage:
    """For a search: one race and a small test, with short replies. For any run: the memory and one worst case."""
    scored = rows.get("validation", task.rows)
    first_input = scored[0].input
    needed = executor.worst(TokenCounts(input_bound([task.instructions, first_input]), executor.config.planned_limit()))
    if judge:
        needed += judge.worst(TokenCounts(input_bound([SYSTEM, first_input]), judge.config.planned_limit(MAX_TOKENS)))
    if embedder:
        size = sum(min(len(row.input.encode()), embedder.config.max_tokens) for row in rows["train"])
        needed += embedder.worst(TokenCounts(size // BYTES_PER_TOKEN, 0))
    if "test" in rows:
        episode = _call(task, scored, executor, SHORTEST_REPLY) + _judging(task, scored, judge, SHORTEST_REPLY)
        race = episode * 2 * min(sizing.MIN_TEST_ROWS, len(scored))
        needed = (needed + race) * (1 / (1 - sizing.MAX_TEST_SHARE))  # the test may take half of each limit
    return needed


def check_limits_cover(total: Usage, needed: Usage, searching: bool) -> None:
    what = "the smallest search that could show a gain" if searching else "the worst case of the first call"
    advice = " `--dry-run` shows what a limit buys." if searching else ""
    if needed.usd > total.usd:
        raise InputError(f"--budget does not cover {what}. Raise it to ${_rounded_up(needed.usd)} or more.{advice}")
    if needed.tokens > total.tokens:
        raise InputError(
            f"--max-total-tokens does not cover {what}. Raise it to {_rounded_up(needed.tokens)} or more.{advice}"
        )


def estimate(
    task: Task,
    rows: RowsBySplit,
    executor: Endpoint,
    meta: Endpoint | None,
    judge: Endpoint | None,
    limits: Limits,
    settings: Settings,
    reply: int = USUAL_REPLY,
) -> dict[str, Any]:
    """Speed is only assumed, so a limit of time bounds nothing but the seconds.

    `reply` is the length of the executor's replies, in tokens. An environment is taken to use all of its steps.
    """
    total = Usage(math.inf if limits.usd is None else limits.usd, limits.tokens or math.inf, math.inf)
    for_cost = settings.goal == "cost"
    steps = task.max_steps or 1
    reply_tokens = _with_thinking(executor, reply)
    inference = _call(task, rows["validation"], executor, reply_tokens) * steps
    inference += executor.usage(TokenCounts(STEP_TOKENS * steps * (steps - 1) // 2, 0))
    episode = inference + _judging(task, rows["validation"], judge, reply)
    challenger_episode = episode * (sizing.CHEAPER_RIVAL if for_cost else CHALLENGER_COST)
    validation_rows = sizing.validation_rows(total, episode, len(rows["validation"]), for_cost)
    test_row = episode + challenger_episode
    if settings.start:
        test_row += episode
    test = sizing.planned_test(total, test_row, len(rows["test"]), for_cost)

    fixed = test.usage + sizing.capped_usage(total, sizing.VOTING_SHARE, challenger_episode, test.rows)
    if for_cost:  # the incumbent's whole sample, and the survey of the models
        fixed += episode * validation_rows + sizing.capped_usage(total, USUAL_SURVEY, episode, 2 * len(rows["train"]))
        each_design = challenger_episode * validation_rows
    elif settings.racing:
        fixed += sizing.capped_usage(
            total, sizing.FINALS_SHARE, challenger_episode, sizing.FINALS_SAMPLES * validation_rows
        )
        each_design = challenger_episode * max(validation_rows * RACED_SHARE, FIRST_ROWS)
    else:
        fixed += episode * validation_rows
        each_design = challenger_episode * validation_rows
    if meta:
        each_design += meta.usage(TokenCounts(BRIEF_TOKENS, _with_thinking(meta, META_REPLY))) * META_SHARE

    designs = min(1 + each_design.count_fitting_in(total - fixed), limits.designs or math.inf)
    is_bounded = designs < math.inf
    raced_rows = validation_rows * (RACED_SHARE if settings.racing and not for_cost else 1)
    written = (designs - 1) * META_SHARE if meta else 0
    affordable = sizing.affordable_episodes(total, episode, validation_rows)
    episodes = 2 * test.rows + sizing.FINALS_SAMPLES * validation_rows + (designs - 1) * max(raced_rows, FIRST_ROWS)
    episodes += written * min(MINING_SHARE * affordable, len(rows["train"])) / 2
    calls = steps * min(episodes, episode.count_fitting_in(total))
    lookahead = lookahead_of(settings.planned_for(task), affordable)
    slots = settings.planned_for(task).calls_to_plan_for
    duration = planned_time(calls, written, executor, meta, lookahead, slots)
    if duration["seconds"] and limits.seconds:
        duration["seconds"] = min(duration["seconds"], limits.seconds)
    return {
        "usd_per_input": inference.usd,
        "tokens_per_input": inference.tokens,
        "assumed_reply_tokens": reply,
        "assumed_thinking_tokens": reply_tokens - reply,
        "validation_rows": validation_rows,
        **power_of_test(test.rows, settings.tolerance_in_points),
        **_power_over_set(task, rows["test"], test.rows, for_cost),
        "designs": int(designs) if is_bounded else None,
        "usd": (fixed + each_design * (int(designs) - 1)).usd if is_bounded else None,
        **duration,
    }


def power_of_test(rows: int, tolerance: float | None = None) -> dict[str, Any]:
    """`tolerance` is in points, and is given if the goal is cost."""
    figures = {
        "test_rows": rows,
        "smallest_gain": power.smallest_gain(rows),
        "rows_for_3_points": power.rows_to_show(SMALL_GAIN),
        "max_test_rows": sizing.max_test_rows(for_cost=tolerance is not None),
    }
    if tolerance is None:
        return figures
    return figures | {
        "tolerance": tolerance,
        "smallest_tolerance": non_inferiority.smallest_tolerance(rows),
        "rows_for_tolerance": non_inferiority.usual_rows(tolerance / 100),
    }


def _power_over_set(task: Task, test: Sequence[Row], planned_rows: int, for_cost: bool) -> dict[str, Any]:
    """The usual figures hold only for a mean over rows. What limits F1 is the rows of the rarest class."""
    metric = set_metric_of(task)
    if metric is None:
        return {}
    label = metric.label or Counter(row.target for row in test).most_common()[-1][0]
    rarest = {"label": label, "test_rows": sum(row.target == label for row in test[:planned_rows])}
    unknown = [
        "smallest_gain",
        "rows_for_3_points",
        *(["smallest_tolerance", "rows_for_tolerance"] if for_cost else []),
    ]
    return dict.fromkeys(unknown) | {"metric": metric.name, "rarest_class": rarest}


def _call(task: Task, rows: Sequence[Row], endpoint: Endpoint, reply_tokens: int) -> Usage:
    size = fmean(len((task.instructions + row.input).encode()) for row in rows[:SAMPLE_ROWS])
    if task.documents:
        size += USUAL_PASSAGES * fmean(map(len, task.documents.passages(USUAL_SIZE)))
    return endpoint.usage(TokenCounts(math.ceil(size / BYTES_PER_TOKEN), reply_tokens))


def _judging(task: Task, rows: Sequence[Row], judge: Endpoint | None, reply_tokens: int) -> Usage:
    if not judge:
        return Usage()
    prompt_and_answer = TokenCounts(len(SYSTEM) // BYTES_PER_TOKEN + reply_tokens, 0)
    call = _call(task, rows, judge, reply_tokens) + judge.usage(prompt_and_answer)
    return call * fmean(len(requirements_of(task, row)) for row in rows[:SAMPLE_ROWS])


def _with_thinking(endpoint: Endpoint, reply_tokens: int) -> int:
    return reply_tokens + USUAL_THINKING if endpoint.usually_thinks else reply_tokens


def _rounded_up(amount: float) -> str:
    """To two figures, in a form that a flag takes."""
    places = 1 - math.floor(math.log10(amount))
    return f"{math.ceil(amount * 10**places) / 10**places:.{max(places, 0)}f}"
