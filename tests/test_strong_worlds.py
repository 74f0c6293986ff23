"""The simulated worlds with a strong executor, their scripted meta-model, and the relay."""

import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import fmean

import pytest

from benchmarks import chat_server, relay
from benchmarks.strong import truth
from benchmarks.strong.meta_model import meta_reply, read_rows
from benchmarks.strong.ours import Metasearch
from benchmarks.strong.peer import Gepa
from benchmarks.strong.recalling import RecordedMemory
from benchmarks.strong.rules import read_rules, write_rule
from benchmarks.strong.worlds import NULL_WORLDS, WORLDS
from metasearch.runtime.recall import Memory

REFUND = "Ticket {}: Hello. I would like a refund for the lamp. The order was shipped abroad. Thanks."


def gain(world, *sentences):
    changed = "\n".join([world.prompt, *sentences])
    return truth.of_prompt(world, changed).score - truth.of_prompt(world, world.prompt).score


def rules_for(kinds):
    return [write_rule(kind.topic, kind.detail, kind.queue) for kind in kinds]


def request(prompt, rows, ending):
    shown = "\n\n".join(f"{ticket}\nReply: {answer}\nTarget: {target}" for ticket, answer, target in rows)
    return (("user", f"```\n{prompt}\n```\n\n{shown}\n\n# Your turn\nNot billing. {ending}"),)


@pytest.mark.parametrize("name", WORLDS)
def test_a_world_starts_strong_and_has_room_only_if_it_says_so(name):
    world = WORLDS[name](1)
    start = truth.of_prompt(world, world.prompt).score
    replies = [world.reply((("system", world.prompt), ("user", row.input))) for row in world.rows]
    seen = 100 * fmean(world.score(reply, row.target) for reply, row in zip(replies, world.rows, strict=True))

    assert 75 < start < 90
    assert seen == pytest.approx(start, abs=3.5)
    if name in NULL_WORLDS:
        assert world.ceilings == pytest.approx((start, start))
    else:
        assert start + 5 < world.ceilings.prompt_only <= world.ceilings.overall < 97


@pytest.mark.parametrize(
    "prose",
    [
        "Refund requests for orders shipped abroad go to customs.",
        "If a customer wants their money back on an international order, choose **Customs**, not aftersales.",
        "Refunds go to aftersales, unless the order was sent overseas, in which case use customs.",
        "Send these to customs:\n- a refund of an order that went to another country",
    ],
)
def test_the_executor_follows_a_rule_however_it_is_worded(prose):
    assert gain(WORLDS["rules"](0), prose) == pytest.approx(3.1, abs=0.1)


def test_broad_rules_and_long_prompts_do_harm():
    world = WORLDS["rules"](0)

    assert gain(world, "Anything that mentions a gift card goes to fraud.") < -2
    assert -3 < gain(world, "Be careful. " * 700) < -1
    assert gain(WORLDS["worse"](0), "Be careful.") == pytest.approx(-5, abs=0.05)


def test_some_gains_need_a_rule_and_an_example():
    world = WORLDS["together"](0)

    assert gain(world, *rules_for(kind for kind in world.desk.kinds if kind.needs_example)) < 1
    assert world.ceilings.overall > world.ceilings.prompt_only + 6


def test_the_trap_pays_at_once_and_blocks_larger_gains():
    world = WORLDS["trap"](0)
    blanket = write_rule(None, "business", "partners")
    precise = rules_for(world.desk.kinds)

    assert gain(world, blanket) > max(gain(world, rule) for rule in precise)
    assert gain(world, blanket, *precise) < gain(world, *precise) - 6


def test_the_meta_model_learns_only_what_it_is_shown():
    world = WORLDS["rules"](0)
    learnt = []
    for number in range(100_000, 100_080, 2):  # the house rule says customs
        rows = [(REFUND.format(number + offset), "aftersales", "legal") for offset in (0, 1)]
        reply = meta_reply(request(world.prompt, rows, "Reply in ```text"))
        learnt += set(read_rules(reply.split("```text\n")[1])) - set(read_rules(world.prompt))

    assert {rule.queue for rule in learnt} == {"legal"}
    assert 25 < sum(rule.precision == 3 for rule in learnt) < len(learnt)


