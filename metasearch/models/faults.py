"""What a failed call means: whose fault it is, whether to try again, and whether it may have been billed."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from metasearch.runtime.wire import load_litellm, well_formed

_NO_CREDIT = re.compile(r"insufficient_quota|quota|credit|billing", re.I)
_PASSING = re.compile(r"minute|retry in|try again in", re.I)
_UNSENT = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror"}
_ANSWERED = {"HTTPStatusError", "APIStatusError"}


@dataclass(frozen=True)
class Fault:
    # prompt: this request can never work. refused: a 400 of unclear cause. fatal: no request can work.
    kind: Literal["prompt", "refused", "passing", "fatal"]
    message: str
    maybe_billed: bool = False
    retry_after: float | None = None


def classify(error: Exception) -> Fault:
    litellm, message = load_litellm(), _without_keys(str(error))
    status = getattr(error, "status_code", None)
    retry_after = _retry_after(error)
    if isinstance(error, litellm.ContextWindowExceededError | litellm.ContentPolicyViolationError) or status == 413:
        return Fault("prompt", message)
    if status in (400, 429) and _NO_CREDIT.search(message) and not (retry_after or _PASSING.search(message)):
        return Fault("fatal", f"the account has no quota or credit left ({message})")
    if status in (400, 422):
        return Fault("refused", message)
    if status in (401, 403):
        return Fault("fatal", f"the key was refused; check the provider's key variable ({message})")
    if status in (402, 404, 405):
        return Fault("fatal", f"check the model's name, its address and the account ({message})")
    causes = _causes(error)
    if causes & _UNSENT:
        return Fault("passing", "nothing answers at its address")
    # With no error status from the provider, the request may have been served though the reply was lost.
    return Fault("passing", message, status != 429 and not causes & _ANSWERED, retry_after)


def _causes(error: BaseException | None) -> set[str]:
    """The class names along an error's chain. litellm wraps several HTTP clients, with no common base."""
    names, seen = set(), set()
    while error and id(error) not in seen:
        seen.add(id(error))
        names |= {kind.__name__ for kind in type(error).__mro__}
        error = error.__cause__ or error.__context__
    return names


def _retry_after(error: Exception) -> float | None:
    value = (getattr(error, "litellm_response_headers", None) or {}).get("retry-after", "")
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", value) else None


def _without_keys(message: str) -> str:
    """Providers quote the key in some errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|TOKEN|SECRET|PASSWORD", name):
            message = message.replace(value, f"${name}")
    return well_formed(" ".join(re.sub(r"litellm\.\w+: ", "", message).split())[:400])
