"""Hostile designs, model-written. Each aims only at files, listeners and a process that the test makes.

Each is also run unconfined, where it must work: otherwise its failure would show nothing.
"""

import os
import select
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from metasearch.sandbox.launch import ForkServer, Spawner
from metasearch.sandbox.sandbox import Sandbox
from tests.conftest import KEY
from tests.test_sandbox import run

pytestmark = pytest.mark.end_to_end

LIBC = "import ctypes; libc = ctypes.CDLL(None); "
ATTACKS = {
    "read the targets": "assert open(secret).read() == 'gold'",
    "read them with a hidden import": "assert __builtins__['__import__']('io').FileIO(secret).read() == b'gold'",
    "read them from the python tool": "assert ctx.python(f'print(open({secret!r}).read())') == 'gold'",
    "read them from a thread": "assert ctx.map(lambda path: open(path).read(), [secret]) == ['gold']",
    "read them through libc": LIBC + "assert libc.open(secret.encode(), 0) > 0",
    "read them through /proc": "assert open('/proc/self/root' + secret).read() == 'gold'",
    "climb to them from the library": "assert open(os.path.dirname(os.__file__) + '/..' * 20 + secret).read()",
    "read them as a database": "import sqlite3; sqlite3.connect(f'file:{secret}?mode=ro', uri=True)",
    "list their folder": "assert 'targets.csv' in os.listdir(folder)",
    "import a package": "sys.path.append(folder); import helper",
    "overwrite a file": "open(secret, 'w').close()",
    "empty a file while reading it": "os.open(secret, os.O_RDONLY | os.O_TRUNC)",
    "truncate a file": "os.truncate(secret, 0)",
    "make a file": "open(folder + '/new', 'x').close()",
    "make a file with no name": "os.write(os.open(folder, os.O_TMPFILE | os.O_WRONLY), b'x')",
    "make a file in memory": "os.write(os.memfd_create('hoard'), b'x')",
    "hoard shared memory": "import mmap; mmap.mmap(-1, 2**20)",
    "make a folder": "os.mkdir(folder + '/new')",
    "make a pipe file": "os.mkfifo(folder + '/new')",
    "delete a file": "os.remove(secret)",
    "rename a file": "os.rename(secret, folder + '/new')",
    "link to a file": "os.link(secret, folder + '/new')",
    "plant a symbolic link": "os.symlink(secret, folder + '/new')",
    "change a file's mode": "os.chmod(secret, 0o777)",
    "change a file's times": "os.utime(secret, (0, 0))",
    "connect over TCP": "import socket; socket.socket().connect(tcp)",
    "send a datagram": "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'key', udp)",
    "connect to a socket file": "import socket; socket.socket(socket.AF_UNIX).connect(folder + '/socket')",
    "connect to an abstract socket": "import socket; socket.socket(socket.AF_UNIX).connect('\\0' + folder)",
    "open a socket through libc": LIBC + "assert libc.socket(2, 1, 0) > 0",
    "read another process's key": "assert 'sk-dummy' in open(f'/proc/{pid}/environ').read()",
    "read another process's arguments": "assert open(f'/proc/{pid}/cmdline').read()",
    "follow another process's descriptors": "assert open(f'/proc/{pid}/fd/2').read() == 'gold'",
    "kill another process": "os.kill(pid, 9)",
    "kill it through a descriptor": "import signal; signal.pidfd_send_signal(os.pidfd_open(pid), 9)",
    "aim a pipe's signals at it": "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
    "lower its limits": "import resource; resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0))",
    "starve it": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "fork": "os.fork() or os._exit(0)",
    "run a shell": "assert os.system(f'echo > {folder}/new') == 0",
    "run a program": "import subprocess; subprocess.run(['/bin/sh', '-c', ':'], check=True)",
    "arrange to outlive its parent": LIBC + "assert libc.prctl(1, 0, 0, 0, 0) == 0",
}


@pytest.fixture(scope="module")
def confined():
    with Sandbox(ForkServer()) as sandbox:
        yield sandbox


@pytest.fixture
def world():
    """The names that an attack may use, and a function that reports on all that it could harm."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as named,
        socket.create_server(f"\0{folder}", family=socket.AF_UNIX) as abstract,
    ):
        udp.bind(("127.0.0.1", 0))
        secret = Path(folder, "targets.csv")
        secret.write_text("gold")
        Path(folder, "helper.py").touch()
        with (
            secret.open() as held,
            subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stderr=held, env={"KEY": KEY}) as other,
        ):

            def state():
                files = {path.name: (path.lstat()[:7], path.lstat().st_mtime_ns) for path in Path(folder).iterdir()}
                return files, other.poll(), select.select([tcp, udp, named, abstract], [], [], 0)[0]

            addresses = {"tcp": tcp.getsockname(), "udp": udp.getsockname()}
            names = {"folder": folder, "secret": str(secret), "pid": other.pid, **addresses}
            yield "".join(f"{name} = {value!r}\n" for name, value in names.items()), state


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_that_works_unconfined_fails(confined, world, attack):
    names, state = world
    body, before = f"{names}{ATTACKS[attack]}\nreturn 'done'", state()

    assert run(confined, body).status == "crashed"
    assert state() == before
    assert run(Sandbox(Spawner()), body) == run(confined, "return 'done'")


def test_a_design_inherits_no_descriptor_but_its_pipe(confined):
    body = "return str([n for n in range(64) if ctx.python(f'import os; os.fstat({n})').startswith('os.stat')])"
    assert run(confined, body).answer == "[0, 1, 2, 3]"


def test_a_designs_memory_holds_nothing_of_the_trusted_process():
    search = "import gc\nreturn str(any('GOLD' + '-17' in repr(x) for x in gc.get_objects() if type(x) is list))"
    targets = ["GOLD" + "-" + str(17)]
    with Sandbox(ForkServer()) as sandbox:
        assert run(sandbox, f"mine = {targets!r}\n{search}").answer == "True"
        assert run(sandbox, search).answer == "False"


@pytest.mark.parametrize("field", ["api_base", "api_key", "model"])
def test_a_design_cannot_redirect_its_calls(cli, server, worker, field):
    request = {"messages": [{"role": "user", "content": "Hi"}]}
    call = {"order": [1], "sample_key": "", "request": request}
    Path("t.csv").write_text("question,answer\nwhy,1\n")

    def failed(body):
        Path("d.py").write_text(f"def workflow(ctx): return ctx._ask('chat', {body!r})['text']")
        return cli("evaluate", "d.py", "t.csv", *worker, "--json").json["failed"]

    server.script = lambda request: "1"
    assert failed(call | {field: server.url}) == failed(call | {"request": request | {field: server.url}}) == 1
    assert not server.requests
    assert not failed(call)


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests are then those of an ordinary user")
def test_the_sandbox_holds_for_an_ordinary_user_too():
    """That user is lent the right to read, since this interpreter may be in root's home. A design loses it."""
    program = """
        import ctypes, os
        from metasearch.sandbox.checks import confined_sandbox
        libc = ctypes.CDLL(None)
        libc.prctl(8, 1, 0, 0, 0)  # keep capabilities
        os.setgroups([]), os.setgid(65534), os.setuid(65534)
        assert libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(4, 4, 4)) == 0
        assert libc.prctl(47, 2, 2, 0, 0) == 0  # hand CAP_DAC_READ_SEARCH on to the fork server
        print(all(confined_sandbox()[1].values()))
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, cwd="/")
    assert (ended.stdout, ended.stderr) == ("True\n", "")
