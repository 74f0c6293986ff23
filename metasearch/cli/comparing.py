"""`compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from metasearch.api.flags import CompareKeywords
from metasearch.cli import flags
from metasearch.cli.exits import conclude
from metasearch.display.terminal import console
from metasearch.home import RUNS, Home

_STRATEGIES = "Names or files, by commas or repeated, or all. The rest are set against the first. Default: mcts,random."


@flags.takes(CompareKeywords)
def compare(
    data: flags.Data,
    strategy: Annotated[
        list[str] | None, typer.Option("--strategy", "--strategies", metavar="NAMES", help=_STRATEGIES)
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Searches with each strategy, from --seed upwards.")] = 3,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Where the charts go.")
    ] = None,
    *,
    runs_dir: flags.RunsDir = RUNS,
    db: flags.Db = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Search with several strategies on the same rows, and compare their winners. Limits are for each search."""
    from metasearch.api import library
    from metasearch.display.leaderboard import show_leaderboard
    from metasearch.display.progress import Tally

    with Tally() as progress:
        comparison = library.compare(
            data,
            strategy or ["mcts", "random"],
            seeds=seeds,
            plot=output,
            runs_dir=runs_dir,
            db=db,
            progress=progress,
            **flags.given(options),
        ).model_dump()
    show_leaderboard(console(stderr=json), comparison, Home.of(runs_dir, db))
    conclude(comparison, json)
