"""From keywords, named as the flags are, to a run's settings. The commands and the Python API both come this way."""

import difflib
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypedDict, get_args, get_type_hints

from metasearch.api.designs import read_design
from metasearch.api.durations import Duration, latency_from, seconds_from
from metasearch.errors import InputError
from metasearch.evaluation.economy import Ceilings
from metasearch.home import Home
from metasearch.loop.settings import Settings, embedding_model, judge_model, model_pair
from metasearch.models.budget import Limits
from metasearch.models.endpoint import ModelOptions, Price, parse_price
from metasearch.models.roles import parse_roles
from metasearch.strategies import Options
from metasearch.tasks import TaskOptions

File = str | os.PathLike[str]
Rows = File | Iterable[Mapping[str, Any]] | Any  # the last is a DataFrame
Scorer = Callable[..., float | tuple[float, str]]


class CodeKeywords(TypedDict, total=False):
    metric: str | Scorer | None
    tools: File | Iterable[Callable[..., object]] | None


class FinishKeywords(CodeKeywords, total=False):
    cluster: str | None


class LimitKeywords(TypedDict, total=False):
    budget: float | None
    time: Duration | None
    max_total_tokens: int | None
    concurrency: int | None
    cluster: str | None


class ResumeKeywords(CodeKeywords, LimitKeywords, total=False):
    max_designs: int | None


class _Shared(CodeKeywords, LimitKeywords, total=False):
    input: str | Sequence[str] | None
    target: str | None
    solution: str | None
    instructions: str | None
    table: str | None
    data_dir: File | None
    rubric: str | Sequence[str] | None
    max_steps: int | None
    mcp: str | Sequence[str] | None
    allow: str | Sequence[str] | None
    policy: File | None
    model: str
    api_base: str | None
    price: str | Sequence[float] | None
    role: str | Sequence[str] | None
    max_reply_tokens: int | None
    judge_model: str | None
    judge_api_base: str | None
    judge_price: str | Sequence[float] | None
    embedding_model: str | None
    embedding_api_base: str | None
    embedding_price: float | None
    seed: int
    allow_unconfined: bool


class EvaluateKeywords(_Shared, total=False):
    train: Rows | None


class CompareKeywords(_Shared, total=False):
    validation: Rows | None
    test: Rows | None
    meta_model: str | None
    meta_api_base: str | None
    meta_price: str | Sequence[float] | None
    max_designs: int | None
    max_cost: float | None
    max_latency: Duration | None
    space: File
    start: File | None
    racing: bool


class SearchKeywords(CompareKeywords, total=False):
    strategy: str
    warmup: int | None
    value_model: str
    warm_start: bool
    hold: bool


_MIXED: dict[object, tuple[Any, str]] = {
    File: (str | os.PathLike, "a path"),
    File | None: (str | os.PathLike, "a path"),
    Duration | None: (str | Real, 'seconds, or text such as "10m"'),
    str | Sequence[str] | None: (Iterable, "text or a list of texts"),
    str | Scorer | None: ((str, Callable), 'a function, or text such as "exact" or "file.py:function"'),
    File | Iterable[Callable[..., object]] | None: (Iterable | os.PathLike, "a path or a list of functions"),
}


def check_keywords(given: Mapping[str, Any], kind: type) -> None:
    """What the command line's parser would have refused."""
    known = get_type_hints(kind)
    for name, value in given.items():
        if name not in known:
            close = difflib.get_close_matches(name, list(known), 1)
            raise TypeError(f"There is no keyword {name!r}." + f" Did you mean {''.join(close)!r}?" * bool(close))
        plain = [each for each in get_args(known[name]) or [known[name]] if each is not type(None)]
        wanted = {(int,): Integral, (float,): Real, (str,): str, (bool,): bool}.get(tuple(plain))
        if wanted and not isinstance(value, wanted) and not (value is None and get_args(known[name])):
            raise InputError(f"{name}= must be {plain[0].__name__}, not {value!r}.")
        kinds, in_words = _MIXED.get(known[name], (object, ""))
        if value is not None and not isinstance(value, kinds):
            raise InputError(f"{name}= must be {in_words}, not {value!r}.")


