import pytest
import typer

from bot0_dagster.cli import main


@pytest.mark.parametrize("module_name", main.COMMANDS_BY_MODULE)
def test_the_table_lists_each_command_of_a_module(module_name):
    assert set(main.load_group(module_name).commands) == set(main.COMMANDS_BY_MODULE[module_name])


def test_a_misspelled_command_gets_a_suggestion():
    with pytest.raises(typer.TyperException, match="Did you mean 'approvals'"):
        main.app(["aprovals"], standalone_mode=False)
