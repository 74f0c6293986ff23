"""What a result advises, in a scripted world that is model-written: a rewritten prompt wins every validation row."""

import json
import random
import re
from pathlib import Path

import pytest
from starlette.testclient import TestClient

import metasearch
from metasearch import wording
from metasearch.design import Design
from metasearch.design.constants import assigned
from metasearch.evaluation import power
from metasearch.evaluation.prompt_change import prompt_change, sentences
from metasearch.evaluation.statistics import paired_interval
from metasearch.export import design_in
from metasearch.home import Home
from metasearch.loop.observer import Observer
from metasearch.loop.plan import power_of_test
from metasearch.space import load_space
from metasearch.space.program_design import unchanged
from metasearch.space.program_parts import ProgramPart, with_text
from metasearch.space.prompt import differ_only_in_prompt, with_prompt
from metasearch.store import Store, Trial
from metasearch.web.server import Site
from tests import letters
from tests.loopback import Failure, text_of

PROMPT = "Add the numbers. Never mention the weather. Reply with digits only, e.g. 12. Be polite to the customer."
MARKUP = "<b id=planted>[red]Carry[/red]</b> \x1b[2Jthe tens."
REWRITE = f"Add the numbers. Reply with nothing but digits, e.g. 12. {MARKUP} Be polite to the customer."
TEST_ROWS = 60
BASELINE = load_space("default").baseline


@pytest.fixture
def search(cli, server, worker):
    """Runs a search in which the rewrite fixes and breaks so many test rows. Others get two test rows in three."""

    def run(fixes, breaks, *flags, rewrite=REWRITE, finish=True):
        def script(request):
            number = int(re.findall(r"What is (\d+) plus", text_of(request))[-1])
            row = number - 200
            if "Carry" not in text_of(request):
                is_right = row >= 20 if row >= 0 else number % 2
            else:
                is_right = row < fixes or row >= 20 + breaks
            return f"Answer: {number + 1 if is_right else 0}"

        server.script = script
        files = []
        for name, numbers in (("train", range(20)), ("validation", range(100, 140)), ("test", range(200, 260))):
            rows = [{"question": f"What is {number} plus one?", "answer": number + 1} for number in numbers]
            files += [f"--{name}", letters.write_csv(f"{name}.csv", rows)]
        designs = 2 if "--start" in flags else 1
        flags = "--instructions", PROMPT, "--strategy", "random", "--max-designs", designs, "--hold", *flags
        held = cli("search", *files[1:], *worker, *flags, "--json").json
        instructions = stored_run().task["instructions"]
        rewritten = with_prompt(BASELINE, instructions.replace(PROMPT, rewrite), instructions)
        Path("rewritten.py").write_text(rewritten.source)
        cli("add", "rewritten.py")
        return cli("finish", "--json") if finish else held

    return run


def stored_run():
    with Store() as archive:
        return archive.find(None)[0]


def change_stored_run(**changes):
    run = stored_run()
    for name, change in changes.items():
        setattr(run, name, change(getattr(run, name)))
    with Store() as archive:
        archive.save(run)


def exported_id(path):
    return Design(design_in(Path(path).read_text())).id


def page(path, folder="runs"):
    response = TestClient(Site(Home.of(folder)).app(), base_url="http://localhost").get(path)
    assert response.status_code == 200
    return response.text


def own_design():
    Path("mine.py").write_text(assigned(BASELINE, "GUIDANCE", "Show your working.").source)
    return "mine.py"


