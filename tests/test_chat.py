"""`ctx.chat` in each provider's format, through real litellm: native tools, structured replies, effort and parts."""

import json
import re
import runpy
from pathlib import Path

import pytest

import metasearch
from metasearch.runtime.messages import ToolSpec
from metasearch.runtime.tools import functions_in
from metasearch.space import load_space
from tests import letters
from tests import wire_formats as formats
from tests.loopback import Answer, Failure, Raw, text_of

pytestmark = pytest.mark.end_to_end

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
COUNT = ToolSpec("count", "Count.", {"type": "object", "properties": {"word": {"type": "string"}}})
TOOLS = '''def count(word: str) -> int:
    """How many times r is in a word."""
    return word.count("r")
'''
DESIGN = f"""import json

def workflow(ctx):
    messages = [{{"role": "system", "content": ctx.instructions}}, {{"role": "user", "content": ctx.task}}]
    options = {{"tools": ctx.tool_specs.values(), "schema": {SCHEMA!r}, "effort": "low"}}
    reply = ctx.chat(messages, **options)
    (call,) = reply.tool_calls
    result = {{"role": "tool", "tool_call_id": call.id, "content": "total=" + ctx.call(call.name, **call.arguments)}}
    return json.loads(ctx.chat([*messages, reply.message, result], **options).text)["n"]
"""
# For each format: a model, its replies, and what its second request must hold, in that format's own words.
FORMATS = {
    "chat": ("openai/worker", formats.openai, ['"json_schema"', '"reasoning_effort": "low"', '"tool_call_id"']),
    "responses": (
        "openai/responses/gpt-6-luna",
        formats.responses,
        ['"json_schema"', '"effort": "low"', '"function_call_output"', '"encrypted_content": "sealed"'],
    ),
    "anthropic": (
        "anthropic/claude-haiku-4-5",
        formats.anthropic,
        ['"json_schema"', '"budget_tokens"', '"tool_result"', '"signature": "signed"'],
    ),
    "unlisted anthropic": ("anthropic/claude-own", formats.anthropic, ['"tool_result"', "JSON Schema"]),
    "gemini": (
        "gemini/gemini-3.8-flash",
        formats.gemini,
        ['"response_json_schema"', '"thinkingLevel": "low"', '"function_response"', '"thoughtSignature": "c2lnbmVk"'],
    ),
}


def tool_user(reply):
    """A model that calls `count` if it is offered, and then reports the result."""

    def script(request):
        sent = json.dumps(request)
        if result := re.search(r"total=(\d+)", sent):
            return Raw(200, reply(f'{{"n": {result[1]}}}'))
        if "How many times r" in sent and "json_tool_call" not in sent:
            return Raw(200, reply("", call=("count", {"word": re.findall(r"each r in (\w+)", sent)[-1]})))
        return Raw(200, reply("Answer: -1"))

    return script


@pytest.fixture
def files():
    Path("tools.py").write_text(TOOLS)
    Path("design.py").write_text(DESIGN)
    return letters.write_csv("t.csv", letters.rows(12))


@pytest.mark.parametrize("name", FORMATS)
def test_a_design_calls_a_tool_and_gets_a_structured_reply_and_so_does_its_export(cli, server, provider, files, name):
    model, reply, in_second_request = FORMATS[name]
    server.script = tool_user(reply)
    flags = ["--model", model, "--api-base", server.url, "--price", "1,2", "--tools", "tools.py"]

    result = cli("search", files, *flags, "--start", "design.py", "--max-designs", 2, "--json").json

    assert result["winner"]["test_score"] == 1
    assert result["spent_usd"] == pytest.approx(len(server.requests) * (30 + 2 * 50) / 1e6)
    episode = metasearch.Archive().episodes()[0]
    first, tool, second = episode.trace
    word = episode.input.split()[-1]
    assert (first["tools"], first["schema"], first["effort"]) == (["count"], SCHEMA, "low")
    assert [(call["name"], call["arguments"]) for call in first["tool_calls"]] == [("count", {"word": word})]
    assert second["messages"][-2]["tool_calls"] == first["tool_calls"]
    assert (tool["tool"], episode.usd) == ("count", pytest.approx(first["usd"] + second["usd"]))
    scored = [request for request in server.requests if word in str(request) and "How many times r" in str(request)]
    assert [part for part in in_second_request if part not in json.dumps(scored[1])] == []

    cli("export")
    for run in (runpy.run_path("agent.py")["run"], metasearch.Archive().design()):
        server.requests.clear()
        assert run(episode.input, tools=functions_in("tools.py")) == episode.target
        assert without_ids(server.requests) == without_ids(scored)


def without_ids(requests):
    """litellm makes up an id for each of Gemini's tool calls."""
    return re.sub(r"call_[0-9a-f]{8,}", "call", json.dumps(requests))


