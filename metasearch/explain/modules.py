"""What each shipped module does, in a few words."""

import re
from collections.abc import Mapping
from string import Formatter

# By slot and name. A field in braces is one of the module's knobs.
PHRASES = {
    "workflow": {
        "cascade": "asks cheaper models first",
        "chain_of_thought": "reasons before it answers",
        "check": "checks the reply and retries",
        "codeact": "acts by writing Python",
        "debate": "has {agents} agents debate",
        "direct": "asks the model once",
        "dylan": "has a team answer and rate each other",
        "flow": "runs a graph of subtasks",
        "plan_and_execute": "plans, then runs each step",
        "quality_diversity": "weighs {attempts} different attempts",
        "react": "thinks and calls tools in turn",
        "role_assignment": "answers as a chosen expert",
        "router": "sends hard inputs to the costliest model",
        "self_consistency": "takes a vote of {votes} answers",
        "self_refine": "criticises and revises its draft",
        "step_back": "finds the principle first",
        "tier": "asks the {model} model",
        "tree_of_thoughts": "searches several lines of reasoning",
        "verify_and_retry": "checks its answer and retries",
        "vote": "takes a vote of {votes} replies",
    },
    "planning": {
        "halo": "splits the task among invented roles",
        "steps": "lists the steps first",
        "subquestions": "answers easier questions first",
    },
    "memory": {
        "adapted": "turns {k} similar examples into advice",
        "agentfly": "shows {k} of its own past attempts",
        "clin": "shows lessons from training rows",
        "fixed": "shows {k} fixed examples",
        "hiagent": "works on one subgoal at a time",
        "rated": "shows the examples that the model rates best",
        "retrieved": "shows {k} similar examples",
        "summarised": "picks examples by their summaries",
        "trad": "shows similar steps of solved episodes",
    },
    "tools": {
        "alita": "runs tools that it wrote itself",
        "calculator": "uses a calculator",
        "grouped": "offers one group of tools",
        "listed": "offers every tool",
        "python": "runs the model's Python",
        "shortlisted": "offers the {k} likeliest tools",
        "tulip": "finds tools for each subtask",
        "voted": "votes on each tool call",
    },
    "retrieval": {
        "plain": "retrieves {k} passages",
        "reranked": "retrieves {k} passages by reranking",
        "rewritten": "retrieves {k} passages by a rewritten query",
        "two_hops": "retrieves {k} passages, then searches again",
    },
}
_SETTINGS = {"by=both": "by words and meaning", "by=meaning": "by meaning", "by=words": "by words"}


def module_in_words(slot: str, factors: Mapping[str, str], description: str) -> str:
    """A module of the user's own is called by its name. `description` says which knobs are not at their defaults."""
    name = factors[slot]
    knobs = {key.partition(".")[2]: value.strip("'") for key, value in factors.items() if key.startswith(f"{slot}.")}
    phrase = PHRASES[slot].get(name, "")
    named = {field for _, field, _, _ in Formatter().parse(phrase) if field}
    if phrase and named <= knobs.keys():
        phrase = phrase.format_map(knobs)
    else:
        phrase = f"uses the {slot} module {name}"
        named = set()
    listed = re.search(rf"\b{re.escape(name)}(?: {slot})?\((.*?)\)", description)
    changed = [each for each in listed[1].split(", ") if each.partition("=")[0] not in named] if listed else []
    phrase = re.sub(r"\b1 ((?:\w+ )?(?:example|passage|tool))s", r"1 \1", phrase)
    return f"{phrase} ({', '.join(_SETTINGS.get(each, each) for each in changed)})" if changed else phrase