def test_the_meta_model_reads_rows_as_gepa_writes_them():
    row = f"## Inputs\n{REFUND.format(123456)}\n\n## Generated Outputs\naftersales\n\n## Feedback\nIt is customs.\n\n"

    assert read_rows([f"# Example 1\n{row}# Queues\nbilling"]) == [("refund", "abroad", "aftersales", "customs")]


@pytest.mark.parametrize(
    ("ending", "fence"), [("```text", "```text\nRoute"), ("```python", "```python\nREWRITTEN_PROMPT = "), ("", "```\n")]
)
def test_the_meta_model_uses_the_fence_that_is_asked_for(ending, fence):
    reply = meta_reply(request("Route tickets", [], ending))

    assert fence in reply
    assert reply.count("```") == 2


def test_the_quick_memory_recalls_what_the_products_does():
    rows = WORLDS["rules"](0).rows[:200]
    quick = RecordedMemory(rows)
    usual = Memory(rows)

    for query in ["", *(row.input for row in Random(0).sample(rows, 10))]:
        assert quick.recall(query, 8, asked=query, worked=True) == usual.recall(query, 8, asked=query, worked=True)


@pytest.mark.heavy
def test_a_quick_search_keeps_to_its_budget_and_repeats_exactly():
    search = Metasearch(flags={"max_designs": 4})
    first, second = (search(WORLDS["rules"](0), 0.1, 0) for _ in range(2))

    assert first == second
    assert 0 < first.spent <= 0.1


@pytest.mark.end_to_end
def test_a_quick_search_agrees_with_an_ordinary_one():
    world = WORLDS["rules"](0)
    world.rows = world.rows[:80]
    quick, slow = (Metasearch(flags={"max_designs": 3}, slow=slow)(world, 1, 0) for slow in (False, True))

    assert quick.description == slow.description
    assert (quick.score, quick.spent) == pytest.approx((slow.score, slow.spent))


def test_gepa_gains_within_its_budget():
    pytest.importorskip("gepa")
    world = WORLDS["rules"](0)
    shipped = Gepa(validation_rows=150, minibatch=100)(world, 0.25, 0)

    assert 0.22 < shipped.spent <= 0.25
    assert shipped.score > truth.of_prompt(world, world.prompt).score + 2


def post(address, text):
    tool = {"type": "function", "function": {"name": "look", "description": "Look at a row.", "parameters": {}}}
    body = {"model": "meta", "messages": [{"role": "user", "content": text}], "tools": [tool]}
    with urllib.request.urlopen(f"{address}/chat/completions", json.dumps(body).encode(), timeout=20) as response:
        return json.load(response)


def text_once_written(path):
    deadline = time.monotonic() + 20
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return path.read_text()


def test_the_relay_answers_from_a_file_and_remembers(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "POLL_SECONDS", 0.02)
    folder = tmp_path / "relay"
    with chat_server.serving(relay.Relay(folder, 1).respond) as address, ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, address, "What now?")
        shown = text_once_written(folder / "001.request.md")
        (folder / "001.reply.md").write_text("~~~tool_call\nlook\n~~~")
        assert "Rejected" in text_once_written(folder / "001.rejected.md")
        (folder / "001.reply.md").write_text('First this.\n~~~tool_call\n{"name": "look", "arguments": {"n": 3}}\n~~~')
        response = waiting.result()
        declined = post(address, "And now?")
    with chat_server.serving(relay.Relay(folder).respond) as address:
        again = post(address, "What now?")

    message = response["choices"][0]["message"]
    assert "What now?" in shown and "Look at a row." in shown
    assert message["content"] == "First this."
    assert message["tool_calls"][0]["function"] == {"name": "look", "arguments": '{"n": 3}'}
    assert response["usage"]["completion_tokens"] > 500
    assert declined["choices"][0]["message"]["content"] == relay.DECLINED
    assert again == response
    assert len(list(folder.glob("*.request.md"))) == 1
