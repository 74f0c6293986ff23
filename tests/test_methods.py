"""Each published strategy has its paper's mechanism."""

import json
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from metasearch.design import Design
from metasearch.space import SLOTS, load_space
from metasearch.space.prompt import prompt_of
from metasearch.store import Store, Trial
from metasearch.strategies import History, aflow, dylan, failure_draws, gepa, gptswarm, knapsack, self_edit, tuning
from metasearch.strategies.knapsack import Broken, Component, Skill
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.tpe import Tpe
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.loopback import text_of

TWO_STEPS = """
def spell(ctx):
    return ctx.llm(f"Spell: {ctx.task}", temperature=0)

def count(ctx, spelled):
    return ctx.llm(f"{ctx.task}\\n{spelled}", system=ctx.instructions, temperature=0)

def workflow(ctx):
    return count(ctx, spell(ctx))
"""


@pytest.fixture
def search(cli, server, models):
    """Runs a held search, and gives its trials."""

    def run(strategy, designs, *flags, rows=48):
        data = letters.write_csv("letters.csv", letters.rows(rows))
        Path("two.py").write_text(TWO_STEPS)
        arguments = "--strategy", strategy, "--max-designs", designs, "--hold", "--json", *flags
        run.result = cli("search", data, *models, *arguments).json
        with Store() as archive:
            run.episodes = archive.episodes(run.result["run"])
            return archive.trials(run.result["run"])

    return run


def counted(request, right):
    return f"Answer: {letters.asked_word(request).count('r') + (not right)}"


def rewrite(text):
    return f"My reasons.\n```text\n{text}\n```"


def shown_instruction(request):
    """The first fenced block of a request."""
    return re.search(r"^(`{3,})text\n(.*?)\n\1$", text_of(request), re.S | re.M)[2]


def instructions_of(trial):
    """A design's rewritten prompt, and the instruction of each step that has its own."""
    design = Design(trial.source)
    own = {site: settings.get("instruction") for site, settings in tuning.tuning_of(design).items()}
    return {name: text for name, text in {"prompt": prompt_of(design, ""), **own}.items() if text}


def planner(text):
    return f"```python\ndef planning(ctx):\n    return {text!r}\n```"


@pytest.mark.heavy
def test_tpe_gathers_on_the_module_and_the_knob_that_score():
    space, trials = load_space(metric="label"), []
    for step in range(50):
        design = Tpe(space).ask(History(list(trials)), Random(step)).design
        factors = space.factors(design)
        score = 0.5 * (factors["memory"] == "retrieved") + 0.4 * (factors.get("memory.k") == "8")
        trials.append(Trial(design_id=design.id, source=design.source, factors=factors, score=score, operator="tpe"))

    assert len({trial.design_id for trial in trials}) == 50
    assert sum(trial.score == 0.9 for trial in trials[30:]) >= 5  # chance gives one in 15


def test_an_aflow_parent_is_told_of_its_own_changes_and_of_no_others(search, server):
    server.script = letters.world(lambda _: f"Change {(n := len(server.to('writer')))}.\n{planner(f'plan {n}')}")

    trials = search("aflow", 6, rows=24)

    assert len({trial.parents[0] for trial in trials[1:]}) > 1
    for child, request in zip(trials[1:], server.to("writer"), strict=True):
        own = [trial.rationale for trial in trials[1 : child.step] if trial.parents == child.parents]
        assert re.findall(r"^- (Change \d+\.): .* to .*, no rise", text_of(request), re.M) == own
        assert text_of(request).count("Target: ") == failure_draws.FAILURES


