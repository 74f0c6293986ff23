"""--param and --header: which model gets each, and what is stored."""

import json
import runpy
from pathlib import Path

import pytest

import metasearch
from metasearch.api.model_flags import model_choices
from tests import letters
from tests.loopback import Failure, Loopback, text_of

pytestmark = pytest.mark.end_to_end

SECRET = "team-secret-71b2"
ECHO = "def workflow(ctx): return ctx.llm(ctx.task, temperature=0) + ctx.sample(ctx.task, 1, effort='high')[0]"


@pytest.fixture
def small(tmp_path):
    return letters.write_csv(tmp_path / "t.csv", letters.rows(12))


def test_each_model_gets_its_own_parameters_and_the_export_keeps_the_executors(cli, server, models, small):
    params = [
        "--param",
        "top_p=0.5",
        "--param",
        "prompt_cache_key=team a",
        "--param",
        'stop=["END"]',
        "--meta-param",
        "seed=7",
    ]

    cli("search", small, *models, *params, "--strategy", "aflow", "--max-designs", 2)
    cli("export")
    searched = len(server.requests)
    runpy.run_path("agent.py")["run"]("Count each r in error")

    def extras(request):
        return json.dumps(
            {name: request[name] for name in ("top_p", "prompt_cache_key", "stop", "seed") if name in request}
        )

    assert len(server.requests) > searched
    assert set(map(extras, server.to("worker"))) == {'{"top_p": 0.5, "prompt_cache_key": "team a", "stop": ["END"]}'}
    assert set(map(extras, server.to("writer"))) == {'{"seed": 7}'}


def test_the_judge_gets_its_own_parameters_from_python_too(server, small):
    def model(request):
        seal = text_of(request).partition('"seal": "')[2][:16]
        return json.dumps({"met": True, "seal": seal}) if seal else "1"

    server.script = model
    Path("d.py").write_text("def workflow(ctx): return ctx.llm(ctx.task)")
    flags = {"model": "openai/worker", "api_base": server.url, "price": "1,2", "progress": False, "limit": 1}

    metasearch.evaluate("d.py", small, rubric="It counts.", param={"top_p": 0.5}, judge_param="seed=3", **flags)

    assert [(request.get("top_p"), request.get("seed")) for request in server.requests] == [(0.5, None), (None, 3)]


def test_a_designs_own_sampling_and_effort_win_over_parameters(cli, server, worker, small):
    Path("d.py").write_text(ECHO)
    params = ["--param", "temperature=0.2", "--param", "reasoning_effort=low"]

    cli("evaluate", "d.py", small, *worker, *params, "--limit", 1)

    sent = [(request["temperature"], request["reasoning_effort"]) for request in server.requests]
    assert sent == [(0.2, "low"), (0.7, "high")]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--param", "flex"], "is not KEY=VALUE"),
        (["--param", f"api_key={SECRET}"], "may not hold api_key"),
        (["--meta-param", f"aws_secret_access_key={SECRET}"], "--meta-param is stored"),
        (["--param", f'extra_headers={{"X": "{SECRET}"}}'], "Use --header"),
        (["--param", f"apiKey={SECRET}"], "may not hold apiKey"),
        (["--param", f"auth_token={SECRET}"], "may not hold auth_token"),
        (["--param", f'metadata={{"Authorization": "{SECRET}"}}'], "may not hold Authorization"),
        (["--param", "candidate_count=4"], "budget cannot count"),
        (["--param", 'extra_body={"generationConfig": {"maxOutputTokens": 9}}'], "Use --max-reply-tokens"),
        (["--param", "max_tokens=9"], "Use --max-reply-tokens"),
        (["--param", 'extra_body={"n": 5}'], "budget cannot count"),
        (["--param", "top_p=NaN"], "only values that JSON can hold"),
        (["--header", f"X Team {SECRET}"], '"NAME: VALUE"'),
        (["--header", "X-Team"], "Set METASEARCH_HEADER_X_TEAM"),
        (["--tool-calling", "yes"], "auto, native, text"),
    ],
)
def test_a_parameter_or_header_that_cannot_work_is_refused_before_any_call(cli, server, worker, small, flags, named):
    refusal = cli("search", small, *worker, *flags, status=2).err
    assert named in refusal
    assert SECRET not in refusal
    assert not server.requests


def test_a_parameter_that_the_provider_refuses_pauses_the_run(cli, server, worker, small):
    server.script = lambda request: Failure(400, "Unrecognized request argument supplied: top_q")
    result = cli("search", small, *worker, "--param", "top_q=1", "--json", status=3).json
    assert "top_q" in result["stop_reason"]


