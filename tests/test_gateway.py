"""Money, the call cache and provider faults, one call at a time."""

import contextlib
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metasearch.api.model_flags import covered_by
from metasearch.errors import LimitReached, Paused
from metasearch.models import budget, client
from metasearch.models.hosted import hosted_endpoint
from metasearch.models.options import ModelOptions, parse_price
from metasearch.models.retries import RequestRefused
from tests.conftest import KEY
from tests.loopback import Answer, Failure, Loopback, text_of

pytestmark = pytest.mark.end_to_end

CODE = """Drop <think></think> blocks.
```python
def clean(reply):
    return reply.rpartition("</think>")[2].partition("<think>")[0]
```"""


def test_calls_in_flight_cannot_pass_the_budget_together(server, connect):
    server.script = lambda request: Answer("ok", usage={"prompt_tokens": 0, "completion_tokens": 15_000}, seconds=0.2)
    run = connect(usd=0.10)

    def attempt(number):
        with contextlib.suppress(LimitReached):
            return run.ask(str(number), max_tokens=15_000)

    with ThreadPoolExecutor(16) as pool:
        assert sum(map(bool, pool.map(attempt, range(16)))) == 3
    assert server.bill == run.budget.spent.usd == pytest.approx(0.09)


def test_a_call_that_does_not_fit_waits_for_others_to_settle(server, connect):
    run = connect(usd=0.05)
    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(lambda number: run.ask(str(number), max_tokens=15_000), range(8)))) == 8


def test_a_listed_model_is_priced_by_litellm_with_its_cached_tokens(server, connect):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}}
    server.script = lambda request: Answer("ok", usage=usage)
    run = connect(model="openai/gpt-4o-mini", price=None)

    first, again = run.ask(), run.ask()

    expected = (100 * 0.15 + 900 * 0.075 + 100 * 0.60) / 1e6
    assert first.usage.usd == again.usage.usd == run.budget.spent.usd == pytest.approx(expected)


def test_the_users_price_may_name_cached_tokens(server, connect):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}}
    server.script = lambda request: Answer("ok", usage=usage)

    assert connect(price=parse_price("1,2,0.10", "--price")).ask().usage.usd == pytest.approx(0.00039)
    assert connect().ask().usage.usd == pytest.approx(0.0012)


def test_a_calls_worst_case_is_stored_before_it_is_sent(server, connect):
    run, stored = connect(), []
    server.script = lambda request: stored.extend(run.charges()) or "ok"

    run.ask(max_tokens=1000)

    assert [(charge.estimated, charge.usd > 0.002) for charge in stored] == [(True, True)]
    assert [(charge.estimated, charge.usd) for charge in run.charges()] == [(False, pytest.approx(server.bill))]


CALLS = st.tuples(st.integers(0, 3000), st.integers(1, 3000), st.floats(0, 1), st.sampled_from(["ok", "ok", "lost"]))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CALLS, min_size=8, max_size=24), st.floats(0.001, 0.06), st.integers(1, 16))
def test_no_mix_of_calls_and_lost_replies_passes_the_budget(connect, monkeypatch, calls, usd, workers):
    """The provider bills a token a byte, and bills for the replies that are lost too."""
    run, bill, tried, salt = connect(usd=usd), [], set(), uuid.uuid4().hex

    def send(arguments):
        text = arguments["messages"][0]["content"]
        _, limit, share, fate = calls[int(text.split()[0])]
        usage = SimpleNamespace(
            prompt_tokens=len(text.encode()) + 9,
            completion_tokens=int(limit * share),
            total_tokens=0,
            prompt_tokens_details=None,
        )
        bill.append((usage.prompt_tokens + 2 * usage.completion_tokens) / 1e6)
        time.sleep(share / 200)
        if fate == "lost" and text not in tried:
            tried.add(text)
            raise TimeoutError
        message = SimpleNamespace(content="ok", tool_calls=None)
        return SimpleNamespace(usage=usage, choices=[SimpleNamespace(message=message, finish_reason="stop")])

    def attempt(number):
        with contextlib.suppress(LimitReached, Paused):
            run.ask(f"{number} {salt} {'é' * calls[number][0]}", max_tokens=calls[number][1])

    monkeypatch.setattr(client, "send", send)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(attempt, range(len(calls))))

    assert sum(bill) - 1e-12 <= run.budget.spent.usd <= usd
    assert sum(charge.usd for charge in run.charges()) == pytest.approx(run.budget.spent.usd)