def test_aflow_asks_again_for_a_repeated_change_lends_its_operators_and_stops_when_stuck(search, server, monkeypatch):
    monkeypatch.setattr(aflow, "CANDIDATES", 1)
    monkeypatch.setattr(aflow, "TOP", 1)
    monkeypatch.setattr(aflow, "PATIENCE", 2)
    reviewed = "```python\ndef workflow(ctx):\n    return revise(ctx, generate(ctx), 'Again.')\n```"
    replies = iter([f"Same.\n{planner('a')}", f"Same.\n{planner('b')}", f"Other.\n{reviewed}"])
    server.script = letters.world(lambda _: next(replies))

    trials = search("aflow", 9, "--no-racing")

    assert [trial.rationale for trial in trials[1:]] == ["Same.", "Other."]
    assert "def revise(" in trials[2].source and "def programmer(" not in trials[2].source
    assert "have not changed for 2 rounds" in search.result["stop_reason"]


def test_agentsquare_scores_an_evolved_module_in_each_slot_and_only_the_predicted_best_recombination(search, server):
    code = {
        "workflow": "def workflow(ctx): return answer(ctx, opening(ctx, 'w'))",
        "planning": "def planning(ctx): return 'p'",
        "memory": "def memory(ctx, messages): return with_note(messages, 'm')",
        "tools": "def tools(ctx, messages, llm): return llm(with_note(messages, 't'))",
    }

    def writer(request):
        if "Estimate each" in text_of(request):
            return "Candidate 1: 0.2\nCandidate 2: 0.9"
        if "Write no code" in text_of(request):
            return "memory: fixed\nmemory: retrieved\ntools: calculator"
        return "```python\n" + "\n".join(code.values()) + "\n```"

    server.script = letters.world(writer)

    baseline, *evolved, recombined = search("agentsquare", 6, "--no-racing")

    assert [[slot for slot in SLOTS if t.factors[slot] != baseline.factors[slot]] for t in evolved] == [
        [s] for s in SLOTS
    ]
    evolving_memory, estimating = (text_of(server.to("writer")[index]) for index in (2, 5))
    archive = evolving_memory.partition("# Archive of memory modules")[2]
    assert re.search(r"## retrieved\n```python\n[^`]*def memory\([^`]*ctx\.recall\(", archive)
    assert "def opening(" not in archive and "def tools(" not in archive
    assert recombined.source in estimating
    assert (recombined.description, recombined.predicted) == ("direct + calculator", 0.9)
    assert all(
        f"- {slot}: {t.factors[slot]} (" in text_of(server.to("writer")[4])
        for slot, t in zip(SLOTS, evolved, strict=True)
    )


def test_gepa_draws_parents_by_the_rows_on_which_they_are_best():
    rows = {"A": (1, 1, 0), "B": (0, 0, 1), "C": (1, 0, 0)}
    assert gepa.front_weights({name: dict(enumerate(scores)) for name, scores in rows.items()}) == {"A": 2, "B": 1}


def test_a_child_that_loses_its_minibatch_meets_no_validation_row_and_steps_take_turns(search, server):
    def script(request):
        if request["model"] == "writer":
            return rewrite("Use hyphens." if "step `count`" in text_of(request) else "Do nothing new.")
        return counted(request, "Use hyphens." in text_of(request))

    server.script = script

    _, start, lost, kept = search("gepa", 3, "--start", "two.py")

    assert lost.declined and "the new text for spell scored 0" in lost.rationale
    assert instructions_of(kept) == {"prompt": "Use hyphens."}
    others = [e for e in search.episodes if e.design_id not in {_.design_id, start.design_id, kept.design_id}]
    assert [e.split for e in others if "Do nothing new." in json.dumps(e.trace)] == ["train"] * gepa.MINIBATCH
    assert search.result["winner"]["id"] == kept.design_id
    assert "Correct answer: " in text_of(server.to("writer")[0])


