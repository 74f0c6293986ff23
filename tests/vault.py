"""A task file with an environment, and a scripted player, model-written. A vault opens to three steps in order."""

import re

INSTRUCTIONS = "Open the vault."
MAX_STEPS = 5
ORDER = ["knock", "turn dial", "pull"]


def examples():
    return [{"input": "Open the vault.", "seed": number} for number in range(48)]


class Vault:
    def reset(self, seed=None):
        self.reached = 0
        return f"Vault {seed}." + " A sign lists the steps." * (seed % 3 == 0), {}

    def step(self, action):
        self.reached += action == ORDER[self.reached]
        done = self.reached == len(ORDER)
        return f"Clicks: {self.reached}.", float(done), done, False, {"progress": self.reached / len(ORDER)}


def environment(example):
    return Vault()


def player(request):
    """It knows the steps from a sign in this episode, or from a recalled episode. Otherwise it only knocks."""
    system, *turns = (message["content"] for message in request["messages"])
    knows = "sign" in turns[0] or "> knock\nClicks: 1.\n> turn dial\nClicks: 2.\n> pull" in system
    reached = int(["0", *re.findall(r"Clicks: (\d)", turns[-1])][-1])
    return f"I think.\nAction: `{ORDER[reached * knows % len(ORDER)]}`\nClicks: 3."
