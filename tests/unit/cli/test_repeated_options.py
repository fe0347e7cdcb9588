import pytest
import typer

from bot0_dagster.cli.main import app
from bot0_dagster.errors import Bot0Error


def list_single_value_options(command, path=()):
    context = command.context_class(command)
    for parameter in command.get_params(context):
        if parameter.param_type_name == "option" and not (parameter.multiple or parameter.is_flag):
            yield [*path, parameter.opts[0]]
    for name in command.list_commands(context) if hasattr(command, "commands") else ():
        yield from list_single_value_options(command.get_command(context, name), (*path, name))


def test_every_single_value_option_of_every_command_rejects_a_second_value():
    root = typer.main.get_command(app)
    options = list(list_single_value_options(root))
    assert ["native", "create", "--slug"] in options
    for *path, flag in options:
        with pytest.raises(Bot0Error, match=f"^{flag} is given 2 times"):
            root.make_context("bot0", [*path, flag, "a", flag, "b"])
