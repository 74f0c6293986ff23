"""Write a design as one module that needs only litellm: the design, its memory, and the runtime that scored it."""

import ast
from importlib import resources
from pathlib import Path
from typing import Any

from metasearch import __version__
from metasearch.design import runs_code
from metasearch.design.source import definitions, render
from metasearch.errors import InputError
from metasearch.models.endpoint import ModelOptions
from metasearch.runtime.wire import Wire
from metasearch.store import Archive, Run, Trial

MARK = "# Exported by metasearch"
_RUNTIME = ("answers", "recall", "context", "wire", "standalone")
_ENTRY = '''
def run(
    task: str | Mapping[str, object],
    *,
    model: str | None = None,
    api_base: str | None = None,
    tools: Tools | None = None,
    allow_code: bool = False,
) -> str:
    """Answer one input: text, or a row with the task's input columns. Returns "" if the model gave no answer."""
    return AGENT.run(task, model, api_base, tools or (), allow_code)


if __name__ == "__main__":
    command_line(run, AGENT.inputs)
'''


def write_module(archive: Archive, run: Run, trial: Trial, path: Path) -> dict[str, Any]:
    """Returns what the module holds and needs."""
    model = ModelOptions(run.settings["model"]["name"])
    rows = archive.snapshot(run.snapshot_id) if "recall" in trial.source else []
    try:
        if path.exists() and path.stat().st_size and not path.read_bytes().startswith(MARK.encode()):
            raise InputError(f"{path} exists and is not an export. Choose another name with -o, or remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_module(run, trial, model, rows), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path with -o.") from None
    return {
        "path": str(path),
        "design": trial.design_id,
        "run": run.id,
        "task": run.task["name"],
        "input": run.task["inputs"],
        "training_rows": len(rows),
        "embedded": model.name if model.embedded else None,
        "runs_code": runs_code(trial.source),
    }


def design_in(text: str) -> str:
    """The design inside an exported module, or `text` itself if it is not one."""
    if not text.startswith(MARK):
        return text
    for node in ast.parse(text).body:
        match node:
            case ast.Assign(targets=[ast.Name(id="DESIGN")], value=ast.Constant(value=str(source))):
                return source
    return text


def _module(run: Run, trial: Trial, model: ModelOptions, rows: list[list[str]]) -> str:
    """Text from users and models enters only through `repr` and `_literal`."""
    wire = Wire(**run.wire)
    if model.embedded:
        wire.api_base = None  # its port was the search's own
    sources = [resources.files("metasearch.runtime").joinpath(f"{name}.py").read_text("utf-8") for name in _RUNTIME]
    parts = [part for source in sources for part in definitions(source) if not part.text.startswith("from metasearch")]
    imports, runtime = render(parts).split("\n\n\n", 1)
    memory = "".join(f"    Example{tuple(row)!r},\n" for row in rows)
    return f"""{_header(run, trial, model, len(rows))}

{imports}

# The design, exactly as it was scored. Each input runs it afresh.
DESIGN = {_literal(trial.source)}

INSTRUCTIONS = {_literal(run.task["instructions"])}


{runtime}

EXAMPLES: list[Example] = [
{memory}]

AGENT = Agent(
    design=DESIGN,
    instructions=INSTRUCTIONS,
    inputs={tuple(run.task["inputs"])!r},
    answers=AnswerFormat({run.task["answers"]["kind"]!r}, {tuple(run.task["answers"]["labels"])!r}),
    memory=Memory(EXAMPLES),
    wire={wire!r},
    embedded={model.name if model.embedded else None!r},
    runs_code={runs_code(trial.source)!r},
)

{_ENTRY}"""


def _header(run: Run, trial: Trial, model: ModelOptions, rows: int) -> str:
    score, direct = run.test_score(trial.design_id), run.result.get("baseline", {}).get("test_score")
    lines = [
        "",  # Python would take "coding=" on the second line for an encoding
        f"Design {trial.design_id} of {run.id}: {trial.description!r}",
        f"Task {run.task['name']!r}, model {model.name!r}.",
        "It was not scored on the test rows."
        if score is None
        else f"Test score {score:.2f} on {run.result['test_rows']} rows; the direct prompt's {direct:.2f}.",
        "",
        'Use it as `python FILE.py "input"`, or import it and call run("input").',
        "It needs Python 3.11 or later and litellm, and "
        + ("`metasearch serve` running." if model.embedded else "reads the provider's key from the environment."),
    ]
    if rows:
        lines.append(f"It holds {rows:,} training rows with their answers (snapshot {run.snapshot_id}).")
    if runs_code(trial.source):
        lines.append("It executes code that a model writes, unconfined, and so refuses to run without allow_code=True.")
    return "\n".join([f"{MARK} {__version__}.", *(f"# {line}".rstrip() for line in lines)])


def _literal(text: str) -> str:
    """A string literal for `text`, readable where that is safe."""
    if "'''" not in text and not text.endswith(("'", "\\")) and text.replace("\n", "").isprintable():
        return f"r'''{text}'''"
    return "(\n" + "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True)) + ")"