def test_tool_calls_are_cached_shown_and_shared(cli, server, worker, files):
    server.script = tool_user(formats.openai)
    search = ["search", files, *worker, "--tools", "tools.py", "--start", "design.py", "--max-designs", 2, "--json"]
    cli(*search)
    server.requests.clear()

    again = cli(*search, "--no-warm-start").json
    cli("report")
    cli("archive", "export", "--rows", "-o", "shared.json")
    cli("archive", "import", "shared.json", "--runs-dir", "theirs")

    assert (again["winner"]["test_score"], server.requests) == (1, [])
    assert all(text in Path("report.html").read_text() for text in ("reply calls", "tools offered", "effort low"))
    ours = metasearch.Archive().episodes(run=again["run"])[0].trace
    theirs = metasearch.Archive("theirs").episodes(again["run"])[0].trace
    assert theirs[0]["tool_calls"][0]["arguments"] == ours[0]["tool_calls"][0]["arguments"]
    assert (theirs[0]["schema"], theirs[2]["messages"][-1]["tool_call_id"]) == (SCHEMA, "call_1")


def test_a_model_that_refuses_tools_and_schemas_is_given_them_in_text(cli, server, worker, files):
    def plain_model(request):
        if "tools" in request:
            return Failure(
                400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
            )
        if "response_format" in request:
            return Failure(400, "This model does not support response format `json_schema`.")
        assert {message["role"] for message in request["messages"]} <= {"system", "user", "assistant"}
        assert "count: How many times r" in text_of(request) and json.dumps(SCHEMA) in text_of(request)
        if result := re.search(r"Observation: total=(\d+)", text_of(request)):
            return f'{{"n": {result[1]}}}'
        return f'I will count.\nAction: count {{"word": "{letters.asked_word(request)}"}}\nObservation: total=99'

    server.script = plain_model
    finished = cli("evaluate", "design.py", files, *worker, "--tools", "tools.py", "--json")

    assert finished.json["score"] == 1
    assert finished.err.count("those are offered in text") == finished.err.count("it is given in text") == 1


@pytest.mark.parametrize(
    ("model", "flags", "native"),
    [
        ("openai/gpt-6-luna", [], True),
        ("openai/gpt-6-luna", ["--tool-calling", "text"], False),
        ("openai/worker", [], False),
        ("openai/worker", ["--tool-calling", "native"], True),
    ],
)
def test_the_tool_modules_call_natively_where_the_model_can(cli, server, files, model, flags, native):
    Path("listed.py").write_text(load_space().compose({"tools": "listed"}).source)
    server.script = lambda request: "Answer: 1"

    flags = [*flags, "--model", model, "--api-base", server.url, "--price", "1,2", "--tools", "tools.py"]
    cli("evaluate", "listed.py", files, *flags, "--limit", 1)

    (request,) = server.requests
    assert ("tools" in request, "Action:" in text_of(request)) == (native, not native)


def test_arguments_that_are_not_json_are_an_error_of_that_call(server, connect):
    body = formats.openai("", call=("count", {}))
    body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"word": '
    server.script = lambda request: Raw(200, body)

    (call,) = connect().ask(tools=(COUNT,)).response.tool_calls

    assert (call.name, call.arguments) == ("count", {})
    assert "not JSON" in call.error


def test_a_name_that_providers_refuse_is_changed_on_the_way_and_back(server, connect):
    server.script = lambda request: Raw(200, formats.openai("", call=(request["tools"][0]["function"]["name"], {})))

    (call,) = connect().ask(tools=(ToolSpec("files/read.all"),)).response.tool_calls

    assert re.fullmatch(r"[\w-]+", server.requests[0]["tools"][0]["function"]["name"])
    assert call.name == "files/read.all"


def test_a_tool_call_whose_result_was_dropped_is_sent_as_text(server, connect):
    call = {"id": "1", "type": "function", "function": {"name": "count", "arguments": '{"word": "r"}'}}
    turns = [{"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "user", "content": "Well?"}]

    connect().ask(turns, tools=(COUNT,))

    assert server.requests[0]["messages"][0] == {"role": "assistant", "content": 'Action: count {"word": "r"}'}
    assert server.requests[0]["tools"]


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (SCHEMA, True),
        (SCHEMA | {"required": []}, False),
        (SCHEMA | {"properties": {"n": {"type": "array", "items": {"type": "object"}}}}, False),
        ({"type": "array", "items": {"type": "string"}}, False),
    ],
)
def test_a_schema_is_strict_only_if_the_provider_would_take_it_so(server, connect, schema, strict):
    connect().ask(schema=schema)
    assert server.requests[0]["response_format"]["json_schema"] == {
        "name": "response",
        "schema": schema,
        "strict": strict,
    }


def test_each_part_of_a_request_is_in_its_cache_key(server, connect):
    run = connect()
    two = {"type": "object", "properties": {"a": {}, "b": {}}}
    reordered = {"type": "object", "properties": {"b": {}, "a": {}}}
    variants = [{}, {"tools": (COUNT,)}, {"schema": two}, {"schema": reordered}, {"effort": "low"}, {"effort": "high"}]

    replies = [run.ask(**fields).text for fields in variants]

    assert len(set(replies)) == len(variants)
    assert run.ask(shared_messages=1).text == replies[0]
    assert connect(params={"top_p": 0.5}).ask().text not in replies


