"""The recorded table, and the harness that replays it through the product's search."""

import pytest

from benchmarks import record, rivals, spend, worlds
from benchmarks.__main__ import DOCS, with_table
from metasearch.models.budget import Limits


def test_the_table_has_every_design_of_its_space_on_every_row():
    space, designs, scores, tokens = worlds.table()

    assert len(set(map(space.describe, designs))) == len(record.every_design(space)) == 110
    assert scores.shape == tokens.shape == (110, record.ROWS)


@pytest.mark.parametrize("rival", rivals.RIVALS)
def test_each_strategy_gains_on_the_table_within_its_tokens(rival):
    world, limit = worlds.recorded(0), 40_000 if rivals.RIVALS[rival].racing else 200_000
    score, tokens = spend.search("Recorded", rival, Limits(tokens=limit), 0)

    assert score > 100 * world.test[world.place(world.space.baseline)] + 10
    assert limit / 2 < tokens <= limit


def test_make_bench_rewrites_its_own_table_of_the_results_and_no_other():
    page = (DOCS / "results.md").read_text()

    rewritten = with_table(page, "| New | 1 |\n")

    assert rewritten.count("| New | 1 |") == 1 and "| Racing, swebench_verified" not in rewritten
    assert rewritten.count("|---|") == page.count("|---|")
