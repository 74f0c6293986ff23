"""Quote a few of a design's failures, drawn at random from all that it is known to have on training rows."""

from random import Random

from metasearch.evaluation.training import TrainingEvaluator
from metasearch.store import Trial
from metasearch.strategies import failures, prompts
from metasearch.strategies.history import History

FAILURES = 3


def quoted_failures(evaluator: TrainingEvaluator, parent: Trial, history: History, rng: Random) -> str:
    """The parent is first run on further rows, as in the default strategy. The quoted rows are noted as shown."""
    failed = [episode for episode in failures.mine(evaluator, parent, history).episodes if episode.score < 1]
    drawn = rng.sample(failed, min(FAILURES, len(failed)))
    evaluator.note_shown(drawn)
    return "\n\n".join(prompts.trace_text(episode, whole=episode is drawn[0]) for episode in drawn)
