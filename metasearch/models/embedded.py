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
from dataclasses import dataclass
from pathlib import Path

from joblib import cpu_count

from metasearch.errors import InputError
from metasearch.models.endpoint import Endpoint, apply_options
from metasearch.models.options import ModelOptions
from metasearch.models.pricing import FlatPricing
from metasearch.models.weights import gguf_file
from metasearch.runtime.model_config import Credentials, ModelConfig
from metasearch.runtime.serving import bypass_proxy_for_loopback, served_file

SLOTS = 4  # Each slot has a KV cache of its own, so more slots would read a shared prefix more often.
MAX_TOKENS = 256
ENCODER_TOKENS = 510
LITELLM_NAME = "openai/local"


@dataclass(frozen=True, repr=False)
class EmbeddedServer:
    api_base: str
    key: str
    weights_hash: str
    weights_size: int
    embeds: bool


def embedded_endpoint(options: ModelOptions, server: EmbeddedServer | None = None) -> Endpoint:
    """Without a server, it is enough to plan with, and cannot be called."""
    # A small model's chat template has no place for tools.
    config = ModelConfig(LITELLM_NAME, unsupported=["tools"], small=True)
    config.max_tokens = options.reply_tokens or MAX_TOKENS
    apply_options(config, options)
    free = FlatPricing((0, 0))
    if server is None:
        return Endpoint(options.name, config, "", free, embedded=True)
    config.api_base = server.api_base
    if server.embeds:
        config.max_tokens = ENCODER_TOKENS
    return Endpoint(
        options.name,
        config,
        identity=server.weights_hash,
        pricing=free,
        credentials=Credentials(server.key),
        embedded=True,
        size=server.weights_size,
    )


@contextlib.contextmanager
def embedded_server(model: str, notify: Callable[[str], None], port: int = 0) -> Iterator[EmbeddedServer]:
    path = gguf_file(model, notify)
    key = secrets.token_urlsafe(24)
    threads = min(cpu_count(only_physical_cores=True), 8)
    with path.open("rb") as weights:
        embeds = b".pooling_type" in weights.read(2**14)  # a key of encoders, ahead of the vocabulary
    settings = {"path": str(path), "port": port, "key": key, "slots": SLOTS, "threads": threads, "embeds": embeds}
    command = [sys.executable, "-P", str(Path(__file__).with_name("llama_server.py"))]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True) as process,
    ):
        try:
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            process.stdin.flush()
            with path.open("rb") as weights:
                weights_hash = hashlib.file_digest(weights, "sha256").hexdigest()
            address = process.stdout.readline().decode().strip()
            if not address:
                log.seek(0)
                first_line = log.readline().decode(errors="replace").strip()
                advice = f"Check that it is a whole GGUF model{' and that the port is free' if port else ''}."
                raise InputError(f"llama.cpp could not serve {path} ({first_line}). {advice}")
            bypass_proxy_for_loopback()
            yield EmbeddedServer(f"{address}/v1", key, weights_hash, path.stat().st_size, embeds)
        finally:
            process.kill()


def serve_until_stopped(
    model: str, port: int, notify: Callable[[str], None], announce: Callable[[dict[str, str]], None]
) -> None:
    """Serve until Ctrl-C or SIGTERM, leaving the address and key where only this user's exports can read them."""
    options = ModelOptions(model).for_storage()
    if not options.embedded:
        raise InputError(f"{model} is not an embedded model. Pass local, local:REPO or a .gguf file to --model.")
    path = served_file(options.name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), embedded_server(model, notify, port) as server:
        address = {"model": LITELLM_NAME, "api_base": server.api_base, "api_key": server.key}
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            path.touch(mode=0o600)
            path.write_text(json.dumps(address))
            announce(address)
            while True:
                time.sleep(3600)
        finally:
            path.unlink(missing_ok=True)