def settings_from(data: Rows, home: Home, given: Mapping[str, Any]) -> Settings:
    get, name = given.get, given.get("model", "local")
    executor, meta = model_pair(
        ModelOptions(name, get("api_base"), _price(given, "price"), get("max_reply_tokens")),
        ModelOptions(
            get("meta_model") or name, get("meta_api_base"), _price(given, "meta_price"), get("max_reply_tokens")
        ),
    )
    roles = parse_roles(_listed(get("role")), executor, get("api_base"))
    if meta.embedded and executor.embedded and any(options.api_base for _, options in roles):
        executor = replace(executor, api_base=None)  # the address was for a role
    return Settings(
        roles=roles,
        task=task_options(data, home, given),
        model=executor,
        meta=meta,
        judge=judge_model(meta, get("judge_model"), get("judge_api_base"), _price(given, "judge_price")),
        embedder=embedding_model(get("embedding_model"), get("embedding_api_base"), get("embedding_price")),
        limits=limits_from(given),
        space=os.fspath(get("space", "default")),
        options=Options(get("warmup"), get("value_model", "gp")),
        start=read_design(os.fspath(given["start"]), home).source if get("start") else None,
        ceilings=Ceilings(get("max_cost"), latency_from(get("max_latency"))),
        **{key: given[key] for key in _AS_THEY_ARE if key in given},
    )


_AS_THEY_ARE = ("strategy", "seed", "concurrency", "cluster", "allow_unconfined", "warm_start", "racing", "hold")


def task_options(data: Rows, home: Home, given: Mapping[str, Any]) -> TaskOptions:
    named: dict[str, Any] = {
        key: given.get(key) for key in ("target", "solution", "instructions", "table", "max_steps")
    }
    named |= {key: _listed(given.get(key)) for key in ("rubric", "mcp", "allow")}
    named |= {key: os.fspath(given[key]) for key in ("data_dir", "policy", "tools") if _is_path(given.get(key))}
    splits = [name for name in ("train", "validation", "test") if given.get(name) is not None]
    return TaskOptions(
        _as_file(data, home),
        inputs=_listed(given.get("input")),
        metric=None if callable(given.get("metric")) else given.get("metric"),
        files={name: _as_file(given[name], home) for name in splits},
        objects=python_objects(given),
        **named,
    )


def python_objects(given: Mapping[str, Any]) -> dict[str, Any]:
    """Named as a task file would name them."""
    metric, tools = given.get("metric"), given.get("tools")
    found = {"score": metric} if callable(metric) else {}
    return (
        found if tools is None or _is_path(tools) else found | {"TOOLS": tools if isinstance(tools, dict) else [*tools]}
    )


def limits_from(given: Mapping[str, Any]) -> Limits:
    time = seconds_from(given.get("time"), "--time")
    return Limits(given.get("budget"), given.get("max_total_tokens"), time, given.get("max_designs"))


def _as_file(rows: Rows, home: Home) -> str:
    """Rows from Python are saved beside the archive, so that their run can be resumed like any other."""
    if isinstance(rows, str | os.PathLike):
        return str(os.fspath(rows))
    if hasattr(rows, "to_dicts"):  # polars
        rows = rows.to_dicts()
    elif hasattr(rows, "columns") and hasattr(rows, "to_dict"):  # pandas
        rows = _records(rows)
    records: list[Any] = list(rows) if isinstance(rows, Iterable) else []
    if not records or not all(isinstance(row, Mapping) for row in records):
        raise InputError(
            'The data must be a path, a DataFrame, or a list of dicts such as {"input": ..., "target": ...}.'
        )
    text = "".join(f"{json.dumps(dict(row), default=_plain)}\n" for row in records)
    path = home.folder / "inputs" / f"rows-{hashlib.sha256(text.encode()).hexdigest()[:12]}.jsonl"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another runs_dir.") from None
    return str(path)


def _records(frame: Any) -> Any:
    if not frame.columns.is_unique:
        raise InputError("Two of the DataFrame's columns have one name. Rename or drop one.")
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _plain(value: Any) -> Any:
    """As a spreadsheet's cell is read: a date at midnight is its day."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value).removesuffix(" 00:00:00")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _price(given: Mapping[str, Any], key: str) -> Price | None:
    price = given.get(key)
    text = ",".join(map(str, price)) if isinstance(price, list | tuple) else price
    return parse_price(None if text is None else str(text), f"--{key.replace('_', '-')}")
