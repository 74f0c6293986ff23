"""What designs are called. The prompts and rationales here are model-written."""

import itertools
import uuid

import pytest

from metasearch.design import Design
from metasearch.design.constants import assigned, constant
from metasearch.design.knobs import set_knob
from metasearch.explain import texts
from metasearch.explain.designs import RunDesigns
from metasearch.explain.modules import PHRASES, module_in_words
from metasearch.runtime.model_plan import Choice
from metasearch.runtime.steps import ProgramStep
from metasearch.space import load_space
from metasearch.space.model_plans import alone, with_plan
from metasearch.space.program_design import unchanged
from metasearch.space.program_parts import ProgramPart, with_text
from metasearch.space.prompt import with_prompt
from metasearch.store import Run, Trial
from tests.conftest import ROOT

PROMPT = "Route each ticket to its team. When a customer writes to us about something, read all of it. Be brief."
RULE = "Refunds abroad go to customs."
SPACE = load_space("default", models={"executor": "pro", "mini": "mini"})


class Tree:
    """A run whose designs are added one by one."""

    def __init__(self):
        self.run = Run(id=uuid.uuid4().hex, settings={}, task={"instructions": PROMPT, "own_prompt": True})
        self.trials = []
        self.add(SPACE.baseline, "baseline", "your prompt")

    def add(self, design, operator="rewrite", rationale="A rule is missing.", parent=0):
        factors = SPACE.factors(design)
        trial = Trial(
            run_id=self.run.id,
            step=len(self.trials),
            design_id=design.id,
            source=design.source,
            parents=[self.trials[parent].design_id] if self.trials else [],
            operator=operator,
            rationale=rationale,
            factors=factors,
            description=SPACE.describe(factors),
        )
        self.trials.append(trial)
        return self.name(trial.step)

    def name(self, step, quotes=True):
        return RunDesigns(self.run, lambda: self.trials, lambda _: {}, quotes).name(self.trials[step])


def saying(prompt, design=SPACE.baseline):
    return with_prompt(design, prompt, PROMPT)


@pytest.mark.parametrize(
    ("prompt", "name"),
    [
        (f"{PROMPT} {RULE}", 'adds "Refunds abroad go to customs"'),
        (f"{PROMPT}\n- Be kind.\n- {RULE}", 'adds "Refunds abroad go to customs" and 1 more sentence'),
        (PROMPT.replace(" Be brief.", ""), 'removes "Be brief"'),
        (PROMPT.replace("Be brief", "Be thorough"), 'edits the prompt to say "Be thorough"'),
        ("Route each ticket to its team.", "shortens the prompt by 71%"),
        (f"Be brief. {PROMPT.removesuffix(' Be brief.')}", "rearranges the prompt"),
        (
            f"{PROMPT} When a customer writes to us about something such as a lawsuit, choose legal.",
            'adds "…about something such as a lawsuit, choose legal"',
        ),
        (f"{PROMPT}\n{'退' * 200}", f'adds "{"退" * 48}…"'),
        (f"{PROMPT}\nSay \x1b[2J\u2028no.", 'adds "Say \ufffd[2J" and 1 more sentence'),
    ],
)
def test_a_new_prompt_is_named_by_what_it_changes(prompt, name):
    assert Tree().add(saying(prompt)) == name


def test_a_name_gives_the_designs_own_change_and_then_what_it_inherits():
    tree = Tree()
    tree.add(saying(f"{PROMPT} {RULE}"))
    second = saying(f"{PROMPT} {RULE} Lawyers go to legal.")
    with_memory = saying(f"{PROMPT} {RULE}", SPACE.compose({"memory": "retrieved"}))

    assert tree.add(second, parent=1) == 'adds "Lawyers go to legal" and 1 more sentence'
    assert tree.add(with_memory, "swap", parent=1) == "shows 3 similar examples; keeps 1 earlier prompt edit"
    assert tree.name(0) == "your prompt, unchanged"


@pytest.mark.parametrize(
    ("parent", "child", "name"),
    [
        ("Route each ticket.", "Route each ticket. Lawyers go to legal.", 'adds "Lawyers go to legal"'),
        (f"{PROMPT} {RULE} Be kind.", f"{PROMPT} {RULE}", 'removes "Be kind"'),
        (f"{PROMPT} {RULE}", f"{PROMPT} {RULE}".replace(" Be brief.", ""), 'removes "Be brief"'),
    ],
)
def test_an_earlier_edit_never_hides_a_designs_own(parent, child, name):
    tree = Tree()
    tree.add(saying(parent))

    assert tree.add(saying(child), parent=1) == f"{name}, after 1 earlier edit"


