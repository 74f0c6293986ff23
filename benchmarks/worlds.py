"""Outcomes that a search can be run against in seconds: the recorded table, and a simulator that is fitted to it."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from benchmarks.record import SPACE, TABLE, every_design
from metasearch.design import Design, knobs
from metasearch.evaluation.difficulty import RaschFit, sigmoid
from metasearch.space import NONE, SLOTS, Factors, Space, load_space
from metasearch.space.space import Module

VALIDATION_ROWS = 120
TEST_ROWS = 2000
BASELINE_TOKENS = 300
LOGISTIC = 1.7  # standard deviations of the normal curve that is closest to the logistic one
KNOB_COST = 0.25  # the standard deviation of a knob's effect on the logarithm of the cost


@dataclass(frozen=True)
class World:
    space: Space
    places: dict[frozenset[tuple[str, str]], int]  # of each design in the arrays, by its factors
    rows: int  # of validation
    outcomes: Callable[[int], list[tuple[float, float]]]  # a design's score and tokens on each of them
    test: np.ndarray  # each design's score on rows that no search meets

    def place(self, design: Design) -> int:
        return self.places[_key(self.space, design)]


@lru_cache(maxsize=1024)
def _key(space: Space, design: Design) -> frozenset[tuple[str, str]]:
    return frozenset(space.factors(design).items())


class Table(NamedTuple):
    space: Space
    designs: list[Factors]
    scores: np.ndarray
    tokens: np.ndarray


@cache
def table() -> Table:
    space = load_space(str(SPACE), "label")
    factors = {space.describe(each): each for each in map(space.factors, every_design(space))}
    with TABLE.open(newline="") as file:
        lines = list(csv.DictReader(file))
    scores = np.array([line["scores"].split() for line in lines], dtype=float)
    tokens = np.array([line["tokens"].split() for line in lines], dtype=float)
    return Table(space, [factors[line["design"]] for line in lines], scores, tokens)


def recorded(seed: int) -> World:
    """Half of the table's rows are the validation rows, and the rest the test."""
    space, designs, scores, tokens = table()
    validation, test = np.array_split(np.random.default_rng(seed).permutation(scores.shape[1]), 2)
    outcomes = np.stack([scores, tokens], axis=2)[:, validation].tolist()
    return World(space, _places(designs), len(validation), outcomes.__getitem__, scores[:, test].mean(axis=1))


class Calibration(NamedTuple):
    """Standard deviations are in log-odds."""

    effects: dict[str, float]  # of the sum of each kind of term in a design's ability
    difficulty: float
    best: float  # the ability of the best design, where the mean difficulty is zero
    shared_luck: float  # the correlation, beyond ability and difficulty, of designs that have the same modules
    cost_slope: float  # the ability that comes with a unit of log cost


@cache
def calibration() -> Calibration:
    _, designs, scores, tokens = table()
    fit = RaschFit([dict(enumerate(row)) for row in scores], scores.shape[1], [None] * len(scores))
    residual = fit.ability - fit.ability.mean()
    effects = {}
    columns = np.zeros((len(designs), 0))
    log_cost = np.log(tokens.mean(axis=1))
    slope = float(np.polyfit(log_cost, residual, 1)[0])
    for kind, terms in _terms(designs).items():  # each kind has what the kinds before it left unexplained
        columns = np.hstack([columns, terms])
        explained = columns @ np.linalg.lstsq(columns, residual, rcond=None)[0]
        effects[kind] = float(explained.std())
        residual = residual - explained
    luck = np.corrcoef(scores - sigmoid(fit.ability[:, None] - fit.difficulty))
    modules = [[design[slot] for slot in SLOTS] for design in designs]
    twins = [luck[a, b] for a, b in combinations(range(len(designs)), 2) if modules[a] == modules[b]]
    shared = float(np.sin(np.pi / 2 * np.mean(twins)))  # from outcomes to the normal draws behind them
    best = float(fit.ability.max() - fit.difficulty.mean())
    return Calibration(effects | {"own": float(residual.std())}, float(fit.difficulty.std()), best, shared, slope)


