"""The docs' examples run as they are written, against a scripted server that stands in for OpenAI's."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from metasearch.cli.main import app
from tests import letters
from tests.conftest import ROOT
from tests.loopback import text_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOPICS = {"card": "cards", "charged": "payments", "password": "access"}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def router(request):
    """It knows the teams' names only from examples."""
    if request["model"] == "gpt-6-sol" or "You design LLM agents" in text_of(request):
        return "No code."
    team = next((team for word, team in TOPICS.items() if word in request["messages"][-1]["content"]), "none")
    return f"Answer: {team if f'Answer: {team}' in text_of(request) else 'cards'}"


@pytest.mark.parametrize("names", [("tutorial", "exports", "browsing"), ("python",)], ids=lambda names: names[0])
@pytest.mark.lengthy
def test_the_examples_run(cli, server, monkeypatch, capsys, names):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "agent", raising=False)
    monkeypatch.setattr("metasearch.loop.stopping.PATIENCE", 0)
    server.script, namespace, printed = router, {}, ""
    rows = [{"message": f"About my {word}, case {n}", "team": team} for word, team in TOPICS.items() for n in range(20)]
    letters.write_csv("tickets.csv", rows)

    for language, block in (each for name in names for each in blocks(ROOT / "docs" / f"{name}.md")):
        if language == "python":
            exec(block, namespace)
            printed += capsys.readouterr().out
        for program, *words in commands(block) if language == "sh" else ():
            if program == "python":
                assert subprocess.check_output([sys.executable, *words], text=True) == "cards\n"
            elif words != ["browse"]:  # it has tests of its own, and runs until it is stopped
                printed += cli(*(words[:-2] if ">" in words else words)).out

    assert "Gain: +" in printed and "\ncards\n" in printed and Path("report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for words in (words for language, block in blocks(page) if language == "sh" for words in commands(block)):
        command, rest = typer.main.get_command(app), words[1 : words.index(">") if ">" in words else None]
        while words[0] == "metasearch" and hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        if words[0] == "metasearch":
            assert command.make_context(words[1], rest).params
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run python docs/make_reference.py"