def test_a_header_is_sent_and_never_stored_and_a_later_command_reads_it_from_the_environment(
    cli, server, worker, small, monkeypatch
):
    server.script = lambda request: Failure(401, f"The team {SECRET} is not known.")
    finished = [cli("search", small, *worker, "--header", f"X-Team: {SECRET}", "--max-designs", 1, status=3)]
    server.script = letters.world()

    assert "METASEARCH_HEADER_X_TEAM" in cli("resume", status=2).err
    monkeypatch.setenv("METASEARCH_HEADER_X_TEAM", SECRET)
    finished += [cli("resume"), cli("export"), cli("report"), cli("archive", "export", "--rows")]
    runpy.run_path("agent.py")["run"]("Count each r in error")

    assert {headers["X-Team"] for headers in server.headers} == {SECRET}
    assert not any(SECRET in each.out + each.err for each in finished)
    assert not [path for path in Path().rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_a_header_goes_only_to_the_address_that_it_was_given_for(cli, server, models, small):
    other = Loopback(letters.world())
    try:
        flags = ["--header", f"X-Team={SECRET}", "--meta-api-base", other.url, "--meta-header", "X-Meta: 1"]
        cli("search", small, *models, *flags, "--strategy", "aflow", "--max-designs", 2)
    finally:
        other.stop()

    assert {(each.get("X-Team"), each.get("X-Meta")) for each in server.headers} == {(SECRET, None)}
    assert {(each.get("X-Team"), each.get("X-Meta")) for each in other.headers} == {(None, "1")}


def test_a_paused_comparison_goes_on_with_the_header_that_it_is_given_again(cli, server, worker, small):
    compare = ["compare", small, *worker, "--header", f"X-Team: {SECRET}", "--budget", 1, "--max-designs", 1]
    compare += ["--strategy", "random", "--seeds", 1]
    server.script = lambda request: Failure(401, "Not now.")
    cli(*compare, status=3)
    server.script = letters.world()

    cli(*compare)

    assert len(metasearch.Archive().runs()) == 1


def test_two_gateways_keep_their_own_values_of_one_header_across_a_resume(cli, server, models, small, monkeypatch):
    other = Loopback(lambda request: Failure(401, "Invalid token: second-secret"))
    try:
        flags = ["--header", f"X-Key: {SECRET}", "--meta-header", "X-Key: Bearer second-secret"]
        flags += ["--meta-api-base", other.url, "--strategy", "aflow", "--max-designs", 2]
        paused = cli("search", small, *models, *flags, status=3)
        other.script = letters.world()
        monkeypatch.setenv("METASEARCH_HEADER_X_KEY", SECRET)
        assert "METASEARCH_META_HEADER_X_KEY" in cli("resume", status=2).err
        monkeypatch.setenv("METASEARCH_META_HEADER_X_KEY", "Bearer second-secret")
        cli("resume")
        cli("export")
        assert {each["X-Key"] for each in other.headers} == {"Bearer second-secret"}

        other.headers.clear()
        runpy.run_path("agent.py")["run"]("Count each r in error", api_base=other.url)
        assert {each.get("X-Key") for each in other.headers} == {None}
    finally:
        other.stop()

    assert {each["X-Key"] for each in server.headers} == {SECRET}
    assert "second-secret" not in paused.out + paused.err


@pytest.mark.parametrize(
    ("flags", "receivers"),
    [
        ({"meta_model": "anthropic/a", "embedding_model": "openai/e", "role": "big=groq/g"}, {"meta"}),
        ({"role": "big=groq/g"}, {"big"}),
        ({"model": "gpt-6-luna", "meta_model": "gpt-6-sol", "role": "big=groq/g"}, {"model", "meta"}),
        (
            {"model": "openai/a", "api_base": "http://a", "meta_api_base": "http://b", "judge_api_base": "http://a"},
            {"model", "judge"},
        ),
    ],
)
def test_a_header_is_for_one_address_or_one_provider(flags, receivers):
    choices = model_choices(flags | {"header": "X-Key: 1"})._asdict()
    choices |= dict(choices.pop("roles"))
    assert {name for name, options in choices.items() if options and options.headers} == receivers


def test_an_empty_model_name_is_not_the_embedded_model(cli, small):
    assert "which provider serves ''" in cli("search", small, "--model", "", status=2).err
