"""An OpenAI-compatible server on loopback that follows a script and keeps its own bill."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRICES = {"worker": (1.0, 2.0), "writer": (10.0, 30.0), "embedder": (0.5, 0)}  # USD per million tokens, in and out
RUNNING = {}  # each server of this process, by its address


@dataclass
class Answer:
    text: str | None
    finish_reason: str = "stop"
    usage: dict | None = None  # counted from the text if None; left out if empty
    seconds: float = 0
    trickle: bool = False  # spend those seconds sending blank lines, as some providers do


@dataclass
class Failure:
    status: int
    message: str
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A response exactly as given, for other providers' formats. With no status, the connection is dropped."""

    status: int | None
    body: object = None
    headers: dict = field(default_factory=dict)


class Loopback(ThreadingHTTPServer):
    """`script(request)` returns text, an `Answer` or a `Failure`. It may be replaced at any time."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.keys = set()
        self.headers = []
        self.bill = 0.0
        self.lock = threading.Lock()
        RUNNING[self.url] = self
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def to(self, model):
        return [request for request in self.requests if request["model"] == model]

    def stop(self):
        RUNNING.pop(self.url, None)
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that gives up on a slow reply is part of some scripts."""

    def embed(self, request):
        """`meaning(text)` gives each vector."""
        data = [{"index": n, "embedding": self.meaning(text)} for n, text in enumerate(request["input"])]
        tokens = len(" ".join(request["input"])) // 4 + 1
        with self.lock:
            self.requests.append(request)
            self.bill += tokens * PRICES[request["model"]][0] / 1e6
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return 200, {}, {"object": "list", "model": request["model"], "data": data, "usage": usage}, 0

    def respond(self, request):
        if "input" in request and "max_output_tokens" not in request:  # the Responses API has an input too
            return self.embed(request)
        with self.lock:
            self.requests.append(request)
            outcome = self.script(request)
        if isinstance(outcome, Raw):
            return outcome.status, outcome.headers, outcome.body, 0
        if isinstance(outcome, Failure):
            return outcome.status, outcome.headers, {"error": {"message": outcome.message, "type": "error"}}, 0
        answer = outcome if isinstance(outcome, Answer) else Answer(outcome)
        message = {"role": "assistant", "content": answer.text}
        body = {
            "id": "reply",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        }
        counted = {
            "prompt_tokens": len(text_of(request)) // 4 + 3,
            "completion_tokens": len(answer.text or "") // 4 + 1,
        }
        usage, price = answer.usage or counted, PRICES.get(request["model"], (0, 0))
        with self.lock:
            self.bill += (usage["prompt_tokens"] * price[0] + usage["completion_tokens"] * price[1]) / 1e6
        if answer.usage != {}:
            body["usage"] = usage | {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"]}
        time.sleep(0 if answer.trickle else answer.seconds)
        return 200, {}, body, int(answer.seconds * 10 * answer.trickle)


def text_of(request):
    return "\n".join(message.get("content") or "" for message in request["messages"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.keys.add(self.headers.get("Authorization", "").removeprefix("Bearer "))
        self.server.headers.append(self.headers)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/api/show"):  # litellm asks Ollama about its model
            status, headers, body, blanks = 200, {}, {}, 0
        else:
            status, headers, body, blanks = self.server.respond(request)
        if status is None:
            self.close_connection = True
            return
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": blanks + len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(blanks):
            self.wfile.write(b"\n")
            time.sleep(0.1)
        self.wfile.write(data)

    def log_message(self, *_):
        pass
