"""What an author is shown of a strong executor's failures, and what it may do about them from outside."""

import json
import re
import shlex
from collections import Counter

import pytest

from metasearch.design import Design
from metasearch.space.prompt import prompt_of
from metasearch.strategies.prompts import METRIC_MEANINGS
from tests import desk
from tests.desk import reply_with, rule, saved, section, shown_rows
from tests.loopback import text_of

HOLD = ["--budget", 0.05, "--max-designs", 1, "--hold"]


@pytest.fixture
def splits(cli, server, worker):
    """Those of a run that is held open after its baseline."""
    made = desk.set_up(server)
    cli("search", *desk.FLAGS, *worker, *HOLD)
    return made


def last_prompt():
    return prompt_of(Design(desk.stored()[1][-1].source), desk.PROMPT)


def is_missed(row):
    return "thanks" not in row.input


def test_a_brief_is_made_of_mined_failures_with_their_counts_and_contrasts(cli, splits):
    result = cli("brief", "--json").json

    brief = result["brief"]
    failures, successes = (shown_rows(section(brief, title)) for title in ("Failures", "Similar rows"))
    assert max(failures) >= 24
    assert all(is_missed(splits.train[row]) for row in failures)
    assert len({splits.train[row].target for row in failures}) > 1
    assert successes and not any(is_missed(splits.train[row]) for row in successes)
    right, tried = map(int, re.search(r"on training rows: (\d+) of (\d+)", brief).groups())
    counts = re.findall(r"^- (\d+): answered (\w+) where the target is (\w+)$", brief, re.M)
    assert 0 < sum(int(count) for count, *_ in counts) <= tried - right
    assert all(answer in desk.TOPICS.values() and target not in desk.TOPICS.values() for _, answer, target in counts)
    assert METRIC_MEANINGS["label"] in brief
    assert f"<keep>{desk.KEPT}</keep>" in brief
    assert result["write"] == "prompt" and brief.endswith("```text")


def test_the_next_brief_shows_fresh_failures_and_what_the_last_edit_did(cli, server, models):
    splits = desk.set_up(server, 800, lambda request: reply_with(rule("abroad"), rule("invoice", "legal")))
    flags = [*desk.FLAGS, *models, "--budget", 0.5, "--max-designs", 2, "--hold"]
    cli("search", *flags, "--max-total-tokens", 60_000)
    baseline, child = desk.stored()[1]
    first = text_of(server.to("writer")[0])

    second = cli("brief", "--parent", baseline.design_id, "--json").json["brief"]

    before, after = (set(shown_rows(section(brief, "Failures"))) for brief in (first, second))
    assert len(after - before) > len(after) / 2
    others = section(second, "Other designs")
    assert f'Its prompt adds "{rule("abroad")} {rule("invoice", "legal")}"' in others
    assert re.search(r"it fixed \d+ validation rows and broke \d+", others)
    for verb, word in (("fixed", "abroad"), ("broke", "invoice")):
        rows = re.search(rf"Training rows that it {verb}: ([\d, ]+)", others)[1].split(", ")
        assert all(word in splits.train[int(row)].input or "lawyer" in splits.train[int(row)].input for row in rows)
    assert child.status == "dropped"
    assert not any(row.input in first + second for row in (*splits.validation, *splits.test))


def test_a_brief_counts_a_records_failures_by_field(cli, server, worker):
    rows = [{"input": f"Order {n}", "target": {"id": n, "to": {"city": "Rome"}, "paid": True}} for n in range(40)]
    saved("orders.jsonl", "\n".join(map(json.dumps, rows)))

    def script(request):
        n = int(re.findall(r"Order (\d+)", text_of(request))[-1])
        return json.dumps({"id": n, "to": {"city": "Oslo" if n % 2 else "Rome"}, "paid": n % 3 > 0})

    server.script = script
    cli("search", "orders.jsonl", *worker, *HOLD)

    brief = cli("brief", "--json").json["brief"]

    listed = [int(n) for n in re.findall(r"Order (\d+) \| Answer", cli("traces", "--outcome", "wrong").out)]
    counts = Counter({field: int(count) for count, field in re.findall(r"- (\d+): the field (\S+) is wrong", brief)})
    assert counts == {"to.city": sum(n % 2 for n in listed), "paid": sum(n % 3 == 0 for n in listed)}
    assert METRIC_MEANINGS["json"] in brief


def test_a_very_long_prompt_is_shown_whole_and_has_room_to_be_rewritten(cli, server, models):
    prompt = desk.prompt_with(*(f"House rule {n} holds on each day of the week." for n in range(700)))
    desk.set_up(server, 100, prompt=prompt)

    cli("search", *desk.FLAGS, *models, "--max-designs", 2, "--hold")

    request = server.to("writer")[0]
    assert prompt in re.sub("</?keep>", "", text_of(request))
    assert request.get("max_tokens", request.get("max_completion_tokens")) > len(prompt) / 4
    assert last_prompt().startswith(f"{prompt}\n")