@pytest.mark.heavy
def test_gepa_merges_what_two_lines_changed(search, server):
    """An instruction for one step mends some words, and for the other, the others. Only the merge has both."""

    def script(request):
        text = text_of(request)
        if request["model"] == "writer":
            if "step `spell`" in text:
                return rewrite("Look." if not server.to("writer")[1:] else "Nothing.")
            return rewrite("Nothing." if "with care" in text else "Tally.")
        if "Spell: " in text:
            return "Spelt with care" if "Look." in text else "Spelt"
        word, care, tally = letters.asked_word(request), "with care" in text, "Tally." in text
        return counted(request, (tally or not care) if word < "b" else care if word < "p" else tally)

    server.script = script

    merges = [t for t in search("gepa", 5, "--start", "two.py", "--no-racing", rows=80) if t.operator == "merge"]

    assert instructions_of(merges[0]) == {"prompt": "Tally.", "spell": "Look."}
    assert (merges[0].score, len(merges[0].parents)) == (1, 2)


def test_a_merge_needs_a_step_that_only_one_parent_changed():
    assert gepa.merged({"a": "1", "b": "1"}, {"a": "2", "c": "2"}, {}) == {"a": "1", "b": "1", "c": "2"}
    assert gepa.merged({"a": "1"}, {"a": "2"}, {}) is None


def test_only_runs_that_pass_give_demonstrations_and_inner_steps_get_them_too(search, server):
    def script(request):
        if request["model"] == "writer":
            return f"Instruction {len(server.to('writer'))}."
        spelling = request["messages"][-1]["content"].startswith("Spell: ")
        return (
            f"Spelt {letters.asked_word(request)}" if spelling else counted(request, letters.asked_word(request) < "p")
        )

    server.script = script

    trials = search("bootstrap", 5, "--start", "two.py")

    options = trials[2].notes["options"]
    inner = [reply for demos in options["spell demos"] for _, reply in demos]
    assert inner and all(reply.startswith("Spelt ") and reply[6:] < "p" for reply in inner)
    assert [len(demos) for demos in options["spell demos"]] == [0, 0, 4, 4, 4, 4]
    assert [len(demos) for demos in options["count demos"]] == [0, 4, 16, 8, 4, 16]
    assert [len(options[name]) for name in ("spell instruction", "count prompt")] == [6, 6]
    for trial in trials[2:]:
        call = next(e for e in search.episodes if e.design_id == trial.design_id).trace[0]
        shown = [turn["content"] for turn in call["messages"] if turn["role"] == "assistant"]
        assert shown == [reply for _, reply in options["spell demos"][trial.notes["choice"]["spell demos"]]]


RULES = " ".join(f"Rule {number} is to count with care." for number in range(400))
KEPT = "<keep>Reply with a number.</keep>"
OWN_PROMPT = f"{RULES}\n```\nAn example.\n```\nGuess freely.\n{KEPT}"
TUNERS = ["gepa", "bootstrap"]


def mending(server, mend):
    """The executor is right once its prompt no longer says to guess. `mend` makes a reply of the shown instruction."""

    def script(request):
        if request["model"] == "worker":
            return counted(request, "Guess freely." not in text_of(request))
        return mend(shown_instruction(request)) if text_of(request).endswith("```text") else "They are words."

    server.script = script
    Path("prompt.txt").write_text(OWN_PROMPT)


@pytest.mark.parametrize("space", ["prompt", "default"])
@pytest.mark.parametrize("strategy", TUNERS)
def test_the_users_whole_prompt_is_shown_and_replaced(search, server, strategy, space):
    mending(server, lambda shown: f"No guesses.\n````text\n{shown.replace('Guess freely.', 'Count.')}\n````")

    trials = search(strategy, 2 if strategy == "gepa" else 5, "--prompt", "prompt.txt", "--space", space, "--budget", 9)

    request = server.to("writer")[-1]
    mended = OWN_PROMPT.replace("Guess freely.", "Count.").replace(KEPT, "Reply with a number.")
    winner = next(trial for trial in trials if trial.design_id == search.result["winner"]["id"])
    assert shown_instruction(request) == OWN_PROMPT
    assert request["max_tokens"] > len(OWN_PROMPT) / 2
    assert instructions_of(winner) == {"prompt": mended}
    assert "seed" not in [trial.operator for trial in trials]
    assert mended in [sent["messages"][0]["content"] for sent in server.to("worker")]


