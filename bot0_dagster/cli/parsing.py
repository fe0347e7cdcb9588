"""Command-line parsing rules that apply to every command."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from bot0_dagster.errors import Bot0Error


class StrictGroup(TyperGroup):
    """Rejects a repeated single-value option, of which Typer would keep only the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _reject_repeated_options(self, ctx, args)
        return super().parse_args(ctx, args)


def _reject_repeated_options(command: Any, context: Any, arguments: list[str]) -> None:
    """Check the options of `command` in `arguments`, and then those of its subcommand."""
    _, remaining, parameters = command.make_parser(context).parse_args(list(arguments))
    for parameter, occurrences in Counter(parameters).items():
        if occurrences > 1 and isinstance(parameter, TyperOption) and _is_single_valued(parameter):
            names = " or ".join([*parameter.opts, *parameter.secondary_opts])
            raise Bot0Error(f"{names} is given {occurrences} times, and can be given only once.")
    if (
        remaining
        and isinstance(command, TyperGroup)
        and (child := command.get_command(context, remaining[0]))
    ):
        child_context = child.context_class(child, context, remaining[0], **child.context_settings)
        _reject_repeated_options(child, child_context, remaining[1:])


def _is_single_valued(option: TyperOption) -> bool:
    """A flag without a negative form, such as --yes, loses nothing when it is repeated."""
    return not option.multiple and bool(option.secondary_opts or not option.is_flag)