@pytest.mark.parametrize(
    ("fixes", "breaks", "outcome", "role", "headline"),
    [
        (15, 0, "better", "winner", "Gain: +25 points over the direct prompt"),
        (3, 2, "unclear", "winner", "No clear gain: +2 points over the direct prompt"),
        (2, 2, "unclear", "winner", "No clear gain: 0 points over the direct prompt"),
        (2, 3, "unclear", "baseline", "No clear gain: -2 points against the direct prompt"),
        (0, 10, "worse", "baseline", "Worse: -17 points against the direct prompt"),
    ],
)
def test_every_command_follows_the_test(cli, search, fixes, breaks, outcome, role, headline):
    finished = search(fixes, breaks)

    result = finished.json
    shipped = result[role]["id"]
    advice = "Use the winner" if role == "winner" else "Keep the direct prompt"
    assert result["winner"]["id"] != result["baseline"]["id"] == result["incumbent"]
    assert (result["outcome"], result["recommended"]) == (outcome, shipped)
    assert result["verdict"] == ("gain" if outcome == "better" else "no_clear_gain")
    assert result["gain"]["mean"] == pytest.approx((fixes - breaks) / TEST_ROWS)
    assert headline in finished.err and f"{advice}: " in finished.err
    assert ("but less for each right answer" in finished.err) == (outcome == "better")
    assert "Payback" not in finished.err  # the winner costs more
    assert json.loads(Path(result["export"]).with_name("result.json").read_text()) == result

    assert advice in cli("export").out
    assert exported_id("agent.py") == exported_id(result["export"]) == shipped
    assert cli("export", result["run"], "--json").json["design"] == shipped
    assert cli("recommend", "--json").json["design"]["id"] == shipped
    assert advice.lower() in cli("archive", "runs").out
    assert [each["id"] for each in cli("archive", "list", "--json").json if each["recommended"]] == [shipped]

    in_python = metasearch.Archive().result()
    assert in_python.recommended_design.id == shipped and advice in str(in_python)
    run_page = page(f"/runs/{result['run']}")
    assert headline in run_page and f"verdict {outcome}" in run_page
    assert advice in run_page and advice in page("/") and advice in in_python.report().read_text()


def test_a_winner_that_lost_can_still_be_exported_by_its_id(cli, search):
    result = search(0, 10).json

    said = cli("export", result["winner"]["id"]).out

    assert exported_id("agent.py") == result["winner"]["id"]
    assert f"The run recommends {result['incumbent'][:8]} instead. Keep the direct prompt" in said
    assert "no clear gain" not in (cli("resume").out + cli("archive", "runs").out + page("/")).lower()


def test_a_run_that_is_not_tested_recommends_the_incumbent_and_exports_only_by_id(cli, search):
    search(15, 0, finish=False)

    result = metasearch.Archive().result()

    assert result.outcome is None and result.recommended == result.baseline.id != result.winner.id
    assert "no winner yet" in cli("export", status=2).err
    assert "This design is untested" in cli("export", result.winner.id).out
    assert "Until `finish` has tested the run, keep the direct prompt." in cli("recommend").out


def test_a_run_that_ended_with_no_test_row_keeps_the_incumbent(cli, search):
    result = search(15, 0).json
    untested = {role: result[role] | {"test_score": None} for role in ("winner", "baseline")}
    untested |= {"test_rows": 0, "gain": dict.fromkeys(result["gain"]), "verdict": "no_clear_gain"}
    change_stored_run(result=lambda stored: stored | untested)

    said = cli("export").out

    assert metasearch.Archive().result().outcome == "unclear"
    assert exported_id("agent.py") == result["baseline"]["id"]
    assert "no other design was scored on the test rows" in said and "untested" in said


def test_a_module_that_an_earlier_release_wrote_of_a_losing_winner_is_not_offered(cli, search):
    result = search(0, 10).json
    assert result["export"] in cli("resume").out
    change_stored_run(result=lambda stored: {name: value for name, value in stored.items() if name != "exported"})

    assert cli("resume", "--json").json["exported"] == result["winner"]["id"]
    assert result["export"] not in cli("resume").out


def test_the_headline_is_against_the_users_own_design(cli, search):
    finished = search(0, 10, "--start", own_design())

    result = finished.json
    assert result["incumbent"] == result["recommended"] == result["start"]["id"] != result["baseline"]["id"]
    assert "Worse: -17 points against your own design" in finished.err
    assert "Keep your own design" in cli("recommend").out
    assert "Show your working." in result["prompt_change"]["removed"]
    assert exported_id(result["export"]) == result["start"]["id"]
    assert f"first={result['start']['id']}" in page(f"/runs/{result['run']}")


def test_a_gain_over_the_baseline_is_no_gain_over_the_users_design_that_has_it_already(cli, search):
    Path("mine.py").write_text(assigned(BASELINE, "GUIDANCE", "Carry.").source)

    finished = search(15, 0, "--start", "mine.py")

    assert (finished.json["verdict"], finished.json["outcome"]) == ("gain", "unclear")
    assert "no design was clearly better than your own design" in finished.err
    assert "Your own design against the direct prompt: +25 points" in finished.err
    assert "keep your own design: no clear gain" in cli("archive", "runs").out


