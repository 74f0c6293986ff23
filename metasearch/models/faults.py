"""What a failed call means: whose fault it is, whether to try again, and whether it may have been billed."""

import email.utils
import os
import re
import time
from dataclasses import dataclass
from typing import Literal

from metasearch.runtime.wire import load_litellm, well_formed

_USED_UP = re.compile(r"insufficient_quota|per.?day|daily|monthly", re.I)
_NO_CREDIT = re.compile(r"quota|credit|billing|balance", re.I)
_PASSING = re.compile(r"minute|retry in|try again|e\.g\. check quota", re.I)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini sends these as a 400
_UNSENT = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror"}
_TIMED_OUT_ON_THE_WAY = (408, 504, 524)  # the model behind a proxy may still have served the request


@dataclass(frozen=True)
class Fault:
    # prompt: this request can never work. refused: a 400 of unclear cause. fatal: no request can work.
    # rate and passing: it may work later.
    kind: Literal["prompt", "refused", "rate", "passing", "fatal"]
    message: str
    maybe_billed: bool = False
    retry_after: float | None = None


def classify(error: Exception) -> Fault:
    litellm, said, message = load_litellm(), str(error), _without_keys(str(error))
    status, retry_after = getattr(error, "status_code", None), _retry_after(error)
    if isinstance(error, litellm.ContextWindowExceededError | litellm.ContentPolicyViolationError) or status == 413:
        return Fault("prompt", message)
    if status == 429 and "Request too large" in said:  # for a whole minute's allowance
        return Fault("prompt", message)
    no_credit = _USED_UP.search(said) or (_NO_CREDIT.search(said) and not (retry_after or _PASSING.search(said)))
    if status == 402 or (status == 429 and no_credit) or (status == 400 and "credit balance is too low" in said):
        return Fault("fatal", f"the account has no quota or credit left ({message})")
    if status in (401, 403) or _BAD_KEY.search(said):
        return Fault("fatal", f"the key was refused; check the provider's key variable ({message})")
    causes = _causes(error)
    if status == 400 or (status == 422 and "HTTPStatusError" in causes):  # litellm calls an unreadable reply a 422
        return Fault("refused", message)
    if status in (404, 405):
        return Fault("fatal", f"check the model's name, its address and the account ({message})")
    if status == 429:
        return Fault("rate", message, retry_after=retry_after)
    if causes & _UNSENT:
        return Fault("passing", "nothing answers at its address")
    # With no error status from the provider, the request may have been served though the reply was lost.
    return Fault("passing", message, status in _TIMED_OUT_ON_THE_WAY or "HTTPStatusError" not in causes, retry_after)


def _causes(error: BaseException | None) -> set[str]:
    """The class names along an error's chain. litellm wraps several HTTP clients, with no common base."""
    names, seen = set(), set()
    while error and id(error) not in seen:
        seen.add(id(error))
        names |= {kind.__name__ for kind in type(error).__mro__}
        error = error.__cause__ or error.__context__
    return names


def _retry_after(error: Exception) -> float | None:
    """From the header, as seconds or a date, or from the body, where Gemini puts it."""
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
    value = headers.get("retry-after", "")
    if seconds := re.fullmatch(r"(\d+(?:\.\d+)?)", value) or re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", str(error)):
        return float(seconds[1])
    date = email.utils.parsedate_tz(value)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else None


def _without_keys(message: str) -> str:
    """Providers quote the key in some errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|TOKEN|SECRET|PASSWORD", name):
            message = message.replace(value, f"${name}")
    return well_formed(" ".join(re.sub(r"litellm\.\w+: ", "", message).split())[:400])