@pytest.mark.parametrize("reply", [rewrite("Count."), "```text\nReply with a number. And th", rewrite("")])
@pytest.mark.parametrize("strategy", TUNERS)
def test_an_instruction_that_drops_a_kept_passage_or_is_not_whole_is_never_run(search, server, strategy, reply):
    mending(server, lambda _: reply)

    search(strategy, 3, "--prompt", "prompt.txt", "--budget", 9, rows=24)

    assert any(text_of(request).endswith("```text") for request in server.to("writer"))
    assert all("Guess freely." in text_of(request) for request in server.to("worker"))


def test_steps_that_share_the_prompt_or_have_their_own_message_are_each_given_their_own_instruction(search, server):
    Path("three.py").write_text(
        "def spell(ctx): return ctx.llm(ctx.task, system='Spell it.', temperature=0)\n"
        "def draft(ctx): return ctx.llm(ctx.task + spell(ctx), system=f'{ctx.instructions} Draft.', temperature=0)\n"
        "def workflow(ctx): return ctx.llm(f'{ctx.task} {draft(ctx)}', system=ctx.instructions, temperature=0)\n"
    )
    Path("prompt.txt").write_text(f"Count. {KEPT}")
    server.script = lambda request: rewrite(f"New. {KEPT}") if request["model"] == "writer" else " Answer: 99"

    search("gepa", 3, "--start", "three.py", "--prompt", "prompt.txt", rows=16)

    asked = server.to("writer")[:3]
    assert list(map(shown_instruction, asked)) == ["Spell it.", f"Count. {KEPT}", f"Count. {KEPT}"]
    assert [f"must also hold\n{KEPT}" in text_of(request) for request in asked] == [True, False, False]
    old, new = "Count. Reply with a number.", "New. Reply with a number."
    sent = {tuple(call["messages"][0]["content"] for call in episode.trace) for episode in search.episodes}
    assert {systems for systems in sent if len(systems) == 3} == {
        ("Spell it.", f"{old} Draft.", old),
        (new, f"{old} Draft.", old),
        ("Spell it.", f"{new} Draft.", old),
        ("Spell it.", f"{old} Draft.", new),
    }


def test_gepa_shows_a_steps_advice_as_part_of_its_instruction_and_replaces_both(search, server):
    Path("advised.py").write_text(
        "TUNING = {'workflow': {'advice': 'Guess freely.'}}\n"
        "def workflow(ctx): return ctx.llm(ctx.task, system=ctx.instructions, temperature=0)\n"
    )
    mending(server, lambda _: rewrite("Count."))

    child = search("gepa", 3, "--start", "advised.py")[-1]

    instructions = read_task(TaskOptions("letters.csv")).instructions
    assert shown_instruction(server.to("writer")[0]) == f"{instructions}\n\nGuess freely."
    assert instructions_of(child) == {"prompt": "Count."} and "Guess freely." not in child.source


@pytest.fixture
def small_writer(monkeypatch):
    """The scripted meta-model counts as the embedded one."""

    def with_embedded_endpoint(endpoint, *rest):
        return MetaAgent(replace(endpoint, embedded=True), *rest)

    monkeypatch.setattr("metasearch.loop.search.MetaAgent", with_embedded_endpoint)


@pytest.mark.parametrize("strategy", TUNERS)
def test_the_embedded_models_sentence_follows_the_instruction(search, server, small_writer, strategy):
    Path("prompt.txt").write_text(f"Count. {KEPT}")
    server.script = lambda r: "Use hyphens." if r["model"] == "writer" else counted(r, "Use hyphens." in text_of(r))

    search(strategy, 2 if strategy == "gepa" else 5, "--prompt", "prompt.txt", "--space", "prompt")

    systems = {request["messages"][0]["content"] for request in server.to("worker")}
    assert systems == {"Count. Reply with a number.", "Count. Reply with a number.\n\nUse hyphens."}
    assert max(request["max_tokens"] for request in server.to("writer")) < 100


