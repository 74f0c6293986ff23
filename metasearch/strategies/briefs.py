"""The request for one child of a design: its prompt or its code, its failures, and what other designs showed."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from metasearch.design import Design
from metasearch.evaluation.training import TaskInfo, TrainingEvaluator
from metasearch.runtime.text import clipped
from metasearch.space.program_design import is_program
from metasearch.space.program_parts import ProgramPart, texts_of
from metasearch.space.prompt import all_prompts, prompt_of, with_tags
from metasearch.space.sentences import changes
from metasearch.space.space import NEW_CODE
from metasearch.store import Episode, Trial
from metasearch.strategies import program_briefs, prompts
from metasearch.strategies.failures import Findings
from metasearch.strategies.history import History

Form = Literal["prompt", "code"]  # what the author is asked to write

FAILURE_CHARACTERS = 24_000
KINDS = 12
OTHERS = 6
CHANGE_CHARACTERS = 600

REWRITE_SYSTEM = """\
You improve the system prompt of a model that does one task. You are shown the prompt, and training rows on which the \
model failed with it. Your prompt will be scored on other rows, and a person will review what you changed.

- Work out what each group of failures has in common, and state the rule or the fact that would have prevented it. \
Mend every kind for which you have evidence.
- Make each rule as narrow as its evidence, so that rows which are right now stay right.
- Some targets are mistakes. Leave alone a single failure that follows no pattern, and never copy a row into the prompt.
- Leave the wording that works as it is. Correct or remove a sentence only if it misleads.
- Repeat each passage between <keep> and </keep> word for word. Keep the format that the answer must have.

Reply with a few sentences on what goes wrong, and then the whole new prompt in one fenced block."""

SHORTEN_SYSTEM = """\
You shorten the system prompt of a model that does one task. The prompt is paid for on every input. Your version will \
be scored on other rows, where it must do as well, and a person will review what you changed.

- Remove what the model would do unasked: repetition, background, courtesy, and examples that teach nothing new.
- Keep every rule that decides an answer, and the format that the answer must have. Aim for half the length or less.
- Leave the sentences that you keep as they are, unless fewer words say the same.
- If an earlier cut broke rows, put back what those rows needed.
- Repeat each passage between <keep> and </keep> word for word.

Reply with a few sentences on what you removed, and then the whole new prompt in one fenced block."""
SHORTENING_ROWS = 6
CHECKED_ROWS = 60  # the training rows among which a failed cut's mistakes are sought

SYSTEMS: Mapping[Form, str] = {"prompt": REWRITE_SYSTEM, "code": prompts.SYSTEM}
ENDINGS: Mapping[Form, str] = {
    "prompt": "Write the whole new prompt, in one block that opens with ```text",
    "code": f"Write one child that mends the most failures. {prompts.ASK_FOR_CODE}",
}


def system(form: Form, parent: Trial, shorten: bool = False) -> str:
    if form == "prompt" and is_program(Design(parent.source)):
        return program_briefs.SYSTEM
    return SHORTEN_SYSTEM if shorten else SYSTEMS[form]


def brief(
    form: Form,
    about: str,
    parent: Trial,
    findings: Findings,
    history: History,
    evaluator: TrainingEvaluator,
    part: ProgramPart | None = None,
) -> str:
    """`about` describes the task and the executor. Of a program, `part` is the text that is asked for.

    The rows that are quoted are noted as shown.
    """
    task = evaluator.task
    design = Design(parent.source)
    prompt = with_tags(prompt_of(design, task.instructions), task.kept)
    agent = prompts.record(parent)
    has_own_parts = "guidance" in parent.factors or any(name.startswith(NEW_CODE) for name in parent.factors.values())
    if form == "code" or has_own_parts:
        source = program_briefs.without_found_parts(design) if is_program(design) else parent.source
        agent += f"\n\n{fenced(source, 'python')}"
    failures = _fitting(findings.failures, history.line(parent), whole_first=form == "code")
    evaluator.note_shown([*findings.failures[: len(failures)], *findings.successes])
    total = sum(episode.score for episode in findings.episodes)
    counts = [f"- {count}: {kind}" for kind, count in findings.kinds.most_common(KINDS)]
    opening = {"The prompt" if form == "prompt" else "The prompt, which is ctx.instructions": fenced(prompt, "text")}
    ending = ENDINGS[form]
    if is_program(design):
        opening, ending = _about_program(design, part, findings.episodes, history, shorten=False)
    texts = {
        **opening,
        "Task": about,
        "Goal": _goal(parent, history),
        "Parent": agent,
        "Other designs": "\n".join(_other(trial, history, evaluator) for trial in _others(parent, history)),
        f"The parent on training rows: {total:g} of {len(findings.episodes)}": "\n".join(counts) or "It missed none.",
        "Failures": "\n\n".join(failures),
        "Similar rows that it gets right": "\n\n".join(map(row_text, findings.successes)),
        "Your turn": ending,
    }
    return prompts.sections(texts)


def shortening(
    about: str, parent: Trial, history: History, evaluator: TrainingEvaluator, part: ProgramPart | None = None
) -> str:
    """The request for a shorter prompt. It shows a few rows, and those that earlier cuts broke."""
    task = evaluator.task
    design = Design(parent.source)
    cuts = [trial for trial in history.children(parent) if trial.rows and trial.operator == "shorten"]
    checked = evaluator.scan(design, range(min(CHECKED_ROWS, len(evaluator.training_rows)))) if cuts else []
    right = [episode.position for episode in checked if episode.score == 1]
    tried = evaluator.scan(Design(cuts[-1].source), right) if cuts else []
    broken = [episode for episode in tried if episode.score < 1 and episode.status != "refused"][:SHORTENING_ROWS]
    usual = [episode for episode in evaluator.on_first_rows(design, SHORTENING_ROWS) if episode.status != "refused"]
    evaluator.note_shown(broken)
    opening = {"The prompt": fenced(with_tags(prompt_of(design, task.instructions), task.kept), "text")}
    ending = "Write the whole shorter prompt, in one block that opens with ```text"
    if part:
        opening, ending = _about_program(design, part, usual, history, shorten=True)
    texts = {
        **opening,
        "Task": about,
        "Goal": _goal(parent, history),
        "Other designs": "\n".join(_other(trial, history, evaluator) for trial in _others(parent, history)),
        "Some rows": "\n\n".join(map(row_text, usual)),
        "Rows that the latest cut broke": "\n\n".join(map(row_text, broken)),
        "Your turn": ending,
    }
    return prompts.sections(texts)


def _about_program(
    design: Design, part: ProgramPart | None, episodes: Sequence[Episode], history: History, shorten: bool
) -> tuple[dict[str, str], str]:
    """The sections that open a request, and its ending. With no `part`, it asks for code."""
    baseline = Design(history.trials[0].source)
    opening = {f"The {part.title}": fenced(texts_of(design)[part], "text")} if part else {}
    opening["The program's other texts" if part else "The program's texts"] = program_briefs.other_texts(
        design, baseline, part
    )
    opening["The program's steps"] = program_briefs.steps_text(design, episodes)
    return opening, program_briefs.ending(design, baseline, part, shorten) if part else ENDINGS["code"]


def _goal(parent: Trial, history: History) -> str:
    """Nothing needs saying if the highest score wins."""
    if not history.goal:
        return ""
    incumbent = history.start
    floor = (incumbent.score or 0) - history.goal.tolerance
    share = parent.cost / incumbent.cost if incumbent.cost else 1
    text = (
        f"The cheapest agent that scores at least {floor:.3f} wins, and a higher score counts for nothing more. "
        f"The parent scores about {parent.score or 0:.3f}, at {share:.0%} of the cost of the user's own agent. "
    )
    if parent is not incumbent and not history.worths.get(parent.step):
        return f"{text}Close that gap with as few added tokens and calls as you can."
    return f"{text}Keep its score with fewer calls and fewer tokens."


def row_text(episode: Episode, whole: bool = False, remark: str = "") -> str:
    return f"Row {episode.position}{remark}\n{prompts.trace_text(episode, whole)}"


def fenced(text: str, language: str) -> str:
    """The fence is longer than any within the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _fitting(failures: Sequence[Episode], line: Sequence[Trial], whole_first: bool) -> list[str]:
    aimed_at = {row for trial in line for row in trial.shown}
    texts: list[str] = []
    for episode in failures:
        remark = ", which was shown for an earlier edit too" if episode.position in aimed_at else ""
        text = row_text(episode, whole_first and not texts, remark)
        if texts and sum(map(len, texts)) + len(text) > FAILURE_CHARACTERS:
            break
        texts.append(text)
    return texts


