"""What a run says of itself before its first design: its models, its limits, and how well its judge agrees."""

from dataclasses import asdict

from rich.console import Console

from metasearch.display.terminal import one_line, show_fields, text
from metasearch.evaluation.agreement import Agreement
from metasearch.loop.run_models import Models
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits
from metasearch.models.endpoint import Endpoint
from metasearch.models.role_options import short_name
from metasearch.models.weights import DEFAULT_REPO
from metasearch.wording import ceilings, count, dollars, duration, judge_agreement, tolerance_in_words

SHOWN_DISAGREEMENTS = 5
WEAK_KAPPA = 0.6
UNCHECKED = ", unchecked. To compare it with people's marks, pass --judge-marks."


def show_settings(out: Console, settings: Settings, models: Models, limits: Limits) -> None:
    fields: dict[str, object] = {
        "Model": _model(models.executor) + _for_program(settings),
        "Roles": "\n".join(_role(role, endpoint) for role, endpoint in models.roles.items()),
        "Meta": _meta_model(settings, models),
        "Embeds": models.embedder and _model(models.embedder),
        "Judge": models.judge and _model(models.judge) + ("" if settings.judge_marks else UNCHECKED),
        "Cluster": settings.cluster != "none" and settings.cluster,
        "Limits": _limits(limits),
        "Goal": _goal(settings.tolerance_in_points),
        "Ceiling": ceilings({"max_cost": settings.ceilings.usd, "max_latency": settings.ceilings.seconds}),
    }
    show_fields(out, fields)


def show_agreement(out: Console, agreement: Agreement) -> None:
    too_strict = sum(each.people_passed for each in agreement.differences)
    too_lenient = len(agreement.differences) - too_strict
    errors = f"It passes {too_lenient} that they failed, and fails {too_strict} that they passed."
    show_fields(out, {"Checked": f"{judge_agreement(asdict(agreement))} {errors}"})
    for each in agreement.differences[:SHOWN_DISAGREEMENTS]:
        verdicts = "people pass it and the judge fails it" if each.people_passed else "only the judge passes it"
        show_fields(out, {"Differs": one_line(f"{each.place}: {verdicts}: {each.reply!r} {each.reason}", 300)})
    if further := [each.place for each in agreement.differences[SHOWN_DISAGREEMENTS:]]:
        show_fields(out, {"Differs": one_line(f"also {', '.join(further)}", 300)})
    if agreement.is_above_chance and agreement.kappa < WEAK_KAPPA:
        warning = "That is weak agreement, so a gain may only please the judge. Make the --rubric more precise."
        show_fields(out, {"Note": text(warning, "yellow")})


def _for_program(settings: Settings) -> str:
    program = settings.task.program
    if not program:
        return ""
    return ", in place of the program's own" if program.model_stands_in else ", the first that the program asks for"


def _goal(tolerance: float | None) -> str:
    return "" if tolerance is None else f"the lowest cost that loses at most {tolerance_in_words(tolerance)}"


def _limits(limits: Limits) -> str:
    parts = []
    if limits.usd is not None:
        parts.append(dollars(limits.usd))
    if limits.seconds:
        parts.append(duration(limits.seconds))
    if limits.tokens:
        parts.append(count(limits.tokens, "token"))
    if limits.designs:
        parts.append(count(limits.designs, "design"))
    return ", ".join(parts)


def _meta_model(settings: Settings, models: Models) -> str:
    if not models.meta:
        return ""
    name = "the same model" if models.meta is models.executor else _model(models.meta)
    if models.meta.embedded and settings.strategy == "mcts" and not settings.comparison:
        return f"{name}, which only rewrites instructions; --meta-model adds code writing"
    return name


def _role(role: str, endpoint: Endpoint) -> str:
    return _model(endpoint) if role == short_name(endpoint.name) else f"{role}: {_model(endpoint)}"


def _model(endpoint: Endpoint) -> str:
    if endpoint.embedded and endpoint.name == "local":
        return f"local ({DEFAULT_REPO.partition('/')[2]} on this machine, free)"
    if endpoint.embedded:
        return endpoint.name
    price = "free" if endpoint.free else f"${endpoint.price[0]:g} in, ${endpoint.price[1]:g} out per million tokens"
    return f"{endpoint.name} ({price})"