def test_a_reply_without_usage_is_counted_at_its_worst_case(server, connect):
    server.script = lambda request: Answer("ok", usage={})
    run = connect()

    run.ask(max_tokens=1000)

    assert run.budget.spent.usd >= 1000 * 2 / 1e6
    assert "no token counts" in run.notices[0]


def test_samples_are_independent_and_a_rerun_gets_the_same_ones_free(server, connect):
    def samples(run):
        return [run.ask(temperature=0.8, position=f"/1.{index}#1").text for index in range(5)]

    first, rerun = samples(connect()), connect()
    assert len(set(first)) == 5
    assert samples(rerun) == first
    assert (len(server.requests), rerun.budget.spent.usd) == (5, 0)
    assert not set(samples(connect(seed=1))) & set(first)


def test_greedy_calls_are_shared_between_seeds_but_not_between_servers(server, connect):
    other = Loopback(lambda request: "elsewhere")
    try:
        assert connect(seed=1).ask().text == connect(seed=2).ask().text == "reply 1"
        assert connect(url=other.url).ask().text == "elsewhere"
    finally:
        other.stop()


def test_identical_calls_in_flight_are_sent_once(server, connect):
    server.script = lambda request: Answer("ok", seconds=0.2)
    run = connect()
    with ThreadPoolExecutor(8) as pool:
        assert {reply.text for reply in pool.map(lambda _: run.ask(), range(8))} == {"ok"}
    assert len(server.requests) == 1


def test_a_rate_limit_is_waited_out_as_told_and_costs_nothing(server, connect, monkeypatch):
    failures = iter([Failure(429, "Rate limit reached.", {"Retry-After": "7"})] * 2)
    server.script = lambda request: next(failures, "ok")
    run, waits = connect(), []
    monkeypatch.setattr(run.budget, "sleep", waits.append)

    assert run.ask().text == "ok"
    assert len(set(waits)) == 2
    assert all(7 <= wait <= 8.75 for wait in waits)
    assert run.budget.spent.usd == pytest.approx(server.bill)


@pytest.mark.parametrize(
    ("failure", "requests", "named"),
    [
        (Failure(401, f"Incorrect API key provided: {KEY}"), 1, "the key was refused"),
        (Failure(404, "No such model."), 1, "check the model's name"),
        (Failure(429, "You exceeded your current quota: insufficient_quota"), 1, "no quota or credit left"),
        (Failure(400, "You have reached your specified API usage limits."), 2, "usage limits"),
        (Failure(400, "Something is amiss."), 5, "Something is amiss"),
        (Failure(503, "Overloaded."), 4, "Overloaded"),
    ],
)
def test_a_provider_that_cannot_work_pauses_the_run(server, connect, failure, requests, named):
    server.script = lambda request: failure
    run = connect()

    with pytest.raises(Paused, match=named) as pause:
        run.ask()
    with pytest.raises(Paused):
        run.ask("another")

    assert KEY not in str(pause.value)
    assert (len(server.requests), run.budget.spent.usd) == (requests, 0)


def test_an_address_where_nothing_listens_costs_nothing(connect):
    gone = Loopback(None)
    gone.stop()
    run = connect(url=gone.url)

    with pytest.raises(Paused, match="nothing answers at its address"):
        run.ask()
    assert run.budget.spent.usd == 0


