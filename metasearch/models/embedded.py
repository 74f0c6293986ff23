"""Start the embedded model on loopback, behind a random key, and stop it afterwards."""

import contextlib
import hashlib
import json
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from joblib import cpu_count

from metasearch.errors import InputError
from metasearch.models.endpoint import Endpoint, ModelOptions
from metasearch.models.weights import gguf_file
from metasearch.runtime.wire import Wire, bypass_proxy_for_loopback, served_file

SLOTS = 4  # each reads a shared prompt once for itself, so more of them cost more than batching saves
MAX_TOKENS = 256
EMBEDDING_TOKENS = 510


def unstarted_endpoint(options: ModelOptions) -> Endpoint:
    """Enough to plan with. It cannot be called."""
    wire = Wire("openai/local", max_tokens=options.reply_tokens or MAX_TOKENS)
    return Endpoint(options.name, wire, "", (0, 0), embedded=True)


@contextlib.contextmanager
def embedded_endpoint(options: ModelOptions, notify: Callable[[str], None], port: int = 0) -> Iterator[Endpoint]:
    model = options.name
    path, key = gguf_file(model, notify), secrets.token_urlsafe(24)
    threads = min(cpu_count(only_physical_cores=True), 8)
    with path.open("rb") as weights:
        embeds = b".pooling_type" in weights.read(2**14)  # a key of encoders, ahead of the vocabulary
    settings = {"path": str(path), "port": port, "key": key, "slots": SLOTS, "threads": threads, "embeds": embeds}
    command = [sys.executable, "-P", str(Path(__file__).with_name("llama_server.py"))]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True) as server,
    ):
        try:
            assert server.stdin and server.stdout
            server.stdin.write(json.dumps(settings).encode() + b"\n")
            server.stdin.flush()
            with path.open("rb") as weights:
                identity = hashlib.file_digest(weights, "sha256").hexdigest()
            address = server.stdout.readline().decode().strip()
            if not address:
                log.seek(0)
                said = " ".join(log.read().decode(errors="replace").splitlines()[:1])
                cure = f"Check that it is a whole GGUF model{' and that the port is free' if port else ''}."
                raise InputError(f"llama.cpp could not serve {path} ({said}). {cure}")
            bypass_proxy_for_loopback()
            wire = Wire(
                "openai/local", f"{address}/v1", EMBEDDING_TOKENS if embeds else options.reply_tokens or MAX_TOKENS
            )
            yield Endpoint(model, wire, identity, (0, 0), embedded=True, api_key=key, size=path.stat().st_size)
        finally:
            server.kill()


def serve_until_stopped(
    model: str, port: int, notify: Callable[[str], None], announce: Callable[[dict[str, str]], None]
) -> None:
    """Serve until Ctrl-C or SIGTERM, leaving the address and key where only this user's exports can read them."""
    options = ModelOptions(model).anchored()
    if not options.embedded:
        raise InputError(f"{model} is not an embedded model. Pass local, local:REPO or a .gguf file to --model.")
    path = served_file(options.name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), embedded_endpoint(ModelOptions(model), notify, port) as endpoint:
        address = {
            "model": endpoint.wire.model,
            "api_base": str(endpoint.wire.api_base),
            "api_key": str(endpoint.api_key),
        }
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            path.touch(mode=0o600)
            path.write_text(json.dumps(address))
            announce(address)
            while True:
                time.sleep(3600)
        finally:
            path.unlink(missing_ok=True)