def test_write_chooses_what_a_brief_asks_for(cli, worker, splits):
    code = cli("brief", "--write", "code", "--json").json
    assert code["brief"].endswith("```python") and "def workflow" in code["brief"]
    assert "def workflow" not in cli("brief", "--write", "prompt").out

    deaf = cli("add", saved("deaf.py", "def workflow(ctx):\n    return 'billing'"), "--json").json["id"]
    assert "never reads ctx.instructions" in cli("brief", "--parent", deaf, "--write", "prompt", status=2).err

    cli("search", *desk.FLAGS, *worker, *HOLD, "--space", "prompt")
    assert "runs no new code" in cli("brief", "--write", "code", status=2).err


def test_traces_lists_training_rows_for_nothing_and_shows_one_whole(cli, server, splits):
    calls = len(server.requests)
    abroad = [n for n, row in enumerate(splits.train) if "abroad" in row.input]

    assert shown_rows(cli("traces", "--contains", "Abroad my").out) == abroad
    assert shown_rows(cli("traces", "--offset", len(splits.train) - 1).out) == [len(splits.train) - 1]
    assert shown_rows(cli("traces", "--outcome", "wrong").out) == []
    assert len(server.requests) == calls

    whole = cli("traces", "--row", abroad[0], "--json").json["text"]
    assert splits.train[abroad[0]].input in whole and "Target: customs (score 0.00)" in whole
    assert shown_rows(cli("traces", "--outcome", "wrong").out) == abroad[:1]
    assert "numbered from 0" in cli("traces", "--row", len(splits.train), status=2).err


def test_try_compares_a_draft_with_its_parent_and_adds_no_design(cli, server, splits):
    inputs = [row.input for row in splits.train]
    fixed, broken, same = (
        next(n for n, text in enumerate(inputs) if words in text)
        for words in ("abroad", "invoice, thanks", "parcel, thanks")
    )
    draft = saved("draft.md", reply_with(rule("abroad"), rule("invoice", "legal")))
    server.requests.clear()

    tried = cli("try", draft, "--row", fixed, "--row", broken, "--row", same, "--json").json

    assert (tried["rows"], tried["fixed"], tried["broken"]) == ([fixed, broken, same], [fixed], [broken])
    assert shown_rows(tried["text"]) == [broken]
    assert tried["spent_usd"] == pytest.approx(server.bill)
    assert f"fixed [{fixed}]" in cli("try", draft).out
    assert {desk.ticket_of(request) for request in server.requests} <= set(inputs)
    assert len(desk.stored()[1]) == 1


def test_an_added_prompt_is_raced_and_wins(cli, splits):
    cli("brief")

    added = cli("add", saved("reply.md", reply_with(*map(rule, desk.DETAILS))), "--json").json

    assert added["status"] == "led"
    assert last_prompt() == desk.prompt_with(*map(rule, desk.DETAILS))
    assert cli("finish", "--json").json["recommended"] == added["id"]


def test_a_txt_file_is_the_prompt_itself_unless_it_is_a_reply(cli, splits):
    for example in ("Be kind.", "Such as:\n```text\nbilling\n```", "Never:\n```python\nX = 1\n```"):
        cli("add", saved("new.txt", desk.prompt_with(example) + "\n"))
        assert last_prompt() == desk.prompt_with(example)

    cli("add", saved("reply.txt", reply_with("Be quick.")))
    assert last_prompt() == desk.prompt_with("Be quick.")


def test_a_change_that_drops_a_kept_passage_is_refused(cli, splits):
    files = {
        "reply.md": "Shorter.\n```text\nRoute it.\n```",
        "new.txt": "Route it.",
        "edit.py": "REWRITTEN_PROMPT = 'Route it.'",
    }
    for name, text in files.items():
        for command in ("try", "add"):
            assert desk.KEPT in " ".join(cli(command, saved(name, text), status=2).err.split())

    unsent = saved("mine.py", "def workflow(ctx):\n    return ctx.llm(ctx.task)")
    assert desk.KEPT in " ".join(cli("add", unsent, status=2).err.split())
    assert len(desk.stored()[1]) == 1


def test_each_command_and_flag_that_the_skill_names_exists(cli):
    skill = cli("skill").out
    commands = re.findall(r"(?:^|`)metasearch ([a-z][^`\n]*)", skill.partition("## Start")[2], re.M)

    assert skill.startswith("---\nname: metasearch\n")
    assert {words.split()[0] for words in commands} >= {"search", "brief", "traces", "try", "add", "finish"}
    helps = ""
    for name, *words in map(shlex.split, commands):
        text = cli(name, "--help").out
        assert all(word in text for word in words if word.startswith("-"))
        helps += text
    assert all(flag in helps for flag in re.findall(r"--[a-z][a-z-]+", skill))
