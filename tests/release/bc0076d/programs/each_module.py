"""A strategy that runs each module in wanted.json on a training row, and writes found.jsonl. It is model-written.

Every module has a row of its own, so that the cache hides none of its calls about that row. Calls to the meta-model
mark where its requests begin and end. A module that learns is then proposed, and is run again once it is trained.
"""

import json
from pathlib import Path

from metasearch.strategies import Design, Proposal


class EachModule:
    def __init__(self, space, meta):
        self.space = space
        self.meta = meta

    def ask(self, history, rng):
        wanted = json.loads(Path("wanted.json").read_text())
        designs = {name: self.composed(name) for name in wanted}
        learners = [name for name in wanted if "def learn_" in designs[name].source]
        trained = len(history.trials) - 1
        if trained:
            design = Design(history.trials[-1].source)
            self.run(f"{learners[trained - 1]}, trained", design, len(wanted) + trained, history)
        else:
            for row, name in enumerate(wanted):
                self.run(name, designs[name], row, history)
        if trained == len(learners):
            return None
        return Proposal(designs[learners[trained]], "train", (), "It learns.")

    def composed(self, name):
        slot, module = name.split("/")
        assert module in self.space.modules[slot], f"{name} is not offered"
        return self.space.compose({slot: module})

    def run(self, name, design, row, history):
        self.meta.ask([{"role": "user", "content": f"Begin {name}"}], history)
        episode = self.meta.evaluator.on_training([(design, row)])[0]
        self.meta.ask([{"role": "user", "content": f"End {name}"}], history)
        assert not episode.error, f"{name}: {episode.error}"
        found = {"name": name, "id": design.id, "reply": episode.reply, "answer": episode.answer}
        with open("found.jsonl", "a") as file:
            print(json.dumps(found), file=file)