def test_a_prompt_that_is_too_long_is_the_senders_fault(server, connect):
    server.script = lambda request: Failure(400, "This model's maximum context length is 8 tokens.")
    with pytest.raises(RequestRefused):
        connect().ask()


def test_a_request_is_blamed_for_an_unclear_refusal_only_while_others_work(server, connect):
    server.script = lambda request: Failure(400, "Not allowed.") if "rude" in text_of(request) else "ok"
    run = connect()
    with pytest.raises(RequestRefused, match="Not allowed"):
        run.ask("rude")

    server.script = lambda request: Failure(400, "Not allowed.")
    with pytest.raises(Paused):
        run.ask("polite")
    assert run.budget.spent.usd == pytest.approx(server.bill)


def test_a_passing_400_is_no_score_even_if_it_speaks_of_credit(server, connect):
    faults = iter([Failure(400, "Could not handle 'my credit card balance'.")])
    server.script = lambda request: next(faults, "ok")
    assert connect().ask().text == "ok"


def test_lost_calls_pause_the_run_and_do_not_finish_it_by_spending_its_budget(server, connect):
    server.script = lambda request: Failure(504, "Late.")
    with pytest.raises(Paused, match="losing calls"):
        connect(usd=0.007).ask(max_tokens=1000)


def test_a_listed_meta_model_does_not_take_a_free_executors_price(server):
    def price(name, address=None):
        return hosted_endpoint(covered_by(ModelOptions("openai/mine", address, (0, 0)), ModelOptions(name))).price

    assert price("openai/gpt-4o") == (2.5, 10)
    assert price("openai/unlisted") == price("openai/gpt-4o", server.url) == (0, 0)


def test_a_reply_that_trickles_in_is_abandoned_and_counted_at_its_worst_case(server, connect, monkeypatch):
    replies = iter([Answer("slow", seconds=30, trickle=True)])
    server.script = lambda request: next(replies, "ok")
    monkeypatch.setattr(budget, "CALL_TIMEOUT", 4)
    run = connect()

    assert run.ask(max_tokens=1000).text == "ok"
    assert run.budget.spent.usd > 1000 * 2 / 1e6


def test_refused_parameters_are_adapted_once_and_the_output_limit_stays(server, connect):
    def fussy(request):
        if "max_tokens" in request:
            return Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request:
            return Failure(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return "ok"

    server.script = fussy
    run = connect(model="openai/team-prod")

    assert [run.ask(text).text for text in "ab"] == ["ok", "ok"]
    assert len(server.requests) == 4
    assert server.requests[-1]["max_completion_tokens"] == 100
    assert len(run.notices) == 2


@pytest.mark.parametrize(
    ("answer", "text", "truncated"),
    [
        (Answer("<think>maybe 12</think>15"), "15", False),
        (Answer("<think>maybe 12", "length"), "", True),
        (Answer(None, "length"), "", True),
        (Answer("maybe 12</think>15"), "15", False),
        (Answer("<think>skip <think></think> tags</think>15"), "15", False),
        (Answer("<think>the tag <think> opens</think>15"), "15", False),
        (Answer(f"<think>a\n```</think>{CODE}"), CODE, False),
        (Answer(CODE), CODE, False),  # F45
        (Answer(f"<think>Replies start with <think>, so strip it.</think>\n{CODE}"), CODE, False),
        (Answer('{"quote": "ends with </think> tag"}'), '{"quote": "ends with </think> tag"}', False),
        (Answer(f"It ends at `</think>`.\n{CODE}"), f"It ends at `</think>`.\n{CODE}", False),
        (Answer("```python\n# up to </think> only\n```"), "```python\n# up to </think> only\n```", False),
        (Answer("half a pair \ud83d"), "half a pair ?", False),
    ],
)
def test_reasoning_is_no_part_of_a_reply(server, connect, answer, text, truncated):
    server.script = lambda request: answer
    reply = connect().ask()
    assert (reply.text, reply.truncated) == (text, truncated)
