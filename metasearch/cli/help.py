"""How --help is laid out."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

FIRST_RUN = ("prompt", "model", "meta_model", "budget", "dry_run")
GENERAL = "General"


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_switches(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """An argument's name has its own brackets, to which typer would add more."""
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if each.param_type_name == "argument")]


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_switches(super().get_params(ctx))


class SearchCommand(Command):
    """The flags of a first run come first, and those that any command takes come last."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        first = [each for name in FIRST_RUN for each in parameters if each.name == name]
        for each in parameters:
            if each.param_type_name == "option":
                each.rich_help_panel = "A first run" if each in first else each.rich_help_panel or GENERAL
        others = [each for each in parameters if each not in first]
        return [*first, *sorted(others, key=lambda each: each.rich_help_panel == GENERAL)]


def _without_types_on_switches(parameters: list[Any]) -> list[Any]:
    """A switch takes no value, so it has no type to show."""
    for each in parameters:
        if getattr(each, "is_flag", False):
            each.metavar = ""
    return parameters
