"""AgentSwift and ADAS have their papers' mechanisms."""

import itertools
import re
from types import SimpleNamespace

import pytest

from metasearch.space import SLOTS
from metasearch.store import Store, Trial
from metasearch.strategies import History, adas, agentswift, options
from metasearch.strategies.value_model import ValueModel
from tests import letters
from tests.loopback import text_of


@pytest.fixture
def data():
    return letters.write_csv("letters.csv", letters.rows(48))


def trials(result):
    with Store() as archive:
        return archive.trials(result["run"])


def test_soft_mixed_selection():
    scores = (0.8, 0.6, 0.4)

    assert agentswift.selection_probabilities(scores, (0, 0.1, 0.3)) == pytest.approx(
        (0.3818, 0.3216, 0.2966), abs=5e-5
    )
    assert agentswift.selection_probabilities(scores, (0, 0, 0)) == pytest.approx((0.4204, 0.3236, 0.2560), abs=5e-5)
    assert min(agentswift.selection_probabilities((1, 0, 0), (1, 0, 0))) >= 0.3 / 3


def test_uncertainty_is_the_value_models_error_and_visits_reach_every_ancestor():
    lineage = {"root": [], "a": ["root"], "b": ["root"], "a1": ["a"]}
    scored = [SimpleNamespace(design_id=name, parents=parents) for name, parents in lineage.items()]

    assert agentswift.visits(scored) == {"root": 4, "a": 2, "b": 1, "a1": 1}
    assert agentswift.uncertainty(SimpleNamespace(score=0.25, predicted=0.75)) == 0.5
    assert agentswift.uncertainty(SimpleNamespace(score=0.25, predicted=None)) == 0


def swift_writer():
    """Names three swaps, or else rewrites all four parts, whichever was asked for."""
    numbers = itertools.count()

    def write(request):
        if "Write no code" in text_of(request):
            return "Swaps:\n- `Memory: retrieved`\n2. **tools**: calculator\n3. workflow: chain_of_thought"
        n = next(numbers)
        return f"""Rewrite {n}.
```python
def workflow(ctx): return answer(ctx, opening(ctx, "w{n}"))
def planning(ctx): return "p{n}"
def memory(ctx, messages): return with_note(messages, "m{n}")
def tools(ctx, messages, llm): return llm(with_note(messages, "t{n}"))
```"""

    return write


def test_an_iteration_screens_three_stages_of_one_part_changes_and_scores_one_design(
    cli, server, models, data, monkeypatch
):
    server.script, screened = letters.world(swift_writer()), []

    class Watched(ValueModel):
        def predict(self, designs):
            predictions = super().predict(designs)
            screened.extend((factors, each) for (factors, _), each in zip(designs, predictions, strict=True))
            return predictions

    monkeypatch.setattr(options, "ValueModel", Watched)
    result = cli("search", data, *models, "--strategy", "agentswift", "--warmup", 0, "--max-designs", 2, "--json").json

    baseline, child = trials(result)
    assert (len(screened), len(server.to("writer")), result["designs"]) == (9, 7, 2)
    assert screened[0][0]["memory"] == "retrieved"
    passed_on = baseline.factors
    for stage in (screened[:3], screened[3:6], screened[6:]):
        assert all(sum(factors[slot] != passed_on[slot] for slot in SLOTS) == 1 for factors, _ in stage)
        passed_on, prediction = max(stage, key=lambda candidate: candidate[1].score)
    assert (child.factors, child.predicted, child.parents) == (passed_on, prediction.score, [baseline.design_id])
    assert "Target: " in text_of(server.to("writer")[-1])


def test_invented_parts_join_the_pools(cli, server, models, data):
    server.script = letters.world(swift_writer())

    result = cli("search", data, *models, "--strategy", "agentswift", "--warmup", 0, "--max-designs", 4, "--json").json

    invented = [f"- {slot}: {name} (" for slot, name in trials(result)[1].factors.items() if name.startswith("new-")]
    first, second = map(text_of, server.to("writer")[:8:7])
    assert invented
    assert all(entry in second and entry not in first for entry in invented)
    assert result["value_model"]["predictions"] == 3


def test_the_meta_model_can_stand_in_as_the_value_model(cli, server, models, data):
    write = swift_writer()
    estimates = "Candidate 1: 0.1\n**Candidate 2**: .93\nCandidate 3: 40 or so"
    server.script = letters.world(lambda request: estimates if "Estimate each" in text_of(request) else write(request))
    flags = ["--strategy", "agentswift", "--value-model", "llm", "--warmup", 0, "--max-designs", 2, "--json"]

    child = trials(cli("search", data, *models, *flags).json)[1]

    asked = [text_of(request) for request in server.to("writer") if "Estimate each" in text_of(request)]
    assert (len(asked), child.predicted) == (3, 0.93)
    assert "tools is now calculator" in child.rationale
    assert "- direct: 0." in asked[0]
    assert "def workflow" in asked[1]


