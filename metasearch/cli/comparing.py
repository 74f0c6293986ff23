"""`compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from metasearch.cli import flags, searches
from metasearch.cli.exits import conclude
from metasearch.display.terminal import console
from metasearch.home import Home

_STRATEGIES = "Names or files, by commas or repeated, or all. The rest are set against the first. Default: mcts,random."


def compare(
    data: flags.Data,
    strategy: Annotated[
        list[str] | None, typer.Option("--strategy", "--strategies", metavar="NAMES", help=_STRATEGIES)
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Searches with each strategy, from --seed upwards.")] = 3,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Where the charts go.")
    ] = None,
    **given: Any,
) -> None:
    """Search with several strategies on the same rows, and compare their winners. Limits are for each search."""
    from metasearch.api import library
    from metasearch.display.league import show_league
    from metasearch.display.progress import Tally

    with Tally() as progress:
        chosen, others = strategy or ["mcts", "random"], flags.keywords(given)
        found = library.compare(data, chosen, seeds=seeds, plot=output, progress=progress, **others).model_dump()
    show_league(console(stderr=given["json"]), found, Home.of(given["runs_dir"], given["db"]))
    conclude(found, given["json"])


flags.inherit(compare, searches.search, "dry_run", "warmup", "value_model", "warm_start", "hold")
