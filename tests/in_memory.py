"""Quick stand-ins for the two slow parts of an episode: litellm's trip to the scripted server, and the sandbox.

A test that is marked `end_to_end` uses the real ones.
"""

import json
from types import SimpleNamespace

from metasearch.models.client import send as send_through_litellm
from metasearch.runtime.execution import run_design
from metasearch.runtime.guest import describe_error
from metasearch.runtime.pipe import EpisodeLimits, Outcome
from metasearch.runtime.protocol import Denied
from tests.loopback import RUNNING

NOT_IN_THE_BODY = {"api_base", "api_key", "timeout", "extra_headers"}


class HTTPStatusError(Exception):
    """It is named as httpx's is, which is how the product knows that a provider answered."""

    def __init__(self, status, headers, body):
        super().__init__(body["error"]["message"])
        self.status_code = status
        self.litellm_response_headers = {name.lower(): value for name, value in headers.items()}


def send(arguments):
    """Stands in for `metasearch.models.client.send`, and hands the request straight to the server's script."""
    if "mock_response" in arguments:  # the warm-up of litellm
        return None
    server = RUNNING.get(arguments.get("api_base"))
    if server is None or "input" in arguments or not arguments["model"].startswith("openai/"):
        return send_through_litellm(arguments)
    request = {name: value for name, value in arguments.items() if name not in NOT_IN_THE_BODY}
    request["model"] = request["model"].removeprefix("openai/")
    status, headers, body, _ = server.respond(json.loads(json.dumps(request)))
    if status is None:
        raise ConnectionResetError("the server closed the connection")
    if status != 200:
        raise HTTPStatusError(status, headers, body)
    return json.loads(json.dumps(body), object_hook=lambda fields: _Fields(**fields))


class _Fields(SimpleNamespace):
    """As in litellm's types, a field that the provider left out is None."""

    def __getattr__(self, name):
        return None


class InProcessSandbox:
    """Runs the tests' own designs on the calling thread, unconfined and with no limits."""

    def __init__(self, real_sandbox):
        """The scorers of code and mathematics still fork from `real_sandbox`."""
        self.limits = EpisodeLimits()
        self._real_sandbox = real_sandbox

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    @property
    def launcher(self):
        return self._real_sandbox.launcher

    def run(self, job, handler, check=lambda: None):
        failures = []

        def ask(kind, body):
            try:
                check()
                return json.loads(json.dumps(handler(kind, body)))
            except Denied as denial:
                raise RuntimeError(str(denial)) from None
            except Exception as failure:
                failures.append(failure)
                raise _Stopped from None

        check()
        try:
            outcome = Outcome("ok", answer=run_design(job, ask))
        except (Exception, _Stopped) as error:
            outcome = Outcome("crashed", error=describe_error(error, job.source))
        if failures:
            raise failures[0]
        return outcome


class _Stopped(BaseException):
    """In a real sandbox the design's process would be killed, so the design may not catch this."""
