"""`search`, `resume` and `finish`."""

from typing import Any

from metasearch import cli
from metasearch.cli import flags
from metasearch.cli.exits import conclude
from metasearch.display import results
from metasearch.display.terminal import console
from metasearch.home import RUNS, Home


def search(
    data: flags.Data,
    table: flags.Table = None,
    data_dir: flags.DataDir = None,
    input: flags.Inputs = None,
    target: flags.Target = None,
    solution: flags.Solution = None,
    metric: flags.Metric = None,
    rubric: flags.Rubric = None,
    instructions: flags.Instructions = None,
    validation: flags.Validation = None,
    test: flags.Test = None,
    max_steps: flags.MaxSteps = None,
    tools: flags.Tools = None,
    mcp: flags.Mcp = None,
    allow: flags.Allow = None,
    policy: flags.Policy = None,
    model: flags.Model = "local",
    api_base: flags.ApiBase = None,
    price: flags.Price = None,
    role: flags.Role = None,
    meta_model: flags.MetaModel = None,
    meta_api_base: flags.MetaApiBase = None,
    meta_price: flags.MetaPrice = None,
    judge_model: flags.JudgeModel = None,
    judge_api_base: flags.JudgeApiBase = None,
    judge_price: flags.JudgePrice = None,
    embedding_model: flags.Embedder = None,
    embedding_api_base: flags.EmbedderApiBase = None,
    embedding_price: flags.EmbedderPrice = None,
    max_reply_tokens: flags.ReplyTokens = None,
    concurrency: flags.Concurrency = None,
    cluster: flags.Cluster = None,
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
    warm_start: flags.WarmStart = True,
    racing: flags.Racing = True,
    hold: flags.Hold = False,
    seed: flags.Seed = 0,
    allow_unconfined: flags.Unconfined = False,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Search for the best agent, test it against the direct prompt, and export it."""
    given = flags.keywords(locals(), "data", "dry_run")
    from metasearch.api import keywords, library, searches
    from metasearch.display.progress import Progress

    with Progress(began=cli.STARTED) as progress:
        if dry_run:
            result = searches.dry_run(keywords.settings_from(data, Home.of(runs_dir, db), given), progress)
        else:
            result = library.search(data, progress=progress, **given).model_dump()
    if not dry_run:
        return _finish_search(result, Home.of(runs_dir, db), json)
    results.show_plan(console(stderr=json), result)
    conclude(result, json)


def resume(
    run: flags.Run = None,
    budget: flags.Budget = None,
    time: flags.Time = None,
    max_total_tokens: flags.MaxTokens = None,
    max_designs: flags.MaxDesigns = None,
    concurrency: flags.Concurrency = None,
    cluster: flags.Cluster = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Go on with a paused search, or extend one by raising its limit. Limits are totals for the whole run."""
    given = flags.keywords(locals())
    from metasearch.api import library
    from metasearch.display.progress import Progress

    with Progress(began=cli.STARTED) as progress:
        result = library.resume(progress=progress, **given)
    _finish_search(result.model_dump(), Home.of(runs_dir, db), json)


def finish(
    run: flags.Run = None,
    cluster: flags.Cluster = None,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
) -> None:
    """Open the test rows of a run that is held open or paused, and give the verdict."""
    from metasearch.api import library
    from metasearch.display.progress import Progress

    with Progress(began=cli.STARTED) as progress:
        result = library.finish(run, runs_dir=runs_dir, db=db, cluster=cluster, progress=progress)
    _finish_search(result.model_dump(), Home.of(runs_dir, db), json)


def _finish_search(result: dict[str, Any], home: Home, json: bool) -> None:
    results.show_search(console(stderr=json), result, home)
    conclude(result, json)
