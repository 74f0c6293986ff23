"""A strategy that uses every documented name. It is model-written.

Each rationale says what the strategy was given, so a run can be compared with the release's.
"""

from metasearch.strategies import Declined, Design, Exhausted, Proposal


class Tour:
    def __init__(self, space, meta):
        self.space = space
        self.meta = meta

    def ask(self, history, rng):
        steps = [self.compose, self.decline, self.graft, self.edit, self.stop]
        return steps[len(history.trials) - 1](history, rng)

    def compose(self, history, rng):
        offered = {slot: sorted(modules) for slot, modules in self.space.modules.items()}
        design = self.space.compose({"tools": "checked"})
        assert design.id not in history.seen
        parents = (history.trials[0].design_id,)
        rationale = f"The space offers {offered}. It replied {self.reply(design, 0)!r}."
        return Proposal(design, "compose", parents, rationale, notes={"drawn": rng.randrange(1000)})

    def decline(self, history, rng):
        design = self.space.compose({"workflow": "polled", "memory": "retrieved"})
        raise Declined(f"It replied {self.reply(design, 1)!r}.")

    def graft(self, history, rng):
        parent = history.eligible[0]
        module = self.space.modules["planning"]["naming"]
        design = self.space.graft(Design(parent.source), module.source, module.slot)
        advice = self.meta.write({"Request": f"In one sentence, say why {module.name} helps."}, history)
        polled = self.space.graft(design, self.space.modules["workflow"]["polled"].source, "workflow")
        rationale = f"{advice} {history.noted('drawn')} was drawn. Polled, it replied {self.reply(polled, 2)!r}."
        return Proposal(design, "graft", (parent.design_id,), rationale)

    def edit(self, history, rng):
        parent = history.scored[1]
        traces = self.meta.traces(Design(parent.source))
        first = traces[0]
        shown = f"{first.input} {first.target} {first.answer} {first.score} {first.feedback!r}"
        called = [(entry["tool"], entry["args"], entry["reply"]) for entry in first.trace if "tool" in entry]
        reply = self.meta.ask([{"role": "user", "content": f"Improve on this: {shown}"}], history)
        block = reply.text.split("```python\n")[1].split("```")[0]
        design = self.space.edit(Design(parent.source), block)
        return Proposal(design, "edit", (parent.design_id,), f"It saw {shown}, after {called}.")

    def stop(self, history, rng):
        best = history.scored[1]
        assert best.score > history.trials[0].score
        assert best.rows > 0
        assert best.cost > 0
        assert list(best.parents) == [history.trials[0].design_id]
        assert history.seen == {trial.design_id for trial in history.scored}
        counts = f"{len(history.trials)} steps, {len(history.scored)} scored and {len(history.eligible)} eligible"
        raise Exhausted(f"it saw {counts}, the module {best.factors['tools']} and the note {best.notes['drawn']}")

    def reply(self, design, row):
        episode = self.meta.evaluator.on_training([(design, row)])[0]
        assert not episode.error, episode.error
        return episode.reply


class Idle:
    uses_meta = False

    def __init__(self, space, meta):
        pass

    def ask(self, history, rng):
        return None
