"""An OpenAI-compatible server on loopback whose replies are written to files, by a person or by a capable model.

    python -m benchmarks.relay FOLDER [--port 8400]

Each request is written to FOLDER/NNN.request.md, and is answered once FOLDER/NNN.reply.md exists. That file is the
reply, word for word. To call tools, put one block like this in it for each call:

    ~~~tool_call
    {"name": "read_rows", "arguments": {"first": 20}}
    ~~~

A reply whose block cannot be read is renamed NNN.rejected.md, with the reason at its end, and the relay waits again.
A request that the folder has seen gets the same reply, so a run can start again and pay no one's time twice.
Tokens are billed by the length of the text. metasearch waits ten minutes for a reply, or less if it has a --time.
"""

import argparse
import contextlib
import hashlib
import json
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.chat_server import Json, completion, serving
from benchmarks.strong.world import META, read_turns

POLL_SECONDS = 0.25
DECLINED = "I have no more proposals."

_DIGEST = re.compile(r"<!-- request (\w+) -->")
_TOOL_CALL = re.compile(r"^~~~tool_call[ \t]*\n(.*?)\n~~~[ \t]*$\n?", re.S | re.M)
_HOW_TO_CALL = """\
To call a tool, put a block like this in the reply, one for each call:

~~~tool_call
{"name": "NAME", "arguments": {}}
~~~"""


class Relay:
    def __init__(
        self, folder: Path, most_conversations: int | None = None, notify: Callable[[str], None] = lambda _: None
    ) -> None:
        """A conversation beyond `most_conversations` is declined, for next to nothing, and is shown to no one."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.conversations: set[str] = set()
        self._most_conversations = most_conversations
        self._notify = notify
        self._lock = threading.Lock()
        self._names: dict[str, str] = {}  # each request's NNN, by its hash
        for path in sorted(folder.glob("*.request.md")):
            if found := _DIGEST.match(path.read_text("utf-8")):
                self._names[found[1]] = path.name.partition(".")[0]

    def respond(self, request: Json) -> Json:
        """It may be called from many threads. A client that tries again waits on the same file."""
        if not self._admits(request):
            return completion(request, DECLINED, 1, 1)
        name = self._write(request)
        reply, tool_calls = self._await_reply(name)
        messages = read_turns(request["messages"])
        structures = [request.get("tools"), *(turn.get("tool_calls") for turn in request["messages"])]
        messages += tuple(("user", json.dumps(each)) for each in structures if each)
        return completion(request, _TOOL_CALL.sub("", reply).strip(), *META.tokens(messages, reply), tool_calls)

    def _admits(self, request: Json) -> bool:
        opening = next((text for role, text in read_turns(request["messages"]) if role == "user"), "")
        with self._lock:
            if opening not in self.conversations and len(self.conversations) == self._most_conversations:
                return False
            self.conversations.add(opening)
            return True

    def _write(self, request: Json) -> str:
        text = rendered(request)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        with self._lock:
            if digest not in self._names:
                name = f"{max(map(int, self._names.values()), default=0) + 1:03}"
                self._names[digest] = name
                draft = self.folder / f"{name}.draft"
                draft.write_text(f"<!-- request {digest} -->\n{text}\n", "utf-8")
                draft.replace(self.folder / f"{name}.request.md")
            return self._names[digest]

    def _await_reply(self, name: str) -> tuple[str, list[Json]]:
        path = self.folder / f"{name}.reply.md"
        while True:
            if not path.exists():
                self._notify(f"Waiting for {path}")
            reply = _settled_text(path)
            try:
                blocks = _TOOL_CALL.findall(reply)
                return reply, [_tool_call(block, f"call_{name}_{index}") for index, block in enumerate(blocks)]
            except ValueError as error:
                path.write_text(f"{reply}\n\nRejected: {error}\n", "utf-8")
                path.replace(self.folder / f"{name}.rejected.md")
                self._notify(f"{path} was rejected: {error}")


def rendered(request: Json) -> str:
    """All that the model would be told, and nothing else."""
    parts = []
    if tools := request.get("tools"):
        listed = [json.dumps(tool["function"], indent=2, ensure_ascii=False) for tool in tools]
        parts += ["===== tools =====", *listed, _HOW_TO_CALL]
    if form := request.get("response_format"):
        parts += ["===== the reply's format =====", json.dumps(form, indent=2, ensure_ascii=False)]
    for turn, (role, text) in zip(request["messages"], read_turns(request["messages"]), strict=True):
        answered = f" ({turn['tool_call_id']})" if turn.get("tool_call_id") else ""
        parts += [f"===== {role}{answered} =====", text]
        for call in turn.get("tool_calls") or ():
            parts.append(f"It called {call['function']['name']} ({call['id']}) with {call['function']['arguments']}")
    return "\n\n".join(filter(None, parts))


def _settled_text(path: Path) -> str:
    """The file's text, once it has some and has stopped changing."""
    before = ""
    while True:
        text = ""
        with contextlib.suppress(FileNotFoundError):
            text = path.read_text("utf-8", errors="replace")
        if text.strip() and text == before:
            return text
        before = text
        time.sleep(POLL_SECONDS)


def _tool_call(block: str, call_id: str) -> Json:
    call = json.loads(block, strict=False)  # a text may hold real line breaks
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise ValueError('a tool call is {"name": "NAME", "arguments": {}}')
    function = {"name": call["name"], "arguments": json.dumps(call.get("arguments", {}), ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def announce(text: str) -> None:
    print(text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=0)
    options = parser.parse_args()
    relay = Relay(options.folder, notify=announce)
    with serving(relay.respond, options.port) as address, contextlib.suppress(KeyboardInterrupt):
        announce(f"Listening at {address}")
        threading.Event().wait()


if __name__ == "__main__":
    main()
