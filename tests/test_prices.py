"""Prompt caching, service tiers and the rest of litellm's price list. The figures are read from that list."""

import datetime
import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from metasearch.errors import LimitReached
from metasearch.models.hosted import deprecation_date, hosted_endpoint
from metasearch.models.options import ModelOptions
from metasearch.models.overruns import Overruns
from metasearch.runtime.litellm_setup import listed_entry, load_litellm
from metasearch.runtime.messages import TokenCounts
from metasearch.space import load_space
from metasearch.store import Store
from tests import letters
from tests import wire_formats as formats
from tests.conftest import KEY, ROOT
from tests.loopback import Raw

pytestmark = pytest.mark.end_to_end

CLAUDE = "anthropic/claude-haiku-4-5"
GPT = "openai/gpt-5.4-mini"
LONG_INSTRUCTIONS = "Count with care. " * 300


def rate(model, name):
    return listed_entry(model)[name]


class CachingClaude:
    """It caches each prefix that ends in a marker, a token to a character, and keeps its own bill."""

    def __init__(self):
        self.cached = set()
        self.bill = 0.0

    def __call__(self, request):
        blocks = [*request.get("system", ()), *(block for turn in request["messages"] for block in turn["content"])]
        prefix = ""
        marked = [""]
        for block in blocks:
            prefix += block["text"]
            if "cache_control" in block:
                marked.append(prefix)
        read = max(len(each) for each in marked if not each or each in self.cached)
        written = len(marked[-1]) - read
        self.cached.update(marked)
        plain = len(prefix) - read - written
        self.bill += plain * rate(CLAUDE, "input_cost_per_token") + 5 * rate(CLAUDE, "output_cost_per_token")
        self.bill += read * rate(CLAUDE, "cache_read_input_token_cost")
        self.bill += written * rate(CLAUDE, "cache_creation_input_token_cost")
        usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return Raw(200, formats.anthropic("Answer: 1") | {"usage": usage | {"output_tokens": 5}})


def marked_turns(request):
    turns = [{"content": request["system"]}, *request["messages"]]
    return [index for index, turn in enumerate(turns) if "cache_control" in json.dumps(turn)]


@pytest.mark.parametrize(("memory", "marks_examples"), [("none", False), ("fixed", True), ("retrieved", False)])
def test_only_prefixes_that_rows_share_are_marked_and_the_spend_is_the_bill(
    cli, server, provider, memory, marks_examples
):
    server.script = claude = CachingClaude()
    Path("d.py").write_text(load_space().compose({"memory": memory}).source)
    train = letters.write_csv("train.csv", letters.rows(30)[10:])
    flags = ["--model", CLAUDE, "--api-base", server.url, "--instructions", LONG_INSTRUCTIONS, "--train", train]

    result = cli("evaluate", "d.py", letters.write_csv("t.csv", letters.rows(10)), *flags, "--json").json

    last_example = len(server.requests[0]["messages"]) - 1
    assert {tuple(marked_turns(request)) for request in server.requests} == {
        (0, last_example) if marks_examples else (0,)
    }
    assert result["spent_usd"] == pytest.approx(claude.bill)
    assert claude.bill < 0.3 * 10 * len(LONG_INSTRUCTIONS) * rate(CLAUDE, "input_cost_per_token")


def test_an_export_marks_the_same_prefix(cli, server, provider):
    server.script = CachingClaude()
    data = letters.write_csv("t.csv", letters.rows(12))
    cli(
        "search",
        data,
        "--model",
        CLAUDE,
        "--api-base",
        server.url,
        "--instructions",
        LONG_INSTRUCTIONS,
        "--max-designs",
        1,
    )
    scored = server.requests[0]

    cli("export")
    runpy.run_path("agent.py")["run"](scored["messages"][0]["content"][0]["text"])

    assert server.requests[-1] == scored


@pytest.mark.parametrize(
    ("model", "text"), [(CLAUDE, "Be brief."), (GPT, LONG_INSTRUCTIONS), ("gemini", LONG_INSTRUCTIONS)]
)
def test_no_marker_goes_on_a_short_prefix_or_to_a_provider_that_needs_none(server, provider, model, text):
    server.script = lambda request: Raw(200, formats.reply_for(model, "1"))
    provider(model).ask([{"role": "system", "content": text}, {"role": "user", "content": "Hi"}], shared_messages=1)
    assert "cache" not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("price", "per_million"),
    [
        ((1, 5), 100 + 600 + 375),
        ((1, 5, 0.1), 100 + 60 + 375),
        ((1, 5, 0.1, 2), 100 + 60 + 600),
        (None, 100 + 60 + 375),
    ],
)
def test_cache_reads_and_writes_are_priced_alike_when_paid_and_when_replayed(server, provider, price, per_million):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 600,
        "cache_creation_input_tokens": 300,
        "output_tokens": 1,
    }
    server.script = lambda request: Raw(200, formats.anthropic("1") | {"usage": usage})
    run = provider(CLAUDE, price=price)

    first = run.ask("x" * 1000)

    assert first.usage.usd == run.budget.spent.usd == pytest.approx((per_million + 5) / 1e6)
    assert run.ask("x" * 1000).usage.usd == first.usage.usd


def on_tier(tier, output_tokens=50):
    usage = {"prompt_tokens": 30, "completion_tokens": output_tokens, "total_tokens": 30 + output_tokens}
    return Raw(200, formats.openai("1") | {"service_tier": tier, "usage": usage})