def test_a_message_may_have_parts_and_an_image_is_reserved_for(server, connect):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [{"type": "text", "text": "What is this?"}, image]
    run = connect()
    reserved = []
    server.script = lambda request: reserved.append(run.charges()[-1].tokens) or Raw(200, formats.openai("A dot."))

    assert run.ask([{"role": "user", "content": parts}]).text == "A dot."
    assert server.requests[0]["messages"][0]["content"] == parts
    assert reserved[0] > 50_000


def test_a_refused_effort_is_dropped_and_a_temperature_only_while_the_model_reasons(server, connect):
    def model(request):
        if request.get("reasoning_effort") == "max":
            return Failure(400, "Unsupported value: 'reasoning_effort' does not support 'max' with this model.")
        if "reasoning_effort" in request and "temperature" in request:
            return Failure(400, "`temperature` may only be set to 1 when thinking is enabled.")
        return "ok"

    server.script = model
    run = connect()
    sent = []
    for effort in ("low", None, "max"):
        run.ask(effort=effort)
        sent.append((server.requests[-1].get("reasoning_effort"), server.requests[-1].get("temperature")))

    assert sent == [("low", None), (None, 0), (None, 0)]
    assert len(run.notices) == 2


def test_a_small_models_cut_off_json_is_asked_for_again_within_bounds(server, connect):
    words = {"type": "array", "items": {"type": "string"}, "minItems": 3}
    schema = {"type": "object", "properties": {"words": words, "code": {"type": "string", "maxLength": 5}}}
    server.script = lambda request: Answer('{"words": ["a", "a"', "length")
    run = connect()
    run.endpoint.config.small = True

    assert run.ask(schema=schema).truncated

    sent = [request["response_format"]["json_schema"]["schema"]["properties"] for request in server.requests]
    assert [each["words"].get("maxItems") for each in sent] == [None, 6, 3]
    assert [each["words"]["items"].get("maxLength") for each in sent] == [None, 200, 40]
    assert {each["code"]["maxLength"] for each in sent} == {5}
    assert all(json.dumps(schema) in text_of(request) for request in server.requests)


@pytest.mark.parametrize(
    ("error", "argument", "bad", "good"),
    [
        ("tools: Tool names must be unique.", "tools", {"tools": (COUNT, COUNT)}, {"tools": (COUNT,)}),
        ("It is not supported by xgrammar.", "response_format", {"schema": {"uniqueItems": True}}, {"schema": SCHEMA}),
        ("temperature must be between 0 and 1", "temperature", {"temperature": 1.2}, {"temperature": 0.0}),
        ("temperature must be between 0 and 1", "temperature", {"temperature": 1.2}, {"temperature": 0.7}),
    ],
)
def test_what_is_refused_for_its_value_changes_no_other_request(server, connect, error, argument, bad, good):
    server.script = lambda request: Failure(400, error) if argument in request and "bad" in text_of(request) else "ok"
    run = connect()

    replies = [run.ask("bad", **bad), run.ask("bad again", **bad), run.ask("good", **good)]

    assert {reply.text for reply in replies} == {"ok"}
    assert [argument in request for request in server.requests] == [True, False, False, True]


def test_one_designs_repeated_turns_do_not_cost_the_others_their_system_message(server, connect):
    def strict_template(request):
        roles = [message["role"] for message in request["messages"]]
        return Failure(400, "Conversation roles must alternate.") if roles[-2:] == ["user", "user"] else "ok"

    server.script = strict_template
    run = connect()
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]

    assert run.ask([*turns, turns[-1]]).text == run.ask(turns).text == "ok"
    assert server.requests[-1]["messages"] == turns


def test_native_and_text_tool_calls_are_cached_apart(server, connect):
    for tool_calling in ("native", "text", "native", "text"):
        connect(tool_calling=tool_calling).ask(tools=(COUNT,))
    assert ["tools" in request for request in server.requests] == [True, False]


def test_a_module_that_rewrites_replies_loses_no_native_tool_call(cli, server, worker, files):
    def model(request):
        if request["messages"][-1]["role"] == "tool":
            return f"Answer: {request['messages'][-1]['content']}"
        body = formats.openai("", call=("count", {"word": letters.asked_word(request)}))
        body["choices"][0]["message"]["content"] = "Thought: it could be 20 + 30, so I will count."
        return Raw(200, body)

    server.script = model
    Path("react.py").write_text(load_space().compose({"workflow": "react", "tools": "calculator"}).source)
    flags = ["--tools", "tools.py", "--tool-calling", "native", "--json"]

    assert cli("evaluate", "react.py", files, *worker, *flags).json["score"] == 1
