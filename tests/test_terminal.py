"""What the commands print on a terminal of 80 columns, in scripted worlds."""

import io
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

import metasearch
from metasearch.display import terminal
from metasearch.display.prompt_change import show_diff_lines
from tests import desk, letters
from tests.loopback import Answer
from tests.priced_models import Model, World, files, misses, trials

NAME = re.compile(r'adds "Tickets that say \w+ go to \w+"')


@pytest.fixture(autouse=True)
def _narrow(monkeypatch):
    class Narrow(Console):
        width = property(lambda _: 80, lambda *_: None)

    monkeypatch.setattr(terminal, "Console", Narrow)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def search(cli, server, models):
    """Runs a search in which one rule mends half of the tickets."""

    def run(*flags):
        desk.set_up(server, count=60)
        letters.write_csv("tickets.csv", [*desk.rows(3000)[:3000:100], *desk.rows(60)[30:]])
        return cli("search", *desk.FLAGS, *models, "--space", "prompt", "--warmup", 0, "--max-designs", 2, *flags)

    return run


def flat(output):
    return " ".join(output.split())


def test_a_search_gives_advice_then_evidence_then_the_change_and_commands_for_any_folder(
    cli, search, monkeypatch, tmp_path
):
    finished = search("--max-cost", 5)

    result = finished.json
    said = flat(finished.err)
    changed = result["changed_rows"]
    fixed = len(changed["fixed"])
    assert NAME.fullmatch(result["winner"]["name"]) and result["winner"]["description"].startswith("direct + prompt ")
    assert changed["winner_right"] - changed["incumbent_right"] == fixed > 0
    assert changed["winner_right"] / result["test_rows"] == result["winner"]["test_score"]
    in_order = [
        "Use the winner: ",
        result["winner"]["name"],
        "The 95% interval",
        f"it fixed {fixed} and broke 0",
        "at most $5.00 per 1,000 inputs (--max-cost)",
        "+ Tickets that say",
        f"fixed {changed['fixed'][0]['input']}",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), said.partition("Opening the test rows. ")[2])
    assert result["outcome"] == "better"
    assert said.count("A test of ") == 1 and "direct + prompt" not in said
    assert re.search(r"\d+ of \d+ (hard )?rows right; it fixed \d+ and broke 0", said)
    assert all(len(line) <= 80 for line in finished.err.splitlines() if "metasearch " not in line)
    assert str(metasearch.Archive().result()).startswith("Use the winner: ")

    winner = metasearch.Archive().design()
    assert (winner.name, winner.fate[:16]) == (result["winner"]["name"], "Leads: it fixed ")
    for listing in (["archive", "list"], ["archive", "show"], ["archive", "diff", winner.id], ["recommend"]):
        assert winner.name in flat(cli(*listing).out)
    assert "The design's code" not in cli("archive", "diff", winner.id).out
    assert f"{winner.right}/{winner.rows}" in cli("archive", "list").out
    assert "use the winner: gain, +" in cli("archive", "runs").out

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    export, diff, _ = (shlex.split(line) for line in re.findall(r"metasearch (.*)", finished.err))
    compared = flat(cli(*diff).out)
    assert f"fixed {changed['fixed'][0]['input']}" in compared and "+ Tickets that say" in compared
    assert f"Among the test rows, it fixed {fixed} and broke 0." in compared and "REWRITTEN_PROMPT" not in compared
    apply = re.search("Apply it: +(.*)", cli(*export).out)[1]
    assert winner.name in Path("change.patch").read_text()
    subprocess.run(shlex.split(apply), check=True, cwd="/")
    assert "Tickets that say" in (tmp_path / "prompt.txt").read_text()


def test_a_design_over_the_ceiling_is_shown_with_both_figures_and_the_prompt_is_kept(search):
    finished = search("--max-cost", 0.04)

    said = flat(finished.err)
    assert re.search(r"over adds .* it costs \$0\.04\d per 1,000 inputs, and --max-cost is \$0\.040", said)
    assert "Opening the test rows. Keep your prompt: " in said and "runs your prompt, with no change" in said
    assert not re.search(r"^winner ", finished.err, re.M)
    assert "metasearch export" not in said and finished.json["changed_rows"] is None


@pytest.mark.parametrize("flags", [[], ["--strategy", "gepa"], ["--max-designs", 2]])
def test_a_meta_model_that_wrote_nothing_is_named_as_the_cause_and_no_limit_is_blamed(cli, server, models, flags):
    desk.set_up(server, count=60, writer=lambda _: "No idea.")

    finished = cli("search", *desk.FLAGS, *models, "--space", "prompt", *flags)

    said = flat(finished.err)
    assert finished.json["failed_proposals"] == said.count(" invalid ") > 0
    assert "wrote nothing that could be scored. Try another --meta-model." in said and "can raise them" not in said


