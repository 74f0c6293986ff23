"""Optimise a DSPy program and answer the test inputs with it. `peers.py` runs this in an environment of its own."""

import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any, Literal, cast

import dspy

VALIDATION_ROWS = 20  # the tokens buy about 200 calls, and a candidate meets all of these
BOOTSTRAP_ROWS = 60
CANDIDATES = 4
TRIALS = 12


def dspy_example(text: str, target: str, working: str) -> Any:
    reasoning = {"reasoning": working} if working else {}
    return dspy.Example(text=text, answer=target, **reasoning).with_inputs("text")


def optimised(job: dict[str, Any], program: Any) -> Any:
    train = [dspy_example(*row) for row in job["train"]]
    validation = [dspy_example(*row) for row in job["validation"]]

    def is_right(gold: Any, guess: Any, *_: object) -> bool:
        return bool(guess.answer == (gold.answer if job["labels"] else float(gold.answer)))

    def with_feedback(gold: Any, guess: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
        right = is_right(gold, guess)
        working = f" It is worked out as {gold.reasoning}." if "reasoning" in gold else ""
        said = f"{'Right' if right else 'Wrong'}. The answer is {gold.answer}.{working}"
        return dspy.Prediction(score=float(right), feedback=said)

    writer = dspy.settings.lm.copy(temperature=1.0, max_tokens=400)
    if job["method"] == "MIPROv2":
        mipro = dspy.MIPROv2(is_right, prompt_model=writer, auto=None, num_candidates=CANDIDATES)
        sets = {"trainset": train[:BOOTSTRAP_ROWS], "valset": validation[:VALIDATION_ROWS]}
        return mipro.compile(program, **sets, num_trials=TRIALS, minibatch=False, program_aware_proposer=False)
    gepa = dspy.GEPA(
        with_feedback,
        max_metric_calls=2000,
        reflection_lm=writer,
        add_format_failure_as_feedback=True,
        gepa_kwargs={"stop_callbacks": [lambda _: counter(job, "spent")]},
    )
    return gepa.compile(program, trainset=train, valset=validation[:VALIDATION_ROWS])


def counter(job: dict[str, Any], path: str) -> Any:
    with urllib.request.urlopen(f"{job['url']}/{path}") as reply:
        return json.load(reply)


def main() -> None:
    job = json.loads(sys.stdin.read())
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it is downloaded
    dspy.configure_cache(enable_disk_cache=False)
    # Under this name DSPy sends a JSON schema, which llama.cpp enforces. The model cannot keep a format unaided.
    model = dspy.LM("openai/gpt-4o-mini", "chat", api_base=job["url"], api_key="none", temperature=0, max_tokens=256)
    dspy.configure(lm=model.copy(num_retries=0), adapter=dspy.JSONAdapter(), num_threads=4, max_errors=10**6)
    answer = cast(Any, Literal)[tuple(job["labels"])] if job["labels"] else float
    signature = dspy.Signature({"text": (str, dspy.InputField()), "answer": (answer, dspy.OutputField())}, job["task"])
    program = optimised(job, dspy.Predict(signature) if job["labels"] else dspy.ChainOfThought(signature))
    counter(job, "test")
    examples = [dspy.Example(text=text).with_inputs("text") for text in job["test"]]
    answers = [str(getattr(guess, "answer", "")) for guess in program.batch(examples)]
    _, predictor = program.named_predictors()[0]
    found = {"answers": answers, "instructions": predictor.signature.instructions, "demos": len(predictor.demos)}
    Path(job["output"]).write_text(json.dumps(found))


if __name__ == "__main__":
    main()
