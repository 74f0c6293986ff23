"""Compose modules into designs, and read a design's factors back."""

import ast
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

from metasearch.design import Design, DesignError, graft, knobs, merge
from metasearch.design.constants import constant
from metasearch.design.edit import MODEL_PLAN, REWRITTEN_PROMPT, TUNING
from metasearch.design.knobs import knob_defaults
from metasearch.design.source import defined_names, definitions, digest, parse, reachable
from metasearch.runtime.model_plan import choices_in
from metasearch.space.model_plans import in_words, models_in, plan_of, with_plan
from metasearch.space.shipped_code import code_of

SLOTS = ("workflow", "planning", "memory", "tools")
RETRIEVAL = "retrieval"  # a further slot, which only a task with documents has
NONE = "none"
NEW_CODE = "new-"  # starts the name of a part that is none of the modules
GUIDANCE = "GUIDANCE"
LEARNT = "LEARNT"
MODELS = "models"  # the factor of a design that has a model plan, and the operator that proposes one
ALL_ATTEMPTS = "AllAttempts"

# The fingerprints that modules had in earlier releases, by which stored designs are still described.
_EARLIER_FINGERPRINTS = {
    "e961ecba99ea": "cascade",
    "7877e9eccfa2": "grouped",
    "e2dc6179125c": "listed",
    "f8f360b63146": "react",
    "a3ce57c7945d": "router",
    "34b669a66df1": "shortlisted",
    "424e4e42660d": "tulip",
    "1986050fd79e": "voted",
}

# A slot's factor is its module's name, and a knob's is its value's repr. A model plan's is words, and a text's a hash.
Factors = dict[str, str]


@dataclass(frozen=True)
class Module:
    slot: str
    name: str
    source: str
    cost: float = 1.0  # a first guess at its cost, as a multiple of going without
    # What it is limited to: names of metrics, or "tools" or "roles" for a run that has those. Empty for any task.
    helps: tuple[str, ...] = ()


