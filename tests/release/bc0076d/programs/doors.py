"""A task file with an environment: each of three doors opens to a colour. It is model-written."""

from itertools import permutations

INSTRUCTIONS = "Open every door. An action is one colour."
MAX_STEPS = 4


def examples():
    for number, colours in enumerate(list(permutations(["red", "green", "blue", "grey"], 3))[::2]):
        steps = [f"> {colour}\nIt opens." for colour in colours]
        yield {"input": f"This is corridor {number}.", "colours": colours, "solution": "\n".join(steps)}


class Corridor:
    def __init__(self, example):
        self.closed = list(example["colours"])

    def reset(self):
        return f"The door wants {self.closed[0]}.", {}

    def step(self, action):
        if action == self.closed[0]:
            self.closed.pop(0)
        if not self.closed:
            return "You are out.", 1, True, False, {}
        return f"The door wants {self.closed[0]}.", 0, False, False, {}


environment = Corridor
