"""Replies in each provider's own format. They are model-written, after the providers' docs.

Each takes the reply's text, whether it was cut off, and perhaps a tool call as (name, arguments).
A reply that thinks does so before it is cut off only if `thinks` is set.
"""

import json


def openai(text, cut=False, call=None, thinks=False):
    message = {"role": "assistant", "content": text}
    if thinks:
        message["reasoning_content"] = "Hmm."
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    reason = "length" if cut else "tool_calls" if call else "stop"
    usage = {"prompt_tokens": 30, "completion_tokens": 100 if cut else 50, "total_tokens": 130 if cut else 80}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def responses(text, cut=False, call=None, thinks=False):
    output = []
    if thinks or not cut:
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"})
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "m_1", "role": "assistant", "status": "completed", "content": content})
    if call:
        arguments = json.dumps(call[1])
        output.append(
            {"type": "function_call", "id": "f", "call_id": "call_1", "name": call[0], "arguments": arguments}
        )
    output_tokens = 100 if cut else 50
    usage = {
        "input_tokens": 30,
        "output_tokens": output_tokens,
        "total_tokens": 30 + output_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 40 if thinks or not cut else 0},
    }
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "usage": usage,
    }


def anthropic(text, cut=False, call=None, thinks=False):
    content = [{"type": "thinking", "thinking": "Hmm.", "signature": "signed"}] if thinks or not cut else []
    if text:
        content.append({"type": "text", "text": text})
    if call:
        content.append({"type": "tool_use", "id": "toolu_1", "name": call[0], "input": call[1]})
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 100 if cut else 50}
    reason = "max_tokens" if cut else "tool_use" if call else "end_turn"
    return {"id": "1", "role": "assistant", "model": "m", "content": content, "stop_reason": reason, "usage": usage}


def gemini(text, cut=False, call=None, thinks=False):
    thoughts = 40 if thinks or not cut else 0
    parts = [{"text": "Hmm.", "thought": True}] if thoughts else []
    if text:
        parts.append({"text": text})
    if call:
        parts.append({"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": "c2lnbmVk"})
    output = 100 if cut else 50
    usage = {"promptTokenCount": 30, "candidatesTokenCount": output - thoughts, "thoughtsTokenCount": thoughts}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "MAX_TOKENS" if cut else "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": 30 + output}}


def bedrock(text, cut=False):
    usage = {"inputTokens": 30, "outputTokens": 50, "totalTokens": 80}
    message = {"role": "assistant", "content": [{"text": text}]}
    return {"output": {"message": message}, "stopReason": "max_tokens" if cut else "end_turn", "usage": usage}


def ollama(text, cut=False, thinks=False):
    message = {"role": "assistant", "content": text, "thinking": "Hmm." if thinks or not cut else ""}
    counts = {"prompt_eval_count": 30, "eval_count": 100 if cut else 50}
    return dict(model="m", message=message, response=text, done=True, done_reason="length" if cut else "stop", **counts)


def reply_for(model, text):
    """A plain reply in the format of the model's provider."""
    if "/responses/" in model:
        return responses(text)
    formats = {"anthropic": anthropic, "gemini": gemini, "bedrock": bedrock, "ollama_chat": ollama}
    return formats.get(model.partition("/")[0], openai)(text)