class Space:
    def __init__(
        self,
        frame: str,
        known: list[Module],
        offered: list[Module],
        prompts_only: bool = False,
        models: Mapping[str, str] | None = None,
        interactive: bool = False,
    ) -> None:
        """A search draws on the `offered` modules. All `known` ones are recognised by name; the shipped come first.

        `models` has a name to show for each of the run's roles. Without it, a design may ask for any role.
        """
        self.models = models or {}
        self._interactive = interactive
        self.takes_one_model = prompts_only or interactive
        # In such a space a design is shipped code with other texts and knobs, so no model-written code is run.
        self.prompts_only = prompts_only
        self._frame = frame
        frame_names = {name for part in definitions(frame) for name in part.binds}
        self.slots = (*SLOTS, RETRIEVAL) if RETRIEVAL in frame_names else SLOTS
        self._shared = frozenset({*SLOTS, *frame_names})
        self._factors = lru_cache(maxsize=2**13)(self._read_factors)
        empty = [Module(slot, NONE, frame) for slot in SLOTS if slot != "workflow"]
        self.modules = _by_slot_and_name(self.slots, [*empty, *offered])
        self._known = _by_slot_and_name(self.slots, [*empty, *known])
        self._names = dict(_EARLIER_FINGERPRINTS)
        for module in reversed([*empty, *known]):  # of two modules with the same code, the first gives the name
            self._names[self._fingerprint(module.source, module.slot)] = module.name
        direct = next(module for module in known if module.name == "direct")
        self.baseline = Design(merge(frame, direct.source))
        if RETRIEVAL in self.slots:
            plain = next(module for module in known if (module.slot, module.name) == (RETRIEVAL, "plain"))
            self.baseline = self.graft(self.baseline, plain.source, RETRIEVAL)

    def compose(self, choice: Mapping[str, str]) -> Design:
        """The design with the named module in each slot. Slots left out stay as in the baseline."""
        design = self.baseline
        for slot, name in choice.items():
            design = self.graft(design, self._known[slot][name].source, slot)
        return design

    def graft(self, design: Design, donor: str, slot: str) -> Design:
        """`design` with the donor's function for `slot`, or its guidance."""
        return Design(graft(design.source, donor, slot, self._shared))

    def edit(self, design: Design, *blocks: str, library: str = "") -> Design:
        """`design` with the definitions in `blocks`, which may call on any part of the frame or of `library`."""
        child = Design(merge(self._frame, library, design.source, *blocks))
        written = defined_names(part for block in blocks for part in definitions(block))
        kept = defined_names(definitions(child.source))
        if written - {REWRITTEN_PROMPT, MODEL_PLAN} and not written & kept:
            raise DesignError(f"workflow never uses {', '.join(sorted(written))}, so nothing changes")
        return child

    def check_allowed(self, design: Design) -> None:
        """Raise `DesignError` if the design may not be run in this space."""
        self.check_models(design)
        if self.prompts_only and models_in(design) > 1:
            raise DesignError(f"its {MODEL_PLAN} makes several requests, and a design in --space prompt makes one")
        if self.prompts_only and code_of(design.source) not in self._offered_code:
            raise DesignError(
                "its code is not that of a design in --space prompt, where only knobs and the literal constants "
                f"{REWRITTEN_PROMPT}, {GUIDANCE}, {TUNING} and {MODEL_PLAN} may change"
            )

    def check_models(self, design: Design) -> None:
        """Raise `DesignError` unless the run can follow the design's model plan."""
        for choice in choices_in(plan_of(design)):
            if self.models and choice.model not in self.models:
                roles = ", ".join(self.models)
                raise DesignError(f"its {MODEL_PLAN} asks {choice.model!r}, and this run's roles are {roles}")
        if self._interactive and models_in(design) > 1:
            raise DesignError(f"an environment is played once, so its {MODEL_PLAN} may name only one model")

    @cached_property
    def _offered_code(self) -> set[frozenset[str]]:
        choices = product(*(self.modules[slot] for slot in self.slots))
        return {code_of(self.compose(dict(zip(self.slots, names, strict=True))).source) for names in choices}

    def chooses_models(self, factors: Mapping[str, str]) -> bool:
        """Whether the design's workflow is a module that picks among the roles by itself."""
        module = self._known["workflow"].get(factors["workflow"])
        return bool(module and "roles" in module.helps)

    def on_one_model(self, design: Design) -> Design:
        """The design's prompt, modules and code on the executor alone, ready to be given a model plan."""
        if self.chooses_models(self.factors(design)):
            design = self.graft(design, self._known["workflow"]["direct"].source, "workflow")
        return with_plan(design, ())

    def takes_modules(self, design: Design) -> bool:
        """Whether the design reaches the slots through the frame's unchanged helpers. A user's design may not."""
        helpers = self._shared - {*self.slots, GUIDANCE, LEARNT}

        def helper_digests(source: str) -> set[str]:
            return {digest([part.node]) for part in definitions(source) if part.binds & helpers and not part.is_import}

        in_design = helper_digests(design.source)
        return bool(in_design) and in_design <= helper_digests(self._frame)

    def factors(self, design: Design) -> Factors:
        """What a design is made of. Code that is no known module is named by its hash."""
        return dict(self._factors(design))

    def _read_factors(self, design: Design) -> Factors:
        factors = {}
        for slot in self.slots:
            fingerprint = self._fingerprint(design.source, slot)
            factors[slot] = self._names.get(fingerprint, NEW_CODE + fingerprint[:4]) if fingerprint else NONE
        factors |= {knob.name: repr(knob.value) for knob in knobs(design.source)}
        if prompt := constant(design.source, REWRITTEN_PROMPT, ""):
            factors["prompt"] = digest([ast.Constant(str(prompt))])[:6]
        if guidance(design):
            factors["guidance"] = digest([ast.Constant(guidance(design))])[:4]
        if tuning := constant(design.source, TUNING, None):
            factors["tuning"] = digest([ast.Constant(repr(tuning))])[:4]
        with contextlib.suppress(DesignError):  # a design that is turned away has factors too
            if plan := plan_of(design):
                factors[MODELS] = in_words(plan, self.models)
        return factors

    def describe(self, factors: Mapping[str, str]) -> str:
        """A design in a few words, such as "direct + retrieved(k=5) + calculator". Only changed knobs are named."""
        words = [self._describe_slot(slot, factors) for slot in self.slots if factors.get(slot, NONE) != NONE]
        words += [f"{name} {factors[name]}" for name in ("prompt", "guidance", "tuning") if name in factors]
        described = " + ".join(words)
        return f"{described} on {factors[MODELS]}" if MODELS in factors else described

    def _describe_slot(self, slot: str, factors: Mapping[str, str]) -> str:
        module = self._known[slot].get(factors[slot])
        title = module.name if module and slot != RETRIEVAL else f"{factors[slot]} {slot}"
        defaults = {knob.name: repr(knob.value) for knob in knobs(module.source)} if module else {}
        changed = [
            name.partition(".")[2] + "=" + value.strip("'")
            for name, value in factors.items()
            if name.startswith(f"{slot}.") and value != defaults.get(name)
        ]
        return f"{title}({', '.join(changed)})" if changed else title

    def cost_guess(self, factors: Mapping[str, str]) -> float:
        """A design's cost as a multiple of the baseline's, before anything is measured."""
        guess = 1.0
        for slot in filter(factors.__contains__, self.slots):
            module = self._known[slot].get(factors[slot])
            guess *= module.cost if module else 1.5
        return guess

    def _fingerprint(self, source: str, slot: str) -> str:
        """A hash of a slot's function and its own helpers. It ignores the values of their knobs."""
        pool = definitions(source)
        roots = [part for part in pool if slot in part.binds]
        parts = reachable(pool, roots, stop=self._shared)
        texts = tuple(part.text for part in parts if not part.is_import)
        return _digest_without_knobs(texts) if texts else ""