def test_a_stored_bootstrap_run_whose_candidates_are_advice_goes_on_with_them(search, cli, server):
    server.script = letters.world(lambda _: "Nothing.")
    child = search("bootstrap", 3, "--start", "two.py")[-1]
    child.notes = {"options": {"count advice": ["", "Old advice.", "Older advice."]}, "choice": {"count advice": 1}}
    with Store() as archive:
        archive.save(child)
    server.requests.clear()

    cli("resume", "--max-designs", 5)

    with Store() as archive:
        later = archive.trials(child.run_id)[child.step + 1 :]
    assert {tuning.advice_of(Design(trial.source))["count"] for trial in later} == {"Old advice.", "Older advice."}
    assert not server.to("writer")


@pytest.mark.parametrize("strategy", ["aflow", "agentswift", "self_edit"])
def test_rare_failures_are_found_beyond_the_first_rows_and_only_the_quoted_ones_count_as_shown(
    search, server, strategy
):
    letters.write_csv("letters.csv", letters.rows(96))
    training = [row.input for row in split(read_task(TaskOptions("letters.csv"))).train]
    hard = training[14:20]

    def script(request):
        if request["model"] == "writer":
            return planner(f"plan {len(server.to('writer'))}")
        return counted(request, not any(text in request["messages"][-1]["content"] for text in hard))

    server.script = script

    child = search(strategy, 2, *(["--warmup", 0] if strategy == "agentswift" else []), rows=96)[-1]

    quoted = re.findall(r"^Input: (.*)", text_of(server.to("writer")[-1]), re.M)
    assert len(quoted) == failure_draws.FAILURES and set(quoted) <= set(hard)
    assert child.shown == sorted(map(training.index, quoted))


def test_no_sampled_graph_has_a_cycle_and_an_edges_gradient_is_included_less_its_odds():
    edges, rng = [(a, b) for a in range(4) for b in range(5) if a != b], Random(0)
    for _ in range(200):
        graph, gradient = gptswarm.Policy([0.0] * len(edges)).sample(edges, rng)
        assert not any(gptswarm.closes_cycle([other for other in graph if other != edge], edge) for edge in graph)
        assert all((slope == 0.5) == (edge in graph) for edge, slope in zip(edges, gradient, strict=True))
        assert set(gradient) <= {0.5, -0.5, 0}


@pytest.mark.heavy
def test_the_edge_from_a_lying_agent_to_the_output_falls(search, server, monkeypatch):
    monkeypatch.setattr(gptswarm, "BATCHES", 15)
    honest = re.compile("Work this out|State the principle|Name the trap")
    server.script = lambda request: counted(request, bool(honest.search(request["messages"][-1]["content"])))

    trial = search("gptswarm", 2)[-1]

    liar, *others = gptswarm.Policy(**trial.notes["policy"]).probabilities[-4:]
    assert liar < 0.4 and liar < min(others)
    assert "(0, 4)" not in trial.source and trial.score > 0.9


def test_each_rounds_importances_sum_to_one():
    def said(answer, **ratings):
        return {"answer": answer, "ratings": ratings}

    first = {name: said("0") for name in "abc"}
    second = {"a": said("1", a=5, b=3, c=2), "b": said("1", a=1, b=1, c=3), "c": said("2", a=1, b=5, c=1)}

    shares = dylan.importances([first, second])

    assert shares[0] == pytest.approx({"a": 0.35, "b": 0.25, "c": 0.4})
    assert shares[1] == {"a": 0.5, "b": 0.5}


