"""The manual's examples run against a scripted server, and its links, commands and flags are real."""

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

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL, ROOT / "archive" / "README.md"]
WITHOUT_EXAMPLES = {"reference.md", "results.md"}  # they open with a table or a section
WORDS_BEFORE_EXAMPLE = 60
EXPORT_FLAGS = {"--environment"}  # only an exported module takes these
FENCED = re.compile(r"^```.*?^```", re.S | re.M)
COMMAND_LINE = typer.main.get_command(app)
TOPICS = {"card": "cards", "charged": "payments", "password": "access"}
TICKETS = [{"message": f"About my {word}, case {n}", "team": team} for word, team in TOPICS.items() for n in range(20)]
RULE = "Send passwords to access."


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def prose(page):
    return FENCED.sub("", page.read_text())


def inline_code(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def links(page):
    """The path and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def named_command(words):
    """The command that the words after `metasearch` name, and its arguments."""
    command = COMMAND_LINE
    while hasattr(command, "commands") and words:
        command = command.commands[words[0]]
        words = words[1:]
    return command, words


def flags_of(command):
    """A group has the flags of all its commands."""
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def page_id(page):
    return str(page.relative_to(ROOT))


def router(request):
    """It knows the teams' names only from examples."""
    if request["model"] == "gpt-6-sol" or "You design LLM agents" in text_of(request):
        return "No code."
    team = next((team for word, team in TOPICS.items() if word in request["messages"][-1]["content"]), "none")
    return f"Answer: {team if f'Answer: {team}' in text_of(request) else 'cards'}"


def rewriter(request):
    """Every model gets passwords wrong until the prompt has the rule, which the meta-model writes when it is asked."""
    if "```text" in text_of(request):
        return f"Passwords go wrong.\n```text\nRoute the message to a team. {RULE}\n```"
    team = next(team for word, team in TOPICS.items() if word in request["messages"][-1]["content"])
    return "cards" if team == "access" and RULE not in text_of(request) else team


@pytest.mark.parametrize("names", [("tutorial", "exports", "browsing"), ("python",)], ids=lambda names: names[0])
@pytest.mark.lengthy
def test_the_examples_run(cli, server, monkeypatch, capsys, names):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "agent", raising=False)
    monkeypatch.setattr("metasearch.loop.stopping.PATIENCE", 0)
    server.script, namespace, printed = router, {}, ""
    letters.write_csv("tickets.csv", TICKETS)

    for language, block in (each for name in names for each in blocks(ROOT / "docs" / f"{name}.md")):
        if language == "python":
            exec(block, namespace)
            printed += capsys.readouterr().out
        for program, *words in commands(block) if language == "sh" else ():
            if program == "python":
                assert subprocess.check_output([sys.executable, *words], text=True) == "cards\n"
            elif program == "metasearch" and words != [
                "browse"
            ]:  # it has tests of its own, and runs until it is stopped
                printed += cli(*(words[:-2] if ">" in words else words)).out

    assert "Gain: +" in printed and "\ncards\n" in printed and Path("report.html").exists()


def test_the_first_example_of_the_prompt_job_writes_a_patch(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    server.script = rewriter
    letters.write_csv("tickets.csv", TICKETS)
    Path("prompt.txt").write_text("Route the message to a team.\n")
    _, block = blocks(ROOT / "docs" / "prompts.md")[0]
    searching, exporting, *_ = commands(block)

    result = cli(*searching[1:], "--max-designs", 2, "--json").json
    cli(*exporting[1:])

    assert result["recommended"] != result["incumbent"]
    assert f"+Route the message to a team. {RULE}" in Path("change.patch").read_text()


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_command_in_an_example_parses(page):
    for program, *words in (each for language, block in blocks(page) if language == "sh" for each in commands(block)):
        if program == "metasearch":
            command, arguments = named_command(words[: words.index(">")] if ">" in words else words)
            assert command.make_context(words[0], arguments).params


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in ("reference.md", "results.md")], ids=page_id
)
def test_every_command_and_flag_in_the_text_exists(page):
    for span in inline_code(page):
        if span.startswith("--"):
            assert flags_in(span) <= flags_of(COMMAND_LINE) | EXPORT_FLAGS, span
        words = span.removeprefix("metasearch ").split()
        if span.startswith("metasearch ") and words[0].islower():
            command, _ = named_command(words)
            assert flags_in(span) <= flags_of(command), span
        elif words[0] in COMMAND_LINE.commands:
            assert flags_in(span) <= flags_of(COMMAND_LINE.commands[words[0]]), span


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for linked, anchor in links(page):
        assert linked.exists()
        assert not anchor or anchor in anchors(linked), f"{linked.name}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {linked for linked, _ in links(README)}


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in WITHOUT_EXAMPLES], ids=page_id)
def test_every_page_opens_with_an_example(page):
    opening, fence, _ = page.read_text().partition("\n```")

    assert fence
    assert "\n## " not in opening
    assert len(opening.split()) <= WORDS_BEFORE_EXAMPLE


def test_every_command_is_on_the_page_of_commands():
    listed = {span.split()[0] for span in inline_code(ROOT / "docs" / "commands.md")}

    assert set(COMMAND_LINE.commands) <= listed


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run python docs/make_reference.py"
