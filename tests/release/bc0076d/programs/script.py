"""A script on the documented Python API. It is model-written, and prints only what every run of it should."""

import runpy

import metasearch

MODEL = {"model": "openai/worker", "price": (1, 2)}
PLACE = {"runs_dir": "mine", "progress": False}
ROWS = [{"question": f"How many of P-{part} are left?", "left": 100 + part * 37 % 61} for part in range(24)]
FRESH = [{"question": "How many of P-50 are left?", "left": 120}, {"question": "How many of P-51 are left?", "left": 1}]
START = """
def workflow(ctx):
    return "Answer: " + ctx.call("stock", part=ctx.task.split()[3])
"""


def stock(part: str) -> int:
    """How many of a part are in the warehouse."""
    return 100 + int(part[2:]) * 37 % 61


def same(answer, target):
    return answer == target, f"There are {target}."


CODE = {"metric": same, "tools": [stock]}
TASK = {"input": "question", "target": "left", "instructions": "Count the parts.", **CODE}

with open("start.py", "w") as file:
    file.write(START)

held = metasearch.search(
    ROWS,
    start="start.py",
    strategy="plugin.py:Idle",
    space="my_space",
    budget=1,
    time="10m",
    max_designs=2,
    max_cost=100,
    concurrency=4,
    seed=1,
    warm_start=False,
    hold=True,
    **TASK,
    **MODEL,
    **PLACE,
)
print("held:", held.status, held.verdict)
print("resumed:", metasearch.resume(held.run, max_designs=3, **CODE, **PLACE).status)

result = metasearch.finish(held.run, **CODE, **PLACE)
print("finished:", isinstance(result, metasearch.Result), result.status, result.verdict, result.test_rows)
print("gain:", round(result.gain.mean, 3), result.gain.low < result.gain.mean <= result.gain.high)
print("spent:", 0 < result.spent_usd < 1, result.priced, bool(str(result)))
print("winner:", result.winner.id, result.winner.test_score, result.winner.source == START)
print("start:", result.start.id, result.start.gain.mean, result.baseline.description)
print("front:", [design.id for design in result.front], result.model_dump()["winner"]["id"])
print("called:", isinstance(result.winner, metasearch.Agent), result.winner("How many of P-7 are left?"))

exported = result.winner.export("mine.py")
print("exported:", exported, runpy.run_path(str(exported))["run"]("How many of P-8 are left?", tools=[stock]))

evaluation = metasearch.evaluate(result.winner, FRESH, train=ROWS, limit=2, **TASK, **MODEL, **PLACE)
print("evaluated:", isinstance(evaluation, metasearch.Evaluation), evaluation.score, evaluation.rows)
print("missed:", [(miss.input, miss.answer, miss.target, miss.feedback) for miss in evaluation.misses])

archive = metasearch.Archive("mine")
print("runs:", [(run.kind, run.status, run.model, run.verdict) for run in archive.runs()])
print("result:", archive.result(result.run).winner.id)
designs = archive.designs(result.run, sort="-score", min_score=0.9, operator="start", limit=1)
print("designs:", [(isinstance(design, metasearch.Design), design.id, design.winner) for design in designs])
print("front:", [design.id for design in archive.designs(front=True, sort="cost", text="stock", status="led")])
print("design:", archive.design(result.winner.id[:6], run=result.run).operator)
print("recommended:", archive.recommend(result.run, max_cost=50, max_latency="1m").design.id)
tested = [episode for episode in archive.episodes(result.winner) if episode.split == "test"]
print("episode:", tested[0].input, tested[0].answer, tested[0].trace[0]["tool"], tested[0].trace[0]["args"])
difference = archive.diff(result.baseline, result.winner)
print("fixed:", len([row for row in difference.fixed if row.split == "test"]), difference.broken)
print("report:", result.report("mine.html"), archive.report(result.run, "bare.html", rows=False))
print("shared:", archive.export_runs("mine.json", [result.run], rows=True)["designs"])
print("imported:", metasearch.Archive(runs_dir="theirs", db=None).import_runs("mine.json")["designs"])

comparison = metasearch.compare(
    ROWS, ["random"], seeds=1, plot="league.html", space="my_space", budget=1, max_designs=1, **TASK, **MODEL, **PLACE
)
print("compared:", isinstance(comparison, metasearch.Comparison), comparison.status, comparison.plot)
print("standings:", [(each.strategy, each.designs, len(each.runs)) for each in comparison.strategies])

try:
    metasearch.search("absent.csv", **MODEL, **PLACE)
except metasearch.InputError:
    print("refused:", issubclass(metasearch.Paused, Exception))