def _by_slot_and_name(slots: tuple[str, ...], modules: list[Module]) -> dict[str, dict[str, Module]]:
    table: dict[str, dict[str, Module]] = {slot: {} for slot in slots}
    for module in modules:
        table[module.slot][module.name] = module
    return table


@lru_cache(maxsize=1024)
def _digest_without_knobs(texts: tuple[str, ...]) -> str:
    nodes = [node for text in texts for node in parse(text).body]
    for _, default in list(knob_defaults(nodes)):
        for node in ast.walk(default):
            if isinstance(node, ast.Constant):
                node.value = None
    return digest(nodes)


def guidance(design: Design) -> str:
    """The text that a design adds to the task's instructions."""
    return str(constant(design.source, GUIDANCE, ""))


def learners(source: str) -> list[str]:
    """The functions by which a design learns from training rows."""
    parts = definitions(source)
    if not any(LEARNT in part.binds for part in parts):
        return []
    functions = [part.node.name for part in parts if isinstance(part.node, ast.FunctionDef)]
    return [name for name in functions if name.startswith("learn_")]


def learners_from_all_rows(source: str) -> list[str]:
    """The learners that take all the affordable training rows at once, which they ask for by their attempts' type."""
    names = learners(source)
    return [
        part.node.name
        for part in definitions(source)
        if isinstance(part.node, ast.FunctionDef) and part.node.name in names and _takes_all_attempts(part.node)
    ]


def _takes_all_attempts(function: ast.FunctionDef) -> bool:
    hints = [parameter.annotation for parameter in [*function.args.posonlyargs, *function.args.args]]
    return any(isinstance(hint, ast.Name) and hint.id == ALL_ATTEMPTS for hint in hints)
