"""The executor models that a run offers its designs, by role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from metasearch.errors import InputError
from metasearch.models.endpoint import Endpoint
from metasearch.models.hosted import ROLE
from metasearch.models.options import ModelOptions, parse_price
from metasearch.runtime.messages import EXECUTOR

MAX_ROLES = 8


@dataclass(frozen=True)
class Roles:
    executor: Endpoint
    others: Mapping[str, Endpoint]

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        """The cheapest first: by price, then by size. Among equals the executor is first."""
        named = {EXECUTOR: self.executor, **self.others}

        def expense(role: str) -> tuple[float, float]:
            input_price, output_price, *_ = named[role].price
            return input_price + output_price, self.weight(named[role])

        return {role: named[role] for role in sorted(named, key=expense)}

    @property
    def free(self) -> bool:
        return all(endpoint.free for endpoint in self.endpoints.values())

    def weight(self, endpoint: Endpoint) -> float:
        """What one of a free model's tokens costs, counted in the executor's."""
        return endpoint.size / self.executor.size if endpoint.size and self.executor.size else 1


def parse_roles(texts: Iterable[str], reply_tokens: int | None) -> dict[str, ModelOptions]:
    """Each text is NAME=MODEL[,IN,OUT]."""
    roles: dict[str, ModelOptions] = {}
    for text in texts:
        found = re.fullmatch(r"\s*([\w-]{1,40})\s*=\s*([^,]*[^,\s])\s*(?:,(.*))?", text, re.ASCII)
        if not found:
            raise InputError(
                f"{ROLE} {text!r} is not NAME=MODEL[,IN,OUT]. For example: {ROLE} big=openai/gpt-6-sol,2,10"
            )
        role, model, price_text = found.groups()
        if role in roles or role == EXECUTOR:
            raise InputError(f"The role {role!r} is taken: --model is {EXECUTOR!r}. Give each role a name of its own.")
        price = parse_price(price_text, ROLE, f"{role}={model},")
        roles[role] = ModelOptions(model, price=price, reply_tokens=reply_tokens)
    if len(roles) > MAX_ROLES:
        raise InputError(f"A run takes {MAX_ROLES} roles at most. Leave some out.")
    return roles