def test_a_survey_of_models_does_not_hide_that_the_meta_model_wrote_nothing(cli, server):
    world = World({"pro": Model((10, 40), misses(0, 1)), "flash": Model((1, 4), misses(0))}, lambda _: "No idea.")

    finished = cli("search", *files(40, 40, 30), *world.serve(server), "--space", "prompt", "--json")

    assert any(trial.operator == "models" and trial.rows for trial in trials())
    assert finished.json["failed_proposals"] == flat(finished.err).count(" invalid ") > 0


def test_check_opens_with_its_verdict_and_turns_an_exports_warnings_into_a_note(cli, server, worker, recwarn):
    data = letters.write_csv("letters.csv", letters.rows(20))
    cli("search", data, *worker, "--max-designs", 1, "--strategy", "random")
    exported = re.search("Run it: +(.*)", cli("export").out)[1]
    server.script = lambda _: Answer("Answer", "length")

    checked = cli("check", "agent.py", data, *worker[2:], "--limit", 3, "--fail-under", 0.5, status=1)

    assert shlex.split(exported)[1] == str(Path("agent.py").absolute())
    assert checked.out.startswith("Failed.\n")
    assert "Note The agent warned 3 times: The reply was cut off" in flat(checked.err)
    assert not [each for each in recwarn if "cut off" in str(each.message)]


def test_the_baselines_line_gives_the_same_estimate_as_the_result(cli, server, worker):
    server.script = lambda _: "Answer: 999"

    held = cli("search", letters.write_csv("letters.csv", letters.rows(40)), *worker, "--max-designs", 1, "--hold")

    said = flat(held.err + held.out)
    assert re.findall(r"best est\. (\d+%)", said) == re.findall(r"leads with an estimated (\d+%)", said) == ["2%"]


def test_a_test_that_is_sized_anew_is_said_to_be_a_revision(cli, server, worker):
    server.script = lambda _: Answer("Answer: 1", usage={"prompt_tokens": 10, "completion_tokens": 1000})
    data = letters.write_csv("letters.csv", letters.rows(200))

    shown = cli("search", data, *worker, "--budget", 0.1, "--max-designs", 1, "--hold").err

    planned, revised = re.findall(r"A test of (\d+) rows", flat(shown))
    assert len(re.findall("^Test ", shown, re.M)) == 1
    assert f"the limits allow {revised} test rows, and not the {planned} that were planned" in flat(shown)


def test_a_dry_run_says_how_long_it_takes_a_reply_to_be(cli, worker):
    planned = cli("search", letters.write_csv("letters.csv", letters.rows(40)), *worker, "--dry-run")

    assert re.search(r"Cost about \$.* if the baseline's replies have 150 tokens", flat(planned.out))
    usual, short = re.findall(r"about \$([\d.]+) per 1,000 inputs", flat(planned.out))
    assert float(usual) - float(short) == pytest.approx((150 - 16) * 2 / 1000, abs=0.01)
    assert all(len(line) <= 80 for line in planned.out.splitlines())
    assert "of thinking" not in flat(planned.out)

    thinking = cli("search", "letters.csv", *worker, "--model", "openai/o3", "--dry-run")
    assert re.search(r"replies have 150 tokens after [\d,]+ of thinking", flat(thinking.out))


def test_a_long_line_of_a_prompts_diff_is_wrapped_between_words_and_code_is_not():
    out = Console(force_terminal=True, width=20, record=True, file=io.StringIO())
    code = ["@ In the code of route.py:", "-     if ticket.refund and ticket.abroad:"]

    show_diff_lines(out, ["+ Refunds go to customs-abroad.", *code])

    assert out.export_text().splitlines() == ["+ Refunds go to", "    customs-abroad.", *code]


def test_help_starts_with_a_first_run_and_shows_no_type_for_a_switch(cli):
    shown = cli("search", "--help").out

    flags = re.findall(r"^│ +(--[\w-]+)", shown, re.M)
    assert flags[:5] == ["--prompt", "--model", "--meta-model", "--budget", "--dry-run"]
    for words in ([], ["archive"], ["archive", "list"], ["export"], ["try"]):
        shown += cli(*words, "--help").out
    assert "<bool>" not in shown
    assert "metasearch export [OPTIONS] [RUN|DESIGN] " in shown
