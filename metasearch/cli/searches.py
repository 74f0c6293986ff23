"""`search`, `resume` and `finish`."""

from pathlib import Path
from typing import Any

from metasearch import cli
from metasearch.cli import flags, results
from metasearch.cli.terminal import conclude, console


def search(
    data: flags.Data,
    table: flags.Table = None,
    inputs: flags.Inputs = None,
    target: flags.Target = None,
    solution: flags.Solution = None,
    metric: flags.Metric = None,
    instructions: flags.Instructions = None,
    validation: flags.Validation = None,
    test: flags.Test = None,
    tools: flags.Tools = None,
    model: flags.Model = "local",
    api_base: flags.ApiBase = None,
    price: flags.Price = None,
    meta_model: flags.MetaModel = None,
    meta_api_base: flags.MetaApiBase = None,
    meta_price: flags.MetaPrice = None,
    embedder: flags.Embedder = None,
    embedder_api_base: flags.EmbedderApiBase = None,
    embedder_price: flags.EmbedderPrice = None,
    reply_tokens: flags.ReplyTokens = None,
    concurrency: flags.Concurrency = None,
    budget: flags.Budget = None,
    time: flags.Time = None,
    max_total_tokens: flags.MaxTokens = None,
    max_designs: flags.MaxDesigns = None,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    max_latency: flags.MaxLatency = None,
    strategy: flags.Strategy = "mcts",
    space: flags.Space = "default",
    start: flags.Start = None,
    warmup: flags.Warmup = None,
    value_model: flags.ValueModel = "gp",
    cold_start: flags.ColdStart = False,
    no_racing: flags.NoRacing = False,
    hold: flags.Hold = False,
    seed: flags.Seed = 0,
    allow_unconfined: flags.Unconfined = False,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """Search for the best agent, test it against the direct prompt, and export it."""
    from metasearch import api
    from metasearch.cli.progress import Progress
    from metasearch.evaluation.economy import Ceilings
    from metasearch.loop.settings import Settings, embedding_model, model_pair
    from metasearch.models.budget import Limits
    from metasearch.models.endpoint import ModelOptions, parse_price
    from metasearch.strategies import Options
    from metasearch.tasks import TaskOptions

    own_splits = flags.files(validation=validation, test=test)
    executor, meta = model_pair(
        ModelOptions(model, api_base, parse_price(price, "--price"), reply_tokens),
        ModelOptions(meta_model or model, meta_api_base, parse_price(meta_price, "--meta-price"), reply_tokens),
    )
    settings = Settings(
        task=TaskOptions(data, inputs or [], target, solution, metric, instructions, own_splits, tools, table),
        model=executor,
        meta=meta,
        limits=Limits(budget, max_total_tokens, flags.seconds(time), max_designs),
        strategy=strategy,
        seed=seed,
        concurrency=concurrency,
        allow_unconfined=allow_unconfined,
        embedder=embedding_model(embedder, embedder_api_base, embedder_price),
        space=space,
        options=Options(warmup, value_model),
        warm_start=not cold_start,
        start=start and api.read_design(start, runs_dir).source,
        hold=hold,
        racing=not no_racing,
        ceilings=Ceilings(max_cost, flags.latency(max_latency)),
    )
    if dry_run:
        with Progress() as progress:
            plan = api.dry_run(settings, progress)
        results.show_plan(console(stderr=json), plan)
        return conclude(plan, json)
    with Progress() as progress:
        result = api.search(settings, runs_dir, progress, cli.STARTED)
    _finish_search(result, runs_dir, json)


def resume(
    run: flags.Run = None,
    budget: flags.Budget = None,
    time: flags.Time = None,
    max_total_tokens: flags.MaxTokens = None,
    max_designs: flags.MaxDesigns = None,
    concurrency: flags.Concurrency = None,
    runs_dir: flags.RunsDir = flags.RUNS,
    json: flags.Json = False,
) -> None:
    """Go on with a paused search, or extend one by raising its limit. Limits are totals for the whole run."""
    from metasearch import api
    from metasearch.cli.progress import Progress
    from metasearch.models.budget import Limits

    limits = Limits(budget, max_total_tokens, flags.seconds(time), max_designs)
    with Progress() as progress:
        result = api.resume(run, runs_dir, progress, limits, concurrency)
    _finish_search(result, runs_dir, json)


def finish(run: flags.Run = None, runs_dir: flags.RunsDir = flags.RUNS, json: flags.Json = False) -> None:
    """Open the test rows of a run that is held open or paused, and give the verdict."""
    from metasearch import api
    from metasearch.cli.progress import Progress

    with Progress() as progress:
        result = api.finish(run, runs_dir, progress)
    _finish_search(result, runs_dir, json)


def _finish_search(result: dict[str, Any], runs_dir: Path, json: bool) -> None:
    results.show_search(console(stderr=json), result, runs_dir)
    conclude(result, json)
