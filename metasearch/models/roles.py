"""The executor models that a run offers its designs, by role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from metasearch.errors import InputError
from metasearch.models.endpoint import ROLE, Endpoint, ModelOptions, parse_price
from metasearch.runtime.context import EXECUTOR

MOST_ROLES = 8


@dataclass(frozen=True)
class Roles:
    executor: Endpoint
    others: Mapping[str, Endpoint]

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        """The cheapest first: by price, then by size. Among equals the executor is first."""
        named = {EXECUTOR: self.executor, **self.others}
        return dict(sorted(named.items(), key=lambda pair: (sum(pair[1].price[:2]), self.weight(pair[1]))))

    @property
    def free(self) -> bool:
        return all(endpoint.free for endpoint in self.endpoints.values())

    def weight(self, endpoint: Endpoint) -> float:
        """What one of a free model's tokens costs, counted in the executor's."""
        return endpoint.size / self.executor.size if endpoint.size and self.executor.size else 1


def parse_roles(
    texts: Iterable[str], executor: ModelOptions, api_base: str | None
) -> tuple[tuple[str, ModelOptions], ...]:
    """Each is NAME=MODEL[,IN,OUT]. A hosted one is at `api_base`."""
    roles: dict[str, ModelOptions] = {}
    for text in texts:
        found = re.fullmatch(r"\s*([\w-]{1,40})\s*=\s*([^,]*[^,\s])\s*(?:,(.*))?", text, re.ASCII)
        if not found:
            raise InputError(
                f"{ROLE} {text!r} is not NAME=MODEL[,IN,OUT]. For example: {ROLE} big=openai/gpt-4o,2.5,10"
            )
        if found[1] in roles or found[1] == EXECUTOR:
            raise InputError(
                f"The role {found[1]!r} is taken: --model is {EXECUTOR!r}. Give each role a name of its own."
            )
        price = parse_price(found[3], ROLE, f"{found[1]}={found[2]},")
        address = None if ModelOptions(found[2]).embedded else api_base
        roles[found[1]] = ModelOptions(found[2], address, price, executor.reply_tokens)
    if len(roles) > MOST_ROLES:
        raise InputError(f"A run takes {MOST_ROLES} roles at most. Leave some out.")
    return tuple(roles.items())
