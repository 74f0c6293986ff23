"""One whole run of metasearch or gepa whose meta-model is the relay, so that a capable model can play that part.

    python -m benchmarks.strong.capable {world,banking20} {metasearch,gepa} FOLDER

Answer each FOLDER/NNN.request.md in FOLDER/NNN.reply.md, as `benchmarks.relay` describes. Started again in the same
folder, a run begins anew and is given its earlier replies. It leaves FOLDER/result.json and what it shipped.
`world` is the simulated world `rules`. `banking20` is real data with the embedded executor.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import chat_server
from benchmarks.relay import Relay, announce
from benchmarks.strong import banking, ours, truth
from benchmarks.strong.designs import without_threads
from benchmarks.strong.peer import Gepa, Model, Purse, world_executor, world_grader
from benchmarks.strong.serving import Provider
from benchmarks.strong.tools import TUNED_GEPA
from benchmarks.strong.world import META, Messages
from benchmarks.strong.worlds import WORLDS
from metasearch.store import Store

Figures = dict[str, Any]


def metasearch_in_world(options: argparse.Namespace, relay: Relay, work: Path) -> Figures:
    world = WORLDS["rules"](options.seed)
    with chat_server.serving(Provider(world).respond) as address, chat_server.serving(relay.respond) as relayed:
        flags = {"budget": options.budget, "meta_api_base": relayed, **_search_flags(options)}
        result = ours.search(world, address, work, flags)
    with Store(work / "runs") as archive, without_threads():
        shipped = ours.measured(world, result, archive, ours.stored_players(result, work))
        source = archive.find_design(ours.shipped_id(result), result.run)[1].source
    return {
        "start": truth.of_prompt(world, world.prompt).score,
        "score": shipped.score,
        "usd_per_1000": shipped.cost,
        "spent_usd": shipped.spent,
        "meta_usd": shipped.meta_spent,
        "description": shipped.description,
        "verdict": str(result),
        "shipped": source,
    }


def gepa_in_world(options: argparse.Namespace, relay: Relay, work: Path) -> Figures:
    world = WORLDS["rules"](options.seed)
    gepa = _gepa(options, TUNED_GEPA)
    purse = Purse(options.budget, world_executor(world), _relayed(relay, in_tokens=False))
    training, validation = gepa.split(world.rows, options.seed)
    grade = world_grader(world)
    prompt = gepa.optimize(world.prompt, training, validation, grade, purse, options.seed, options.proposals)
    score, cost = truth.of_prompt(world, prompt)
    return {
        "start": truth.of_prompt(world, world.prompt).score,
        "score": score,
        "usd_per_1000": cost,
        "spent_usd": purse.spent,
        "meta_usd": purse.meta_spent,
        "shipped": prompt,
    }


def metasearch_on_banking(options: argparse.Namespace, relay: Relay, work: Path) -> Figures:
    with chat_server.serving(relay.respond) as relayed:
        flags = {
            "max_total_tokens": options.tokens,
            "meta_model": f"openai/{META.model}",
            "meta_api_base": relayed,
            "meta_price": (META.input_price, META.output_price),
            **_search_flags(options),
        }
        return banking.with_metasearch(banking.read(options.data), options.executor, work, flags)


def gepa_on_banking(options: argparse.Namespace, relay: Relay, work: Path) -> Figures:
    data = banking.read(options.data)
    gepa = _gepa(options, banking.GEPA)
    with banking.executor_at(options.executor) as executor:
        purse = Purse(options.tokens, executor, _relayed(relay, in_tokens=True))
        return banking.with_gepa(data, executor, gepa, purse, options.seed, options.proposals)


RUNS = {
    ("world", "metasearch"): metasearch_in_world,
    ("world", "gepa"): gepa_in_world,
    ("banking20", "metasearch"): metasearch_on_banking,
    ("banking20", "gepa"): gepa_on_banking,
}


def _search_flags(options: argparse.Namespace) -> dict[str, Any]:
    flags = {"seed": options.seed, "space": options.space, "max_designs": options.max_designs}
    flags["tool_calling"] = options.tool_calling
    return {name: value for name, value in flags.items() if value is not None}


def _gepa(options: argparse.Namespace, usual: Gepa) -> Gepa:
    return Gepa(options.validation or usual.validation_rows, options.minibatch or usual.minibatch, usual.selection)


def _relayed(relay: Relay, in_tokens: bool) -> Model:
    def ask(messages: Messages) -> tuple[str, float]:
        turns = [{"role": role, "content": text} for role, text in messages]
        response = relay.respond({"model": META.model, "messages": turns})
        usage = response["usage"]
        usd = META.usd(usage["prompt_tokens"], usage["completion_tokens"])
        return response["choices"][0]["message"]["content"], usage["total_tokens"] if in_tokens else usd

    return ask


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("world", "banking20"))
    parser.add_argument("tool", choices=("metasearch", "gepa"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--proposals", type=int, default=8, help="The most conversations with the meta-model.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=1.0, help="world: dollars for both models.")
    parser.add_argument("--tokens", type=int, default=banking.TOKENS, help="banking20: tokens of both models.")
    parser.add_argument("--data", type=Path, help="banking20: the folder that holds banking77/banking20.csv.")
    parser.add_argument("--executor", metavar="URL", help="banking20: a server in place of the embedded model.")
    parser.add_argument("--space", help="metasearch's flag.")
    parser.add_argument("--max-designs", type=int, help="metasearch's flag.")
    parser.add_argument("--tool-calling", help="metasearch's flag.")
    parser.add_argument("--validation", type=int, help="gepa: its validation rows.")
    parser.add_argument("--minibatch", type=int, help="gepa: the rows that each request shows.")
    options = parser.parse_args(arguments)
    if options.task == "banking20" and not options.data:
        parser.error("banking20 needs --data")
    relay = Relay(options.folder, options.proposals, announce)
    work = Path(tempfile.mkdtemp(prefix="attempt-", dir=options.folder))  # an earlier archive's calls would be free
    figures = RUNS[options.task, options.tool](options, relay, work) | {"proposals": len(relay.conversations)}
    shipped = options.folder / ("shipped.py" if options.tool == "metasearch" else "shipped.txt")
    shipped.write_text(figures.pop("shipped"), "utf-8")
    (options.folder / "result.json").write_text(json.dumps(figures, indent=2) + "\n", "utf-8")
    print("Simulated executor; true scores." if options.task == "world" else "Scores on held-out rows.")
    for name, value in figures.items():
        if not isinstance(value, list):
            print(f"{name}: {round(value, 4) if isinstance(value, float) else value}")


if __name__ == "__main__":
    main()
