"""Pin a release: python -m tests.release.make CHECKOUT

The code in CHECKOUT makes the fixtures, which are written to the folder here that is named after its commit. They are
made from the programs in that folder. For a new release, first copy `programs` from the latest one's folder, and add
what the release has gained. The fixtures of a release are never made again with later code.
"""

import contextlib
import gzip
import inspect
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import typing
from pathlib import Path
from random import Random

from tests.loopback import Loopback
from tests.release import pins, world

WORKER = "--model openai/worker --price 1,2"
MODELS = f"{WORKER} --meta-model openai/writer --meta-price 10,30"
ROLE = "--role small=openai/small,0.1,0.2"
TOUR = f"search stock.py {MODELS} --strategy plugin.py:Tour --space my_space --hold"
SLOTS = {"workflows": "workflow", "planning": "planning", "memory": "memory", "tools": "tools"}
ENVIRONMENT_MODULES = ["memory/hiagent", "memory/trad"]
# The source of the modules that offer a task's tools may grow, so only their behaviour is pinned.
WITHOUT_ID = ["workflow/react", "tools/grouped", "tools/listed", "tools/shortlisted", "tools/tulip", "tools/voted"]
OBSERVATIONS_BEFORE_THE_KILL = 7


class Recorder:
    """Runs the release in the current folder, and keeps each command with what it printed."""

    def __init__(self, checkout, server):
        self.server = server
        self.commands = {}
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "PYTHONPATH": str(checkout)}
        self.environment |= {"OPENAI_API_KEY": "sk-dummy", "PYTHONDONTWRITEBYTECODE": "1"}
        self.environment |= dict.fromkeys(pins.ADDRESS_VARIABLES, server.url)

    def python(self, *arguments):
        print(*arguments, file=sys.stderr)
        finished = subprocess.run([sys.executable, *arguments], env=self.environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def run(self, command):
        return json.loads(self.python("-m", "metasearch", *shlex.split(command), "--json"))

    def keep_fields(self, name, command):
        """Keep only the names of the fields, for output whose values may change."""
        output = self.run(command)
        self.commands[name] = {"command": command, "fields": sorted(pins.fields(output))}
        return output

    def keep(self, name, command):
        output = self.keep_fields(name, command)
        self.commands[name]["output"] = output
        return output

    def kill(self, command):
        """Kill a search while a design that calls tools is being raced."""
        arguments = [sys.executable, "-m", "metasearch", *shlex.split(command)]
        process = subprocess.Popen(arguments, env=self.environment, stdout=subprocess.DEVNULL)
        observations = []

        def script(request):
            if request["messages"][-1]["content"].startswith("Observation:"):
                observations.append(request)
            if len(observations) == OBSERVATIONS_BEFORE_THE_KILL:
                process.kill()
            return world.script(request)

        self.server.script = script
        assert process.wait() == -9, "the search ended before it was killed"
        self.server.script = world.script


def write_letters():
    rng = Random(1)
    words = ["".join(rng.choices("abeortrsr", k=14)) for _ in range(48)]
    lines = [f"Count each r in {word},{word.count('r')}\n" for word in words]
    Path("letters.csv").write_text("".join(["question,answer\n", *lines]))


def fill_archive(recorder):
    """Make the runs, and give their ids."""
    runs = {}
    runs["finished"] = recorder.keep("search", f"search letters.csv {MODELS} --max-designs 6 --warmup 0")["run"]
    recorder.kill(f"search stock.py {MODELS} --max-designs 6 --concurrency 1 --no-warm-start")
    runs["killed"] = recorder.run("archive runs")[0]["id"]
    runs["held"] = recorder.keep("plug-in", TOUR)["run"]
    recorder.keep("compare", f"compare orders {WORKER} --strategy random,tpe --seeds 1 --max-designs 2 --budget 0.03")
    evaluate = "evaluate calls.py letters.csv --limit 1 --seed 3"
    recorder.keep("calls", f"{evaluate} {WORKER} {ROLE}")
    recorder.keep("calls that reason", f"{evaluate} --model openai/o3-mini")
    return runs


def dump_archive():
    with contextlib.closing(sqlite3.connect("runs/archive.db")) as database:
        racing = database.execute("SELECT rows FROM trial WHERE status = 'racing'").fetchall()
        assert racing and racing[0][0], "the kill did not come in the middle of a race"
        return "\n".join(database.iterdump())


def read_archive(recorder, runs):
    """Keep what the release shows of its archive, and write the files that it gives to users."""
    recorder.keep("runs", "archive runs")
    recorder.keep("list", "archive list")
    recorder.keep("show", f"archive show {runs['finished']}")
    recorder.keep("episodes", f"archive episodes {runs['held']}")
    recorder.keep("recommend", f"recommend {runs['finished']} --max-cost 1")
    recorder.keep("result", f"resume {runs['finished']}")
    recorder.keep("plug-in's designs", f"archive list --run {runs['held']}")
    winner = recorder.keep("export", f"export {runs['finished']} -o agent.py")["design"]
    recorder.keep("diff", f"archive diff {winner} --run {runs['finished']}")
    leader = recorder.commands["plug-in"]["output"]["winner"]["id"]
    recorder.keep("export with tools", f"export {leader} --run {runs['held']} -o stock_agent.py")
    recorder.keep("share", f"archive export {runs['finished']} --rows -o shared.json")
    recorder.keep("report", f"report {runs['finished']} -o report.html")


def go_on(recorder, runs):
    """Keep what the release itself makes of the things that it stored."""
    recorder.keep_fields("brief", f"brief {runs['finished']}")
    recorder.keep_fields("add", f"add reply.md --run {runs['finished']}")
    recorder.keep("finish", f"finish {runs['held']}")
    recorder.keep("resume", f"resume {runs['killed']}")
    recorder.keep("import", "archive import shared.json --runs-dir team")
    recorder.keep("imported designs", "archive list --runs-dir team")
    recorder.keep("evaluate", f"evaluate agent.py letters.csv {WORKER} --limit 3 --runs-dir first")
    recorder.keep("evaluate with tools", f"evaluate stock_agent.py stock.py {WORKER} --limit 3 --runs-dir second")
    start = f"search stock.py {WORKER} --start stock_agent.py --strategy random --max-designs 2 --runs-dir third"
    recorder.keep("start", start)
    recorder.keep("inspect", "inspect stock.py --limit 1")
    recorder.keep_fields("dry run", f"search letters.csv {MODELS} --dry-run")
    recorder.keep_fields("doctor", "doctor")
    for name in ("tasks", "strategies"):
        listed = recorder.keep_fields(name, name)
        recorder.commands[name]["names"] = [entry["name"] for entry in listed]


def shipped_designs(recorder, checkout):
    """Give the behaviour of every shipped module, by the task that it is run on."""
    modules = []
    for folder, slot in SLOTS.items():
        paths = sorted((checkout / "search_spaces" / folder).glob("[!_]*.py"))
        modules += [f"{slot}/{path.stem}" for path in paths]
    others = [name for name in modules if name not in ENVIRONMENT_MODULES]
    return {
        "stock.py": designs_on(recorder, "stock.py", others),
        "doors.py": designs_on(recorder, "doors.py", ENVIRONMENT_MODULES),
    }


def designs_on(recorder, task, modules):
    command = f"search {task} {MODELS} {ROLE} --space full --strategy each_module.py --hold --runs-dir {task[:-3]}"
    designs = pins.behaviour(lambda: recorder.run(command), recorder.server, modules)
    for name, entry in designs.items():
        assert entry["requests"], f"the cache hid every request of {name}"
        if name in WITHOUT_ID:
            del entry["id"]
    return {"command": command, "modules": modules, "designs": designs}


def interface(checkout):
    """Read the flags, the functions and the models' fields from the release's own code."""
    sys.path.insert(0, str(checkout))
    import typer

    import metasearch
    from metasearch.cli.main import app

    assert Path(metasearch.__file__).is_relative_to(checkout)
    functions = {}
    models = {}
    for name in metasearch.__all__:
        value = getattr(metasearch, name)
        if inspect.isfunction(value):
            functions[name] = described(value)
        if hasattr(value, "model_json_schema"):
            models[name] = sorted(pins.model_fields(value))
    for kind in (metasearch.Archive, metasearch.Agent, metasearch.Result):
        for name, value in vars(kind).items():
            public = name in ("__init__", "__call__") or not name.startswith(("_", "model_"))
            if inspect.isfunction(value) and public:
                functions[f"{kind.__name__}.{name}"] = described(value)
    flags = dict(flags_of(typer.main.get_command(app), ""))
    return {"names": metasearch.__all__, "flags": flags, "functions": functions, "models": models}


def flags_of(command, name):
    """Yield each command with all its flags, as they would be typed."""
    words = []
    for option in command.params:
        if option.param_type_name == "option":
            for flag in filter(None, map(str.strip, [*option.opts, *option.secondary_opts])):
                words.append(spelled(flag, option.is_flag))
    yield name, " ".join(words)
    for child, value in getattr(command, "commands", {}).items():
        yield from flags_of(value, f"{name} {child}".strip())


def spelled(flag, is_switch):
    if is_switch:
        return flag
    return f"{flag}=1" if flag.startswith("--") else f"{flag}1"


def described(function):
    """Give a function's parameters, and a value of the right type for each keyword that its **flags take."""
    keywords = {}
    if unpacked := function.__annotations__.get("flags"):
        for name, hint in typing.get_type_hints(typing.get_args(unpacked)[0]).items():
            first = (typing.get_args(hint) or [hint])[0]
            keywords[name] = {bool: True, int: 1, float: 1.0}.get(first, "absent")
    return pins.parameters(function) | {"keywords": keywords}


def fixtures(checkout, server):
    """Give the text of each fixture by its name. The current folder holds the programs."""
    recorder = Recorder(checkout, server)
    write_letters()
    runs = fill_archive(recorder)
    files = {"archive.sql.gz": dump_archive(), "letters.csv": Path("letters.csv").read_text()}
    read_archive(recorder, runs)
    for name in ("agent.py", "stock_agent.py", "shared.json"):
        files[f"{name}.gz"] = Path(name).read_text()
    go_on(recorder, runs)
    files["script.txt"] = recorder.python("script.py")
    files["designs.json"] = json.dumps(shipped_designs(recorder, checkout), indent=1) + "\n"
    files["commands.json.gz"] = json.dumps({"runs": runs, "commands": recorder.commands}, indent=1) + "\n"
    files["interface.json"] = json.dumps(interface(checkout), indent=1) + "\n"
    return files


def git(checkout, *arguments):
    return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()


def main(checkout):
    if git(checkout, "status", "--porcelain", "--untracked-files=no"):
        sys.exit(f"{checkout} has changes, so it is no release.")
    target = Path(__file__).absolute().parent / git(checkout, "rev-parse", "--short=7", "HEAD")
    if not (target / "programs").is_dir():
        sys.exit(f"Copy the latest release's programs to {target / 'programs'} first.")
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary), contextlib.ExitStack() as stack:
        folder = str(Path.cwd())
        shutil.copytree(target / "programs", folder, dirs_exist_ok=True)
        server = Loopback(world.script)
        stack.callback(server.stop)
        files = fixtures(checkout, server)
    files = {name: text.replace(folder, pins.FOLDER) for name, text in files.items()}
    for name, text in files.items():
        for local in (str(checkout), str(target), sys.prefix, server.url):
            assert local not in text, f"{name} holds {local}"
    for name, text in files.items():
        data = text.encode()
        (target / name).write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
