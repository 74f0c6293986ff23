"""The wheel holds everything, and the real embedded model answers through it."""

import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from metasearch.runtime.serving import served_file
from tests import letters
from tests.conftest import ROOT

pytestmark = pytest.mark.end_to_end


def test_the_wheel_has_one_package_and_searches_without_the_checkout(server, worker, tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"metasearch"}
        assert "metasearch/skill/SKILL.md" in wheel.namelist()
        wheel.extractall("site")
    server.script = lambda request: "Answer: 1"
    # -S skips the editable install's path file.
    paths = os.pathsep.join([str(tmp_path / "site"), *(path for path in sys.path if path.endswith("site-packages"))])
    command = [sys.executable, "-S", "-m", "metasearch", "search", "orders", *worker, "--max-designs", "2", "--json"]
    command += ["--budget", "0.03"]

    finished = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)

    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["designs"] == 2


@pytest.mark.embedded
def test_the_embedded_model_follows_a_schema(cli, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # llama.cpp's threads spin while another test holds a core
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    call = f"ctx.llm(ctx.task, schema={schema!r}, temperature=0)"
    Path("d.py").write_text(f"import json\ndef workflow(ctx): return json.loads({call})['city']")
    rows = [{"question": "Write a poem about the capital of France.", "answer": "Paris"}]

    assert cli("evaluate", "d.py", letters.write_csv("t.csv", rows), "--json").json["score"] == 1


def chat(address, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 20}).encode()
    headers = {"Authorization": f"Bearer {address['api_key']}", "Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(f"{address['api_base']}/chat/completions", body, headers)
    ) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


@pytest.mark.embedded
def test_the_embedded_model_searches_and_serves_the_export(cli, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # llama.cpp's threads spin while another test holds a core
    capitals = "France Paris,Italy Rome,Spain Madrid,Japan Tokyo,Egypt Cairo,Peru Lima,Cuba Havana,Russia Moscow"
    capitals += ",China Beijing,Greece Athens,Norway Oslo,Kenya Nairobi"
    rows = [{"question": f"Capital of {pair.split()[0]}?", "answer": pair.split()[1]} for pair in capitals.split(",")]

    finished = cli("search", letters.write_csv("capitals.csv", rows), "--max-designs", 2, "--json")

    assert "--meta-model adds code writing" in finished.err
    assert (finished.json["designs"], finished.json["spent_usd"], finished.json["test_rows"]) == (2, 0, 3)
    shutil.copy(finished.json["export"], "agent.py")
    ask = [sys.executable, "agent.py", "Capital of Germany?"]
    with subprocess.Popen([sys.executable, "-m", "metasearch", "serve", "--json"], stdout=subprocess.PIPE) as serve:
        try:
            address = json.loads(b"".join(iter(serve.stdout.readline, b"}\n")) + b"}")
            assert served_file("local").stat().st_mode & 0o077 == 0
            with pytest.raises(urllib.error.HTTPError, match="401"):
                chat(address | {"api_key": "wrong"}, "Hello")
            assert "Paris" in chat(address, "What is the capital of France?")
            assert subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
        finally:
            serve.terminate()
    with pytest.raises(urllib.error.URLError, match="refused"):
        chat(address, "Hello")
    assert "metasearch serve" in subprocess.run(ask, capture_output=True, text=True).stderr