def test_the_users_design_is_tested_even_if_the_search_ended_before_its_race(cli, server, worker, data):
    Path("mine.py").write_text(assigned(BASELINE, "GUIDANCE", "Look closely.").source)
    server.script = lambda request: Failure(503, "It is down.")
    cli("search", data, *worker, "--start", "mine.py", "--max-designs", 2, status=3)
    server.script = lambda request: (
        f"Answer: {letters.asked_word(request).count('r') * ('closely' in text_of(request))}"
    )

    result = cli("finish", "--json").json

    assert result["start"]["test_score"] == 1 and result["outcome"] == "worse"
    assert result["recommended"] == result["start"]["id"] == cli("recommend", "--json").json["design"]["id"]
    assert "Keep your own design" in page(f"/runs/{result['run']}/designs/{result['recommended']}")
    assert "Keep your own design" in metasearch.Archive().report().read_text()


def test_the_baseline_is_called_your_prompt_here_and_wherever_it_is_shared(cli, search):
    run = search(0, 10).json["run"]
    change_stored_run(task=lambda task: task | {"own_prompt": True})
    cli("archive", "export")
    cli("archive", "import", "shared.json", "--runs-dir", "team")

    for shown in (cli("resume").out, page(f"/runs/{run}"), page(f"/runs/{run}", "team")):
        assert "Keep your prompt: " in shown and "rewords 1 sentence of your prompt" in shown
        assert "direct prompt" not in shown


def test_the_prompts_diff_is_shown_as_text_with_what_was_lost(search):
    finished = search(15, 0)

    result = finished.json
    change = result["prompt_change"]
    assert change["removed"] == ["Never mention the weather."]
    assert change["reworded"] == [
        {"before": "Reply with digits only, e.g. 12.", "after": "Reply with nothing but digits, e.g. 12."}
    ]
    assert f"+ {MARKUP}" in change["diff"].splitlines()
    assert "Removed   Never mention the weather." in finished.err
    assert "[red]Carry[/red]" in finished.err and "\x1b" not in finished.err
    for path in (f"/runs/{result['run']}", f"/runs/{result['run']}/designs/{result['winner']['id']}"):
        assert "<del>Never mention the weather.</del>" in page(path)
        assert "&lt;b id=planted&gt;" in page(path) and "<b id=planted>" not in page(path)


def test_a_long_diff_is_cut_in_the_terminal_and_whole_in_json(search):
    finished = search(15, 0, rewrite=" ".join(f"Carry in case {number}." for number in range(100)))

    assert "+ Carry in case 99." in finished.json["prompt_change"]["diff"]
    assert "case 1." in finished.err and "case 99." not in finished.err and "only a part" in finished.err


def test_the_diff_leaves_with_neither_a_shared_file_nor_a_report_without_rows(cli, search):
    search(15, 0, "--start", own_design())
    cli("archive", "export")
    archive = metasearch.Archive()

    (shared,) = json.loads(Path("shared.json").read_text())["runs"]
    assert "weather" not in json.dumps(shared["result"]) and "Carry" not in json.dumps(shared["result"])
    assert "Show your working." in archive.report().read_text()
    assert "Show your working." not in archive.report(rows=False).read_text()


def change_between(first, second, instructions=PROMPT):
    return prompt_change(Trial(source=first.source), Trial(source=second.source), instructions)


def test_a_long_paragraph_differs_only_in_the_sentence_that_changed():
    rules = [f"Rule {number} holds." for number in range(50)]
    prompt = " ".join(rules)
    rewritten = with_prompt(BASELINE, prompt.replace("Rule 20 holds. ", ""), prompt)

    diff = change_between(BASELINE, rewritten, prompt)["diff"]

    assert diff.splitlines() == ["  …", "  Rule 19 holds.", "- Rule 20 holds.", "  Rule 21 holds.", "  …"]


def test_a_change_of_a_programs_code_is_not_headed_as_a_change_to_the_prompt():
    program = unchanged({}, {"route.py": "ask(ticket)\n"})
    edited = with_text(program, ProgramPart("file", "route.py"), "ask(ticket).strip()\n")

    assert wording.changed_thing(change_between(program, edited)) == "the program"
    assert wording.changed_thing(change_between(BASELINE, with_prompt(BASELINE, "Add up.", PROMPT))) == "the prompt"


