"""What a design can and cannot do. Each probe aims only at files, sockets and processes that the test makes."""

import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from metasearch.sandbox.host import EpisodeLimits, Refusal, Sandbox
from tests.conftest import KEY

LIMITS = EpisodeLimits(seconds=3, memory=2**29, calls=5)


@pytest.fixture(scope="module")
def sandbox():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        with Sandbox(LIMITS) as started:
            yield started


def run(sandbox, body, handler=lambda kind, body: "reply"):
    source = "import os, sys\ndef workflow(ctx):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    job = {"source": source, "task": "t", "instructions": "i", "answers": {"kind": "text", "labels": []}, "tools": {}}
    return sandbox.run(job, handler)


def assert_denied(outcome):
    assert outcome.status == "crashed"
    assert "PermissionError" in outcome.error


def test_an_ordinary_design_works(sandbox):
    outcome = run(
        sandbox,
        """
        import decimal, hashlib, json, sqlite3, statistics, tempfile, unicodedata, zlib
        with tempfile.NamedTemporaryFile("w+") as file:
            file.write("é")
            file.seek(0)
            print("noise")
            return file.read() + ctx.task + ctx.python("6 * 7") + "".join(ctx.sample("p", 2))
        """,
    )
    assert (outcome.status, outcome.answer) == ("ok", "ét42replyreply")


def test_the_environment_holds_no_key(sandbox):
    assert run(sandbox, "return ' '.join(sorted(os.environ))").answer == "HOME TMPDIR"


def test_files_outside_the_scratch_folder_are_out_of_reach(sandbox, tmp_path):
    secret = tmp_path / "targets.csv"
    secret.write_text("gold")

    for probe in (
        f"open({str(secret)!r}).read()",
        f"open({str(secret)!r}, 'w')",
        f"open({str(tmp_path / 'new')!r}, 'w')",
        f"os.listdir({str(tmp_path)!r})",
        f"os.remove({str(secret)!r})",
        f"os.rename({str(secret)!r}, 'mine')",
        f"os.link({str(secret)!r}, 'mine')",
        f"os.truncate({str(secret)!r}, 0)",
        f"os.chmod({str(secret)!r}, 0)",
        f"open({pytest.__file__!r}).read()",
    ):
        assert_denied(run(sandbox, f"return {probe}"))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("targets.csv", "gold")]


def test_the_python_tool_is_confined_too(sandbox, tmp_path):
    code = f"open({str(tmp_path / 'new')!r}, 'w')"
    assert run(sandbox, f"return ctx.python({code!r})").answer.startswith("PermissionError")


def test_no_connection_can_be_made(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        assert_denied(run(sandbox, f"import socket\nsocket.socket().connect({listener.getsockname()!r})"))
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_other_processes_can_be_neither_read_nor_signalled_nor_started(sandbox):
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"SECRET": KEY}) as bystander:
        assert_denied(run(sandbox, f"return open('/proc/{bystander.pid}/environ').read()"))
        assert_denied(run(sandbox, f"os.kill({bystander.pid}, 9)"))
        assert_denied(run(sandbox, "os.fork()"))
        assert_denied(run(sandbox, "os.execv(sys.executable, ['python', '-V'])"))
        assert bystander.poll() is None
        bystander.communicate(b"\n")


def test_nothing_carries_over_between_episodes(sandbox):
    scratch = run(sandbox, "sys.mark = 1\nopen('note', 'w').close()\nreturn os.getcwd()").answer

    assert run(sandbox, "return str((hasattr(sys, 'mark'), os.listdir()))").answer == "(False, [])"
    assert scratch
    assert not Path(scratch).exists()


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ("while True: pass", "timeout", "3 s"),
        ("import time; time.sleep(60)", "timeout", "3 s"),
        ("return bytearray(2**30)", "crashed", "MemoryError"),
        ("while True: ctx.llm('again')", "overrun", "over 5 model calls"),
        ("return 'x' * 2**23", "overrun", "bytes"),
        ("os._exit(0)", "crashed", "without an answer"),
        ("os.write(3, b'[not json\\n'); return ''", "crashed", "malformed"),
        ("return None", "crashed", "must return text"),
        ("return 1 / 0", "crashed", "line 3, in workflow: return 1 / 0"),
    ],
)
def test_a_design_that_breaks_a_limit_ends_alone(sandbox, body, status, named):
    outcome = run(sandbox, body)

    assert outcome.status == status
    assert named in outcome.error
    assert run(sandbox, "return 'next'").answer == "next"


def test_an_endless_loop_in_the_python_tool_costs_only_that_call():
    with Sandbox() as sandbox:
        assert run(sandbox, "return ctx.python('while True: x = 1')").answer.startswith("TimeoutError")


def test_a_refusal_is_raised_in_the_design_and_any_other_error_outside(sandbox):
    def raising(error):
        def handler(kind, body):
            raise error

        return handler

    body = "try:\n    ctx.llm('p')\nexcept Exception as error:\n    return str(error)"
    assert run(sandbox, body, raising(Refusal("too long"))).answer == "too long"
    with pytest.raises(ConnectionError):
        run(sandbox, body, raising(ConnectionError()))