CRASH = "```python\ndef planning(ctx):\n    return {}['x']\n```"
ZERO = "```python\ndef workflow(ctx):\n    return '-1'\n```"


@pytest.mark.parametrize(("failures", "told"), [([], ""), ([CRASH], "KeyError"), ([CRASH, ZERO], "scored zero")])
def test_a_generation_makes_three_calls_and_one_more_for_each_failed_attempt(
    cli, server, models, data, monkeypatch, failures, told
):
    monkeypatch.setattr(adas, "SEEDS", ("step_back",))
    replies = iter(["A first idea.", "A second idea.", *failures])
    server.script = letters.world(lambda request: next(replies, letters.SPELLING_REPLY))

    result = cli("search", data, *models, "--strategy", "adas", "--max-designs", 3, "--json").json

    calls = server.to("writer")
    assert len(calls) == 3 + len(failures)
    assert [message["content"] for message in calls[2]["messages"][2::2]] == ["A first idea.", "A second idea."]
    assert told in calls[-1]["messages"][-1]["content"]
    assert (result["verdict"], trials(result)[-1].operator, trials(result)[-1].parents) == ("gain", "adas", [])


def test_the_whole_archive_is_in_the_prompt_and_a_poor_design_joins_it(cli, server, models):
    data = letters.write_csv("small.csv", letters.rows(16))
    code = "```python\ndef workflow(ctx):\n    return ctx.llm('Idea {}. ' + ctx.task)\n```"
    server.script = letters.world(lambda request: code.format(len(server.to("writer"))))

    result = cli("search", data, *models, "--strategy", "adas", "--max-designs", 10, "--json").json

    *earlier, _ = trials(result)
    assert [trial.description for trial in earlier[1:8]] == list(adas.SEEDS)
    last_brief = text_of(server.to("writer")[-1])
    assert all(trial.source in last_brief for trial in earlier)
    assert last_brief.count("95% interval") == 9


@pytest.mark.parametrize("racing", [True, False])
def test_fitness_is_for_the_same_rows_whichever_rows_a_design_answered(cli, server, models, monkeypatch, racing):
    """The baseline misses a fifth of the rows. So does the seed, which a paired race asks mostly those."""
    monkeypatch.setattr(adas, "SEEDS", ("chain_of_thought",))
    data = letters.write_csv("large.csv", letters.rows(240))

    def script(request):
        if request["model"] == "writer":
            return letters.SPELLING_REPLY
        word = letters.asked_word(request)
        return f"Answer: {word.count('r') + (word < 'c')}"

    server.script = script
    flags = ["--strategy", "adas", "--max-designs", 3, "--hold", *([] if racing else ["--no-racing"])]
    cli("search", data, *models, *flags)

    brief = text_of(server.to("writer")[0])
    baseline, seed = map(int, re.findall(r"Fitness: \D*(\d+)%", brief))
    assert abs(baseline - seed) <= 5 and baseline > 60
    assert brief.count("Fitness: median") == (0 if racing else 2)


def test_an_estimates_interval_is_wilsons_widened_by_the_error_of_each_gain():
    root = Trial(step=0, operator="baseline", score=0.8, rows=100)
    child = Trial(step=1, operator="adas", score=0.7, rows=8, base=0, gain_error=0.03)
    grandchild = Trial(step=2, operator="adas", score=0.6, rows=8, base=1, gain_error=0.04)
    history = History([root, child, grandchild])

    assert adas.estimate(root, history) == pytest.approx((0.8, 0.711, 0.867), abs=1e-3)
    assert adas.estimate(grandchild, history) == pytest.approx((0.6, 0.468, 0.719), abs=1e-3)


def test_a_meta_call_that_does_not_fit_ends_the_search_as_a_spent_budget(cli, server, models, data, monkeypatch):
    monkeypatch.setattr(adas, "SEEDS", ())
    result = cli("search", data, *models, "--strategy", "adas", "--budget", 0.1, "--json").json
    assert (result["stop_reason"], server.to("writer")) == ("the budget limit was reached", [])


def test_a_design_that_never_runs_is_dropped_and_a_useless_meta_model_ends_the_search(
    cli, server, models, data, monkeypatch
):
    monkeypatch.setattr(adas, "SEEDS", ())
    server.script = letters.world(lambda request: CRASH)

    result = cli("search", data, *models, "--strategy", "adas", "--json").json

    assert (result["designs"], len(server.to("writer"))) == (1, 4 * (3 + 3))
    assert "4 proposals in a row were unusable" in result["stop_reason"]