def test_guidance_modules_knobs_and_models_are_put_in_words():
    tree = Tree()
    recalling = SPACE.compose({"memory": "retrieved"})
    tuned = Design(set_knob(set_knob(recalling.source, "memory.k", 1), "memory.nearest", "first"))

    assert tree.add(assigned(SPACE.baseline, "GUIDANCE", "Count twice.")) == 'adds "Count twice"'
    assert tree.add(tuned, "knob") == "shows 1 similar example (nearest=first)"
    assert tree.add(with_plan(SPACE.baseline, alone(Choice("mini"))), "models") == "uses mini"
    both = module_in_words("retrieval", {"retrieval": "plain", "retrieval.k": "4"}, "plain retrieval(by=both)")
    assert both == "retrieves 4 passages (by words and meaning)"


def test_every_shipped_module_has_a_phrase():
    folders = {"workflow": "workflows"}
    for slot, phrases in PHRASES.items():
        files = (ROOT / "search_spaces").rglob(f"{folders.get(slot, slot)}/*.py")
        assert phrases.keys() == {path.stem for path in files}


def test_new_code_is_named_by_the_part_of_its_rationale_that_says_what_changed():
    tree = Tree()
    code = SPACE.edit(SPACE.baseline, "def workflow(ctx):\n    return ctx.llm(' '.join(ctx.task))")
    rationale = "The model miscounts. I have not run this. The child spells the word out first."

    assert tree.add(code, "meta", rationale) == "new code: spells the word out first"
    assert tree.add(with_plan(code, alone(Choice("mini"))), parent=1) == f"uses mini; runs the code of {code.id[:8]}"


def test_an_edit_of_code_counts_its_lines_and_quotes_none():
    program = unchanged({}, {"route.py": "def route(ticket):\n    return ask(ticket)\n"})
    code = "def route(ticket):\n    queue = ask(ticket)\n    return queue.strip()\n"

    child = with_text(program, ProgramPart("file", "route.py"), code)

    assert texts.text_edit(program.source, child.source, "") == "edits the code of route.py: 2 lines added, 1 removed"


def test_a_programs_change_names_its_step_or_its_file():
    program = unchanged({"step1": ProgramStep(system=PROMPT, model="pro")}, {"rules.md": f"{PROMPT}\n"})
    edited = {kind: ProgramPart(kind, name) for kind, name in (("instruction", "step1"), ("file", "rules.md"))}
    children = {kind: with_text(program, part, f"{PROMPT}\n{RULE}") for kind, part in edited.items()}

    names = {kind: texts.text_edit(program.source, child.source, "") for kind, child in children.items()}

    assert names == {
        "instruction": """adds "Refunds abroad go to customs" to step1's prompt""",
        "file": 'adds "Refunds abroad go to customs" to rules.md',
    }


def test_names_tell_designs_apart_and_do_not_change_as_the_run_grows():
    tree = Tree()

    names = [tree.add(saying(f"{PROMPT}{gap}{RULE}")) for gap in (" ", "\n", "\n\n")]

    assert [name.removeprefix(names[0]) for name in names] == ["", " (variant 2)", " (variant 3)"]
    assert tree.name(1) == names[0]


def test_a_name_without_quotes_says_less():
    tree = Tree()
    tree.add(saying(f"{PROMPT} {RULE}"))

    assert tree.name(1, quotes=False) == "edits the prompt"


def test_only_the_texts_of_a_design_are_parsed_unless_they_cannot_be_cut_out(monkeypatch):
    parsed = []
    monkeypatch.setattr(texts, "constant", lambda source, *rest: parsed.append(source) or constant(source, *rest))
    tree = Tree()
    tree.add(saying(f"{PROMPT}\nParcels go to shipping."))
    assert parsed and not any("def workflow" in source for source in parsed)

    written_out = Design(f'{SPACE.baseline.source}\n\nREWRITTEN_PROMPT = """{PROMPT}\n{RULE}"""\n')
    assert tree.add(written_out) == 'adds "Refunds abroad go to customs"'


def test_constants_of_any_shape_give_a_name():
    shapes = [["steps"], {"answer": 3}, {1: {"demos": 2, "tools": [1], "advice": {}}}, {"answer": {"instruction": 5}}]
    tree = Tree()

    names = [tree.add(assigned(SPACE.baseline, "TUNING", shape), "meta") for shape in shapes]

    assert all(names) and all(first != second for first, second in itertools.combinations(names, 2))