def test_dylan_keeps_the_agents_that_the_others_rate_highest(search, server):
    def script(request):
        role, heard = re.search(r"experienced (\w+)", text_of(request)), re.findall(r"I, the (\w+)", text_of(request))
        if not role:
            return "Answer: 0"
        ratings = ", ".join("5" if name in ("lawyer", "scientist") else "1" for name in heard)
        return f"Ratings: {ratings}\nI, the {role[1]}.\nAnswer: {7 if heard else len(role[1])}".removeprefix(
            "Ratings: \n"
        )

    server.script = script

    teams = [trial.rationale for trial in search("dylan", 4, rows=16)[1:]]

    assert [team.count(",") + 1 for team in teams] == [4, 3, 2]
    assert all("lawyer" in team for team in teams)


def symbolic_script(server, advice):
    def script(request):
        text = text_of(request)
        if request["model"] == "worker":
            right = "Good advice." in text or (letters.asked_word(request) < "p" and "Bad advice." not in text)
            return counted(request, right)
        if "Write new advice" in text:
            return advice[re.search(r"step `(\w+)`", text)[1]]
        return (
            f"Gradient {len(server.to('writer'))}." if "The step `" in text else "KEEP" if "KEEP" in text else "Loss."
        )

    return script


def test_gradients_run_backwards_each_from_its_successors_and_a_harmful_update_is_undone(search, server):
    server.script = symbolic_script(server, {"spell": "Harmless advice.", "count": "Bad advice."})

    child = search("symbolic", 3, "--start", "two.py")[-1]

    loss, last, first, *_ = map(text_of, server.to("writer"))
    assert "Correct answer: " in loss
    assert "The step `count`" in last and "Loss." in last and "next step" not in last
    assert "The step `spell`" in first and "# Criticism of the next step\nGradient 2." in first
    assert tuning.advice_of(Design(child.source)) == {"spell": "Harmless advice."}


def test_symbolic_asks_for_no_code_in_the_space_of_prompts(search, server):
    server.script = symbolic_script(server, {"answer": "Good advice."})

    child = search("symbolic", 2, "--space", "prompt")[-1]

    assert tuning.advice_of(Design(child.source)) == {"answer": "Good advice."}
    assert not any("```python" in text_of(request) for request in server.to("writer"))


def test_the_threshold_rises_from_l_over_e_to_u():
    assert [knapsack.threshold(spent, 0.5, 40) for spent in (0, 1)] == pytest.approx([0.5 / math.e, 40])


@pytest.mark.parametrize("budget", [0.5, 1, 2.5, 4, 9])
def test_the_knapsack_keeps_its_budget_and_refuses_a_duplicate_and_a_well_described_broken_tool(budget):
    skills = [Skill("add numbers", 5, [0]), Skill("find a city", 3, [1]), Skill("spell", 1, [2])]
    can = {"adder": "add numbers", "adder2": "add numbers", "atlas": "find a city", "speller": "spell"}
    offered = [Component("tools", name, skill, 1, True) for name, skill in can.items()]
    offered.insert(0, Component("tools", "perfect", "add numbers; find a city; spell", 1, True))
    tests = Counter()

    def helps(chosen, component, skill):
        tests[component.name] += 1
        if component.name == "perfect":
            raise Broken
        return can[component.name] == skill.name

    chosen = [component.name for component in knapsack.packed(skills, offered, budget, helps)]

    assert (
        chosen
        == {0.5: [], 1: ["adder"], 2.5: ["adder", "atlas"], 4: ["adder", "atlas"], 9: ["adder", "atlas", "speller"]}[
            budget
        ]
    )
    assert tests["perfect"] <= 1


