"""Say in plain messages what a model cannot take natively: tools, a schema or a system message."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metasearch.runtime.messages import Message, Part, Response, ToolSpec, read_tool_call

_HOW_TO_CALL = (
    'To call one, write a line like this and stop. You will be shown the result.\nAction: name {"parameter": 1}'
)
_ACTION_LINE = re.compile(r"Action[*\s]*:[*`\s]*(\w+(?:[-./]\w+)*)[^\n{]*(\s*\{)?")


def tools_in_text(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[Message]:
    """A conversation that offers `tools` in its instructions, and whose earlier calls and results are text."""
    plain = [_as_plain_turn(message) for message in messages]
    if not tools:
        return plain
    listed = "\n".join(f"{tool.name}: {tool.description} Parameters: {json.dumps(tool.parameters)}" for tool in tools)
    return _with_instruction(plain, f"Tools:\n{listed}\n\n{_HOW_TO_CALL}")


def call_in_text(response: Response, tools: Sequence[ToolSpec], turn: int) -> Response:
    """The response with its Action line, if it has one, read as a tool call."""
    action = _ACTION_LINE.search(response.text)
    if not action or action[1] not in {tool.name for tool in tools}:
        return response
    arguments = response.text[action.end() - 1 :] if action[2] else "{}"
    try:
        end = json.JSONDecoder().raw_decode(arguments)[1]
    except (ValueError, RecursionError):
        end = len(arguments)
    call_id = f"call_{turn}_{zlib.crc32(response.text.encode()):08x}"
    call = read_tool_call(call_id, action[1], arguments[:end])
    thought = response.text[: action.start()].strip()
    return replace(response, text=thought, tool_calls=(call,), finish_reason="tool_calls")


def schema_in_text(messages: Sequence[Message], schema: dict[str, Any]) -> list[Message]:
    request = f"Give your answer as one JSON value, and nothing else. It follows this JSON Schema: {json.dumps(schema)}"
    return _with_instruction(messages, request)


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """Each system message becomes the start of the user's next turn."""
    merged: list[Message] = []
    for message in messages:
        if message.role == "system":
            message = replace(message, role="user")
        if merged and merged[-1].role == message.role == "user":
            merged[-1] = _extended(merged[-1], message.content)
        else:
            merged.append(message)
    return merged


def calls_are_paired(messages: Sequence[Message]) -> bool:
    """Whether each tool call is followed by its result, as providers demand. A memory module may drop either."""
    waiting: set[str | None] = set()
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in waiting:
                return False
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        else:
            waiting = {call.id for call in message.tool_calls}
    return not waiting


def _as_plain_turn(message: Message) -> Message:
    if message.role == "tool":
        return Message("user", f"Observation: {message.text}")
    if not message.tool_calls:
        return message
    return Message(message.role, with_actions(message.text, [vars(call) for call in message.tool_calls]))


def with_actions(text: str, tool_calls: Sequence[dict[str, Any]]) -> str:
    """A reply followed by a line for each of its tool calls."""
    actions = [f"Action: {call['name']} {json.dumps(call['arguments'], ensure_ascii=False)}" for call in tool_calls]
    return "\n".join([text, *actions]).strip() if actions else text


def _with_instruction(messages: Sequence[Message], instruction: str) -> list[Message]:
    if messages[0].role == "system":
        return [_extended(messages[0], instruction), *messages[1:]]
    return [Message("system", instruction), *messages]


def _extended(message: Message, content: str | tuple[Part, ...]) -> Message:
    if isinstance(message.content, str) and isinstance(content, str):
        return replace(message, content=f"{message.content}\n\n{content}")
    return replace(message, content=(*message.parts, *Message("user", content).parts))
