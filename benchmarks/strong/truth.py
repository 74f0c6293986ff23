"""A design's true score and cost, on a world's population."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.strong.designs import Player
from benchmarks.strong.world import EXECUTOR, Messages, World

Calls = list[tuple[Messages, str]]  # each with its reply


class Truth(NamedTuple):
    score: float  # in points
    cost: float  # dollars for 1,000 inputs


def of_prompt(world: World, prompt: str) -> Truth:
    def answer(task: str) -> tuple[str, Calls]:
        messages = (("system", prompt), ("user", task))
        reply = world.reply(messages)
        return reply, [(messages, reply)]

    return _measured(world, answer)


def of_design(world: World, player: Player) -> Truth:
    def answer(task: str) -> tuple[str, Calls]:
        outcome, calls = player.play(task, lambda messages, call: world.reply(messages, call.draw))
        return outcome.answer, [(messages, reply) for _, messages, reply in calls]

    return _measured(world, answer)


def _measured(world: World, answer: Callable[[str], tuple[str, Calls]]) -> Truth:
    score = 0.0
    usd = 0.0
    for row, weight in world.population:
        final, calls = answer(row.input)
        score += weight * _expected_score(world, final, calls, row.target)
        usd += weight * sum(EXECUTOR.usd(*EXECUTOR.tokens(messages, reply)) for messages, reply in calls)
    return Truth(100 * score, 1000 * usd)


def _expected_score(world: World, final: str, calls: Calls, target: str) -> float:
    """The last request's exact expectation, plus what the rest of the design added on this row.

    So the figure is exact for a design that returns the reply to one request, and an estimate for any other.
    """
    for messages, reply in reversed(calls):
        expected = world.expected_score(messages)
        if expected is None:
            continue
        if len(calls) == 1 and final == reply:
            return expected
        return expected + world.score(final, target) - world.score(world.reply(messages), target)
    return world.score(final, target)