def test_guidance_is_a_change_of_the_prompt_and_a_module_is_not():
    guided = assigned(BASELINE, "GUIDANCE", "Check twice.")
    recalling = load_space("default").compose({"memory": "retrieved"})

    assert differ_only_in_prompt(guided, with_prompt(BASELINE, "Add up.", PROMPT))
    assert not differ_only_in_prompt(guided, recalling)


def test_a_sentence_that_only_moved_or_was_wrapped_anew_is_not_lost():
    prompt = "Send every question about a card that has not\narrived to the cards team. Be brief."
    unwrapped = with_prompt(BASELINE, prompt.replace("\n", " "), prompt)
    moved = with_prompt(BASELINE, f"Be brief. {prompt.removesuffix(' Be brief.')}", prompt)

    assert change_between(BASELINE, unwrapped, prompt) is None
    change = change_between(BASELINE, moved, prompt)
    assert change["diff"] and change["removed"] == change["reworded"] == []


def test_lists_and_other_scripts_are_split_into_their_parts():
    labels = ["cards: anything about a card that is lost or late", "fees: charges", "1. Read it.", "先读。", "再答。"]
    assert sentences("\n".join(labels[:4]) + labels[4]) == labels


def test_a_steps_own_instruction_replaces_the_prompt_in_that_step():
    tuned = assigned(BASELINE, "TUNING", {"answer": {"instruction": "Add the numbers.", "advice": "Check twice."}})

    change = change_between(BASELINE, tuned)

    assert change["diff"].startswith("@ In the step 'answer':") and "+ Check twice." in change["diff"]
    assert change["removed"] == sentences(PROMPT)[1:]
    assert change_between(BASELINE, assigned(BASELINE, "TUNING", ["no", "steps"])) is None


def test_a_design_that_never_reads_the_prompt_has_removed_it():
    deaf = Design("def workflow(ctx):\n    return ctx.llm(ctx.task)\n")

    assert change_between(BASELINE, deaf)["removed"] == sentences(PROMPT)
    assert change_between(deaf, BASELINE) is None


def test_a_small_loss_keeps_its_figure():
    assert wording.points({"mean": -0.0025, "low": -0.03, "high": 0.0}) == ["-0.2", "-3", "0"]


def share_shown(gain, rows, tests=600):
    rng = random.Random(rows)
    weights = [gain + power.BROKEN_SHARE, power.BROKEN_SHARE, 1 - gain - 2 * power.BROKEN_SHARE]
    samples = (rng.choices([(1, 0), (0, 1), (1, 1)], weights, k=rows) for _ in range(tests))
    return sum(paired_interval(*zip(*sample, strict=True)).low > 0 for sample in samples) / tests


@pytest.mark.parametrize("rows", [20, 60, 150, 400])
def test_the_smallest_gain_is_shown_in_four_tests_of_five(rows):
    assert share_shown(power.smallest_gain(rows), rows) == pytest.approx(0.8, abs=0.06)


def test_the_rows_that_are_asked_for_show_three_points():
    assert share_shown(0.03, power.rows_to_show(0.03)) == pytest.approx(0.8, abs=0.06)


def test_the_plan_says_what_the_test_can_show_before_any_call(cli, server, worker, data):
    class Watcher(Observer):
        def planned(self, estimate):
            seen.append((estimate, len(server.requests)))

    seen = []
    dry = cli("search", data, *worker, "--max-designs", 1, "--dry-run", "--json")
    started = cli("search", data, *worker, "--max-designs", 1, "--runs-dir", "other").err
    server.requests.clear()
    metasearch.search(data, model="openai/worker", api_base=server.url, price=(1, 2), max_designs=1, progress=Watcher())

    estimate = dry.json["estimate"]
    assert seen == [(estimate, 0)]
    assert estimate["smallest_gain"] == power.smallest_gain(estimate["test_rows"]) > 0.1
    for shown in (dry.err, started.partition("Samples")[0]):
        assert f"A test of {estimate['test_rows']} rows can show a gain of about" in shown
        assert f"3 points would take about {estimate['rows_for_3_points']} test rows" in shown


def test_the_plan_asks_for_more_rows_only_if_the_test_is_coarse(cli, worker):
    data = letters.write_csv("many.csv", letters.rows(1500))

    rich, poor = (cli("search", data, *worker, "--budget", usd, "--dry-run").out for usd in (5, 0.1))

    assert "can show a gain" in rich and "3 points would take" not in rich
    assert "3 points would take" in poor
    assert "too small to show a gain" in wording.sensitivity(power_of_test(2))