def simulated(seed: int) -> World:
    """A space shaped like the default one. Each module, knob and pair of modules has an effect drawn at random."""
    space, designs, places, terms = _large_space()
    fitted = calibration()
    rng = np.random.default_rng(seed)
    cost = np.log([space.cost_guess(design) for design in designs])
    cost += terms["knobs"] @ rng.normal(0, KNOB_COST, terms["knobs"].shape[1])
    draws = {kind: matrix @ rng.standard_normal(matrix.shape[1], np.float32) for kind, matrix in terms.items()}
    draws["own"] = rng.normal(size=len(designs))
    share = np.clip(fitted.cost_slope * cost.std() / fitted.effects["modules"], -0.7, 0.7)
    draws["modules"] = share * cost / cost.std() + np.sqrt(1 - share**2) * draws["modules"] / draws["modules"].std()
    ability = np.sum([draw * fitted.effects[kind] / draw.std() for kind, draw in draws.items()], axis=0)
    ability += fitted.best - ability.max()
    difficulty = rng.normal(0, fitted.difficulty, VALIDATION_ROWS)
    module_luck = (
        rng.normal(size=(terms["modules"].shape[1], VALIDATION_ROWS)) * (fitted.shared_luck / len(SLOTS)) ** 0.5
    )

    @cache
    def outcomes(place: int) -> list[tuple[float, float]]:
        own_luck = np.random.default_rng([seed, place]).normal(0, (1 - fitted.shared_luck) ** 0.5, VALIDATION_ROWS)
        luck = LOGISTIC * (terms["modules"][place] @ module_luck + own_luck)
        tokens = round(BASELINE_TOKENS * np.exp(cost[place] - cost[0]))
        return [(float(right), tokens) for right in ability[place] - difficulty > luck]

    levels = np.linspace(ability.min(), ability.max(), 200)
    curve = sigmoid(levels[:, None] - rng.normal(0, fitted.difficulty, TEST_ROWS)).mean(axis=1)
    return World(space, places, VALIDATION_ROWS, outcomes, np.interp(ability, levels, curve))


def _places(designs: Sequence[Factors]) -> dict[frozenset[tuple[str, str]], int]:
    return {frozenset(design.items()): place for place, design in enumerate(designs)}


def _terms(designs: Sequence[Factors]) -> dict[str, np.ndarray]:
    """For each kind of term, which designs have which."""
    modules = [[(slot, design[slot]) for slot in SLOTS] for design in designs]
    named: dict[str, Sequence[Sequence[object]]] = {
        "modules": modules,
        "knobs": [[(d[name.partition(".")[0]], name, d[name]) for name in d if "." in name] for d in designs],
        "pairs": [list(combinations(each, 2)) for each in modules],
    }
    found = {}
    for kind, lists in named.items():
        columns = {term: column for column, term in enumerate(dict.fromkeys(term for each in lists for term in each))}
        found[kind] = np.zeros((len(designs), len(columns)), np.float32)
        for row, each in enumerate(lists):
            found[kind][row, [columns[term] for term in each]] = 1
    return found


@cache
def _large_space() -> tuple[Space, list[Factors], dict[frozenset[tuple[str, str]], int], dict[str, np.ndarray]]:
    """The default space's modules for a task of numbers, with their knobs and costs but no code to speak of."""
    real = load_space(metric="number")
    stubs = []
    settings = {slot: [] if slot == "workflow" else [{slot: NONE}] for slot in SLOTS}
    for slot in SLOTS:
        for name, module in real.modules[slot].items():
            if name == NONE:
                continue
            own = [knob for knob in knobs(module.source) if knob.name.startswith(f"{slot}.")]
            listed = "".join(f", {k.name.partition('.')[2]}: Literal{list(k.choices)} = {k.value!r}" for k in own)
            uses = ", planning, memory, tools" if slot == "workflow" else ""
            source = f"from typing import Literal\ndef {slot}(ctx{listed}): return {name!r}{uses}\n"
            stubs.append(Module(slot, name, source, module.cost))
            choices = product(*([(knob.name, repr(value)) for value in knob.choices] for knob in own))
            settings[slot] += [{slot: name} | dict(choice) for choice in choices]
    space = Space("".join(f"def {slot}(ctx): pass\n" for slot in SLOTS[1:]), stubs, stubs)
    designs = [{k: v for part in parts for k, v in part.items()} for parts in product(*settings.values())]
    baseline = space.factors(space.baseline)
    designs.sort(key=lambda design: design != baseline)  # the baseline goes first
    return space, designs, _places(designs), _terms(designs)
