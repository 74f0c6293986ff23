"""Run shipped code in this process, where a sandbox is not needed and there may be none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metasearch.design import Design, DesignError
from metasearch.runtime.execution import in_process
from metasearch.runtime.guest import describe_error
from metasearch.runtime.pipe import Outcome
from metasearch.runtime.protocol import Denied, Handler, Job
from metasearch.runtime.text import well_formed


class _HostFailed(BaseException):
    """Carries the host's error past the design, which must not catch it or be blamed for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass(frozen=True)
class InProcess:
    """Stands in for a `Sandbox`. A design that `check_allowed` refuses is never run, and counts as a crash."""

    check_allowed: Callable[[Design], None]

    def run(self, job: Job, handler: Handler, check: Callable[[], None] = lambda: None) -> Outcome:
        """See `Sandbox.run`."""
        try:
            self.check_allowed(Design(job.source))
        except DesignError as error:
            return Outcome("crashed", error=f"It was not run: {error}.")

        def handle(kind: str, body: Any) -> Any:
            try:
                check()
                return handler(kind, body)
            except Denied as denial:
                raise RuntimeError(str(denial)) from None
            except Exception as error:
                raise _HostFailed(error) from None

        try:
            return Outcome("ok", answer=well_formed(in_process(job, handle)))
        except _HostFailed as failure:
            raise failure.error from None
        except Exception as error:
            return Outcome("crashed", error=well_formed(describe_error(error, job.source)))
