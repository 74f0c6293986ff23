"""The comment that opens an export: where its design came from, how it scored, and what it needs."""

import re
import textwrap
import time
from pathlib import Path

from metasearch import __version__
from metasearch.runtime.messages import EXECUTOR
from metasearch.runtime.model_config import header_variable
from metasearch.runtime.standalone import ScoredModel, StandaloneAgent
from metasearch.store import Run, Trial
from metasearch.wording import baseline_name, cost_in_use, count, metric_in_words, percent

MARK = "# Exported by metasearch"
MAX_PREAMBLE = 5000  # characters


def from_mark(text: str) -> str:
    """An export from its header on, or nothing if it is not one. A licence or a docstring may stand before that."""
    found = re.search(rf"^{MARK} \d", text[:MAX_PREAMBLE], re.M)
    return text[found.start() :] if found else ""


def header(
    run: Run, trial: Trial, agent: StandaloneAgent, imported: str | None, rows_held: int, rows_file: Path | None = None
) -> str:
    tested = run.test_figures(trial.design_id)
    origin = f"made from {' and '.join(trial.parents)}" if trial.parents else "not derived from another design"
    if tested is None:
        score = "It was not scored on the test rows."
        if trial.rows:
            validation = f"an estimated {percent(trial.score)}, from {count(trial.rows, 'validation row')}"
            score += f" It scores {validation}. It was chosen on those, so that may be too high."
    else:
        direct = run.result["baseline"]["test_score"]
        baseline = baseline_name(run.task)
        rows = tested.get("test_rows", run.result["test_rows"])
        beside = f", and {baseline} scored {percent(direct)}" if trial.step and rows == run.result["test_rows"] else ""
        score = f"It scored {percent(tested['test_score'])} on {count(rows, 'test row')}{beside}."
    if metric := metric_in_words(run.task["metric"]):
        score += f" The score is {metric}."
    lines = [
        "",  # Python would take "coding=" on the second line for an encoding
        f"Design {trial.design_id}: {origin}.",
        f"Found in {run.id}, begun {time.strftime('%Y-%m-%d', time.localtime(run.created))}, "
        f"on the task {run.task['name']!r} with the model {run.settings['model']['name']!r}.",
        f"What it does: {trial.description!r}.",  # this may quote a model, so it follows the lines that are read back
        score,
        *([f"On the validation rows it took about {cost_in_use(trial.cost, run.priced)}."] if trial.rows else []),
        "",
        *_use(run, trial),
        f"It needs Python 3.11 or later and litellm, and {_needs(agent.models[agent.main_role])}.",
    ]
    for role, model in agent.models.items():
        if role != EXECUTOR:
            lines.append(f"Its role {role!r} is {model.embedded or model.config.model!r}, which needs {_needs(model)}.")
    if len(agent.models) > 1:
        lines.append('To learn which model answered, call ask("input") and read its text and model.')
    if rows_held:
        place = f" They are in {rows_file.name!r}, which must stay beside it." if rows_file else ""
        lines.append(f"It holds {count(rows_held, 'training row')} with their answers.{place}")
    if trial.copied_rows:
        lines.append(f"The design's own code holds {count(trial.copied_rows, 'training row')}.")
    if agent.embeddings:
        lines.append(f"It embeds queries with {run.settings['embedder']['name']!r}: {_needs(agent.embeddings.model)}.")
    if agent.docs:
        packages = "beautifulsoup4, pypdf and numpy" if agent.embeddings else "beautifulsoup4 and pypdf"
        lines.append(f"It reads the documents in {agent.docs!r} on first use, with {packages}. Pass docs= for others.")
    if run.task.get("conversations"):
        lines.append('For a conversation, pass its chat messages, or {"messages": [...], "tools": [...]}.')
    if agent.tools:
        served = ", or mcp= with the mcp package installed" if run.settings["task"].get("mcp") else ""
        lines.append(f"It calls {list(agent.tools)!r}, under the search's policy. Pass tools={served}.")
    if agent.max_steps:
        lines.append(f"It takes up to {agent.max_steps} steps in an environment. Pass environment=.")
    if imported:
        lines.append(
            f"It was made from design {imported}, which was imported from elsewhere. Read it before you run it."
        )
    if agent.runs_code:
        lines.append(
            "It executes code that a model writes, and so refuses to run without allow_code=True. That code runs in a "
            "child process with 30 s, 1 GiB and an empty environment. It is NOT CONFINED: it can read and change your "
            "files, use the network, start processes and read this process's keys through /proc."
        )
    wrapped = []
    for line in lines:
        wrapped += textwrap.wrap(line, 116, break_long_words=False) or [""]
    return "\n".join([f"{MARK} {__version__}.", *(f"# {line}".rstrip() for line in wrapped)])


def _use(run: Run, trial: Trial) -> list[str]:
    program = run.settings["task"].get("program")
    if not program:
        return ['Use it as `python FILE.py "input"`, or import it and call run("input") or await arun("input").']
    lines = [
        f"It applies the design to the requests of {program['name']!r}, through an endpoint on loopback. In Python, "
        "import it and call install() before your program creates a client. For any other program, run "
        '`python FILE.py --exec COMMAND`. To try one input, run `python FILE.py "input"` in the program\'s folder.'
    ]
    if any(name.startswith("text.file ") for name in trial.factors):
        lines.append("The design also rewrites files of the program. Export it to FILE.patch, and apply that first.")
    return lines


def _needs(model: ScoredModel) -> str:
    if model.embedded:
        return "`metasearch serve` running"
    variables = ["the provider's key", *map(header_variable, model.config.headers)]
    return f"{' and '.join(variables)} in the environment"