def test_the_knapsack_takes_the_tool_that_works_from_a_real_task(search, server):
    Path("tools.py").write_text(
        'def best(word: str):\n    """Count letters, perfectly."""\n    raise ValueError\n'
        'def tally(word: str):\n    """Count."""\n    return word.count("r")\n'
    )

    def script(request):
        if request["model"] == "writer":
            return "- count letters | 9 | 1, 2, 3\nnonsense | 4 | 99"
        seen, tool = re.search(r"Observation: (\d+)", text_of(request)), re.search(r"Tools:\n(\w+)", text_of(request))
        if tool and "Observation: " not in text_of(request):
            return f'Action: {tool[1]} {{"word": "{letters.asked_word(request)}"}}'
        return f"Answer: {seen[1] if seen else 99}"

    server.script = script

    _, packed = search("knapsack", 5, "--tools", "tools.py", "--space", "one_call")

    assert (packed.rationale, packed.score) == ("Within 2 times the cost: tally.", 1)
    assert packed.notes["skills"] == [["count letters", 9, [0, 1, 2]]]
    assert search.result["stop_reason"] == "every cost limit has been packed"


def test_self_edit_has_sicas_utility():
    assert self_edit.utility(0.8, 2, 60) == pytest.approx(0.8)
    assert self_edit.utility(0.8, 2, 60, timed_out=True) == pytest.approx(0.4)
    assert self_edit.utility(1, 50, 900) == 0.5


def test_an_edit_made_in_one_round_is_in_force_in_the_next_rounds_editor(search, server):
    improved = "```python\ndef planning(ctx):\n    return 'Think ' + 'twice. ' + '-'.join(ctx.task.split()[-1])\n```"
    server.script = letters.world(lambda request: planner("x") if "Think twice." in text_of(request) else improved)

    baseline, first, second = search("self_edit", 3)

    assert (first.parents, second.parents) == ([baseline.design_id], [first.design_id])
    assert [
        "\n\nPlan:\nThink twice." in text_of(request).split("# Your turn")[1] for request in server.to("writer")
    ] == [False, True]


def test_a_run_stored_under_the_former_name_resumes_and_remembers_its_changes(search, cli, server):
    server.script = letters.world(lambda _: f"Change {(n := len(server.to('writer')))}.\n{planner(f'plan {n}')}")
    child = search("sica", 2)[-1]
    child.operator = "sica"
    with Store() as archive:
        archive.save(child)

    assert cli("resume", "--max-designs", 3, "--json").json["designs"] == 3
    assert "- Step 1: Change 1." in text_of(server.to("writer")[-1])


@pytest.mark.parametrize("strategy", ["aflow", "gptswarm", "dylan", "knapsack"])
@pytest.mark.heavy
def test_a_users_design_with_helpers_of_its_own_and_a_wide_concurrency_break_nothing(search, server, strategy):
    Path("own.py").write_text("def answer(ctx): return ctx.llm(ctx.task)\ndef workflow(ctx): return answer(ctx)")
    server.script = lambda request: (
        counted(request, len(request["messages"]) > 2 or "Work this" in text_of(request))
        if request["model"] == "worker"
        else "Asked again.\n```python\ndef workflow(ctx): return ctx.llm(ctx.task + '!')\n```"
    )

    trials = search(strategy, 3, "--start", "own.py", "--concurrency", 64, rows=16)

    assert trials[-1].operator == strategy and not any(episode.failed for episode in search.episodes)
    with Store() as archive:
        assert archive.searches()[0].settings["challengers"] == 1


def test_a_design_that_crashes_before_its_first_call_is_not_said_to_call_no_model(search):
    Path("own.py").write_text("def workflow(ctx): return ctx.llm(ctx.text)")
    search("gepa", 3, "--start", "own.py", rows=16)
    assert "no attribute 'text'" in search.result["stop_reason"]


def test_demonstrations_of_many_short_lines_fit_in_a_design():
    demos = [["0 1 0 1 0 1 0\n" * 180, "Answer: 1"]] * 16
    design = tuning.tuned(load_space().baseline, {"answer": {"demos": demos}})
    assert len(design.source) < 1.1 * len(repr(demos)) and tuning.tuning_of(design)["answer"]["demos"] == demos