def tier_cost(suffix, output_tokens=50):
    return 30 * rate(GPT, f"input_cost_per_token{suffix}") + output_tokens * rate(GPT, f"output_cost_per_token{suffix}")


@pytest.mark.parametrize(("served", "suffix"), [("flex", "_flex"), ("default", "")])
def test_the_flex_tier_is_asked_for_and_billed_as_it_was_served(server, connect, served, suffix):
    server.script = lambda request: on_tier(served)
    run = connect(model=GPT, price=None, params={"service_tier": "flex"})

    reply = run.ask()

    assert server.requests[0]["service_tier"] == "flex"
    assert run.budget.spent.usd == pytest.approx(tier_cost(suffix))
    assert reply.usage.usd == pytest.approx(tier_cost("_flex"))
    assert tier_cost("_flex") < tier_cost("")


def test_a_project_on_the_priority_tier_is_priced_so_and_the_budget_holds(server, connect):  # F32
    server.script = lambda request: on_tier("priority", request["max_completion_tokens"] - 1)
    run = connect(model=GPT, price=None, usd=0.4)

    def attempt(number):
        with suppress(LimitReached):
            run.ask(str(number))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(attempt, range(16)))

    bill = sum(tier_cost("_priority", request["max_completion_tokens"] - 1) for request in server.requests)
    assert 0.3 < bill <= 0.4
    assert run.budget.spent.usd == pytest.approx(bill)
    assert "service_tier=default" in run.notices[0]


def test_a_parameter_that_raises_the_price_is_reserved_for_and_is_in_a_designs_cost(server, provider):
    server.script = lambda request: Raw(200, formats.anthropic("15"))
    plain = provider("anthropic/claude-opus-5", price=None)
    fast = provider("anthropic/claude-opus-5", price=None, params={"speed": "fast"})
    tokens = TokenCounts(1000, 1000)

    assert fast.ask().usage.usd == pytest.approx(2 * plain.ask().usage.usd) == fast.budget.spent.usd
    assert fast.endpoint.worst(tokens).usd == pytest.approx(2 * plain.endpoint.worst(tokens).usd)


def test_a_price_above_the_worst_case_is_reserved_for_from_then_on(connect):
    endpoint = connect().endpoint
    tokens = TokenCounts(1000, 1000)
    with Store() as archive:
        overruns = Overruns(archive)
        overruns.observe(endpoint, bound=tokens, billed=tokens, usd=0.009)
        assert overruns.worst(endpoint, TokenCounts(1000, 0)).usd == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("model", "flags", "thinks"),
    [
        (GPT, [], False),
        (GPT, ["--param", "reasoning_effort=high"], True),
        ("openai/gpt-6-luna", [], True),
        (CLAUDE, [], False),
    ],
)
def test_a_dry_run_counts_thinking_only_where_the_model_will_think(cli, provider, data, model, flags, thinks):  # F41
    estimate = cli("search", data, "--model", model, *flags, "--dry-run", "--json").json["estimate"]
    assert (estimate["tokens_per_input"] > 1000) == thinks


def test_designs_are_compared_at_one_price_and_billed_by_the_hour(server, connect, monkeypatch):  # F41
    model = "deepseek/deepseek-flash"
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    entry = listed_entry(model)
    all_day = entry["off_peak_pricing"] | {"windows": [{"hours_utc": "00:00-00:00", "weekdays": list(range(1, 8))}]}
    always_off_peak = "deepseek/always-off-peak"
    load_litellm().register_model({always_off_peak: entry | {"off_peak_pricing": all_day}})
    server.script = lambda request: Raw(200, formats.openai("1"))
    run = connect(model=always_off_peak, price=None)

    reply = run.ask()

    assert reply.usage.usd == pytest.approx(30 * entry["input_cost_per_token"] + 50 * entry["output_cost_per_token"])
    assert run.budget.spent.usd == pytest.approx(
        30 * all_day["input_cost_per_token"] + 50 * all_day["output_cost_per_token"]
    )


def test_a_model_with_only_tiered_prices_is_priced_by_its_prompts_length(monkeypatch):  # F41
    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    short, long = listed_entry("dashscope/qwen-flash")["tiered_pricing"]
    endpoint = hosted_endpoint(ModelOptions("dashscope/qwen-flash"))

    for tokens, tier in ((1000, short), (300_000, long)):
        expected = tokens * tier["input_cost_per_token"] + 10 * tier["output_cost_per_token"]
        assert endpoint.usage(TokenCounts(tokens, 10)).usd == pytest.approx(expected)


@pytest.mark.parametrize(("days", "said"), [(-5, "was withdrawn on"), (20, "will be withdrawn on"), (400, None)])
def test_a_model_that_is_past_or_near_its_withdrawal_is_noted(cli, server, data, monkeypatch, days, said):  # F40
    day = (datetime.date.today() + datetime.timedelta(days)).isoformat()
    monkeypatch.setitem(listed_entry(GPT), "deprecation_date", day)

    shown = " ".join(cli("search", data, "--model", GPT, "--dry-run").err.split())

    assert f"{said} {day}" in shown if said else "withdrawn" not in shown


def test_the_docs_and_messages_name_only_current_models():  # F40
    paths = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "metasearch").rglob("*.py")]
    pattern = r"\b(?:openai/(?:gpt|o\d|text-)|anthropic/claude|gemini/gemini)[\w.-]*\w"
    named = {model for path in paths for model in re.findall(pattern, path.read_text())}

    assert len(named) >= 3
    assert [model for model in named if not listed_entry(model) or deprecation_date(listed_entry(model))] == []
