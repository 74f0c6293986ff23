"""The embedded model's process: llama.cpp's server, alive until its standard input closes."""

import json
import os
import sys

import xllamacpp

CONTEXT_TOKENS = 4096


def main() -> None:
    settings = json.loads(sys.stdin.readline())  # not arguments, which would show the key to every user
    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.hostnames = ["127.0.0.1"]
    params.port = settings["port"]
    params.api_keys = [settings["key"]]
    params.n_parallel = settings["slots"]
    params.n_ctx = CONTEXT_TOKENS * settings["slots"]
    params.embedding = settings["embeds"]
    params.cpuparams.n_threads = settings["threads"]
    params.cpuparams_batch.n_threads = settings["threads"]
    params.cache_ram_mib = 512
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 1
    announce = os.dup(1)
    os.dup2(2, 1)
    server = xllamacpp.Server(params)
    os.write(announce, f"{server.listening_address}\n".encode())
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