def _others(parent: Trial, history: History) -> list[Trial]:
    """The latest edits of the parent, then the edit that made it, and then the best of the rest."""
    edits = [trial for trial in history.children(parent) if trial.rows and trial.operator != "warmup"][-4:]
    by_step = {trial.step: trial for trial in [*edits, parent, *history.eligible] if trial.step}
    return list(by_step.values())[:OTHERS]


def _other(trial: Trial, history: History, evaluator: TrainingEvaluator) -> str:
    lines = [f"- {prompts.record(trial)}."]
    parent = history.parent_of(trial)
    if parent is None:
        return lines[0]
    lines.append(_what_it_says(trial, parent, evaluator.task))
    validation = [evaluator.validation_record(each).scores for each in (parent, trial)]
    fixed, broken = fixed_and_broken(*validation)
    lines.append(f"Against {parent.description}, it fixed {len(fixed)} validation rows and broke {len(broken)}.")
    training = [_scores(evaluator.known_episodes(each.design_id)) for each in (parent, trial)]
    for verb, rows in zip(("fixed", "broke"), fixed_and_broken(*training), strict=True):
        if rows:
            lines.append(f"Training rows that it {verb}: {', '.join(map(str, rows[:12]))}.")
    return " ".join(filter(None, lines))


def _what_it_says(trial: Trial, parent: Trial, task: TaskInfo) -> str:
    old, new = (all_prompts(Design(each.source), task.instructions) for each in (parent, trial))
    if old == new:
        return f"Its change: {clipped(trial.rationale, CHANGE_CHARACTERS).rstrip('.')}."
    added = " ".join(sentence.strip() for change in changes(old, new) for sentence in change.added)
    removed = " ".join(sentence.strip() for change in changes(old, new) for sentence in change.removed)
    said = {"adds": added, "removes": removed}
    return " ".join(f'Its prompt {verb} "{clipped(text, CHANGE_CHARACTERS)}"' for verb, text in said.items() if text)


def _scores(episodes: Sequence[Episode]) -> dict[int, float]:
    return {episode.position: episode.score for episode in episodes}


def fixed_and_broken(before: Mapping[int, float], after: Mapping[int, float]) -> tuple[list[int], list[int]]:
    common = sorted(before.keys() & after.keys())
    return [row for row in common if after[row] > before[row]], [row for row in common if after[row] < before[row]]
