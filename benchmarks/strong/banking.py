"""Each tool on Banking77-20 with the embedded executor: the same rows, first prompt and limit on tokens."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import metasearch
from benchmarks.strong import ours
from benchmarks.strong.peer import Gepa, Model, Purse
from benchmarks.strong.world import EXECUTOR, META, Messages
from metasearch.evaluation.statistics import paired_interval
from metasearch.models import client
from metasearch.models.embedded import SLOTS, embedded_endpoint, embedded_server
from metasearch.models.hosted import hosted_endpoint
from metasearch.models.options import ModelOptions
from metasearch.runtime.chat_call import ChatCall
from metasearch.runtime.messages import Request, read_messages
from metasearch.store import Store
from metasearch.tasks import Row, Task, TaskOptions, read_task, split

TOKENS = 120_000
HELD_OUT_ROWS = 80
GEPA = Gepa(validation_rows=40, minibatch=12, selection="current_best")  # eight proposals fit in TOKENS


class Data(NamedTuple):
    task: Task
    training: list[Row]
    validation: list[Row]
    test: list[Row]  # metasearch's own. gepa may train on them.
    held_out: list[Row]  # neither tool is given these


def read(folder: Path) -> Data:
    task = read_task(TaskOptions(str(folder / "banking77" / "banking20.csv")))
    splits = split(task)
    return Data(task, splits.train, splits.validation, splits.test[HELD_OUT_ROWS:], splits.test[:HELD_OUT_ROWS])


def with_metasearch(data: Data, address: str | None, work: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """`address` is a server that stands for the embedded model."""
    common: dict[str, Any] = {
        "metric": data.task.metric,
        "instructions": data.task.description,
        "runs_dir": work / "runs",
        "progress": False,
    }
    if address:
        common |= {"model": f"openai/{EXECUTOR.model}", "api_base": address, "price": (0, 0)}
    training = ours.write_rows(data.training, work / "training.jsonl")
    validation = ours.write_rows(data.validation, work / "validation.jsonl")
    test = ours.write_rows(data.test, work / "test.jsonl")
    held_out = ours.write_rows(data.held_out, work / "held_out.jsonl")
    result = metasearch.search(training, validation=validation, test=test, **common, **flags)
    if result.status != "finished":
        raise RuntimeError(f"The search is {result.status}: {result.stop_reason}")

    def scores(design_id: str) -> list[float]:
        metasearch.evaluate(design_id, held_out, train=training, **common)
        with Store(work / "runs") as archive:
            by_input = {each.input: each.score for each in archive.episodes(archive.runs("evaluate")[-1].id)}
        return [by_input[row.input] for row in data.held_out]

    with Store(work / "runs") as archive:
        shipped = archive.find_design(ours.shipped_id(result), result.run)[1]
        meta_tokens = sum(each.tokens for each in archive.charges(result.run) if each.model.endswith(META.model))
    return _compared(scores(result.baseline.id), scores(str(shipped.design_id))) | {
        "tokens": result.tokens,
        "meta_tokens": meta_tokens,
        "description": shipped.description,
        "verdict": str(result),
        "shipped": shipped.source,
    }


def with_gepa(data: Data, executor: Model, gepa: Gepa, purse: Purse, seed: int, proposals: int) -> dict[str, Any]:
    task = data.task

    def grade(reply: str, target: str) -> tuple[float, str]:
        score = task.score(reply, Row("", target))
        return score, f"{'Right' if score else 'Wrong'}. The correct answer is {target}."

    def scores(prompt: str) -> list[float]:
        with ThreadPoolExecutor(SLOTS) as pool:
            replies = pool.map(executor, [(("system", prompt), ("user", row.input)) for row in data.held_out])
            return [task.score(reply, row) for (reply, _), row in zip(replies, data.held_out, strict=True)]

    training = [*data.training, *data.validation[gepa.validation_rows :], *data.test]
    validation = data.validation[: gepa.validation_rows]
    prompt = gepa.optimize(task.instructions, training, validation, grade, purse, seed, proposals)
    start = scores(task.instructions)
    return _compared(start, start if prompt == task.instructions else scores(prompt)) | {
        "tokens": int(purse.spent),
        "meta_tokens": int(purse.meta_spent),
        "shipped": prompt,
    }


@contextlib.contextmanager
def executor_at(address: str | None) -> Iterator[Model]:
    """The embedded model, or the server at `address`, called as metasearch calls it. Its price is its tokens."""
    with contextlib.ExitStack() as stack:
        if address:
            endpoint = hosted_endpoint(ModelOptions(f"openai/{EXECUTOR.model}", address, (0, 0)))
        else:
            endpoint = embedded_endpoint(ModelOptions(), stack.enter_context(embedded_server("local", print)))

        def ask(messages: Messages) -> tuple[str, float]:
            turns = read_messages({"role": role, "content": text} for role, text in messages)
            call = ChatCall(endpoint.config, Request(turns, temperature=0.0))
            response = call.read(client.send(call.arguments() | endpoint.credentials.arguments()))
            return response.text, response.usage.total if response.usage else 0

        yield ask


def _compared(start: list[float], shipped: list[float]) -> dict[str, Any]:
    gain = paired_interval(shipped, start)
    return {
        "rows": len(start),
        "start": 100 * fmean(start),
        "score": 100 * fmean(shipped),
        "gain": "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * each for each in gain)),
        "start_by_row": start,
        "score_by_row": shipped,
    }
