"""The flags that are generated from the option declarations."""

import shlex
from uuid import UUID

import pytest
import typer

from bot0_dagster.cli import options
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources import registry

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.command(cls=options.build_command_class(registry.list_declarations))
def parse_flags(context: typer.Context):
    """Return the fields that the flags set. `context.obj` is the kind of the trigger being edited, if any."""
    source_class = options.select_source_class(
        context, context.obj and registry.get_source_class(context.obj)
    )
    with options.parse_options(context, source_class) as fields:
        if not context.obj:
            registry.parse_definition(fields | {"name": "a", "cwd": "/", "target_daemon_id": UUID(int=0)})
        return fields


COMMAND = typer.main.get_command(app)


def parse_command_line(command_line, edited_kind=None):
    return COMMAND.main(shlex.split(command_line), standalone_mode=False, obj=edited_kind)


@pytest.mark.parametrize(
    ("command_line", "edited_kind", "expected_kind"),
    [
        ("--notify --cron @daily", None, "schedule"),
        ("--notify --cron @daily --feed http://a", None, "feed"),
        ("--notify --cron @daily --page http://a --browser", None, "browser"),
        ("--notify --watch /a", None, "watch"),
        ("--notify --scheme GitHub", None, "webhook"),
        ("--cron @daily", "feed", "feed"),
        ("--cron @daily --api http://a", "feed", "api"),
        ("--page http://b", "browser", "browser"),
        ("--page http://b --no-browser", "browser", "page"),
        ("--browser", "page", "browser"),
    ],
)
def test_the_flags_select_the_kind(command_line, edited_kind, expected_kind):
    assert registry.get_kind(parse_command_line(command_line, edited_kind)) == expected_kind


def test_a_variadic_flag_takes_the_arguments_after_it():
    fields = parse_command_line("--feed http://a http://b --notify --cron @daily")
    assert fields["detector"]["url"] == ["http://a", "http://b"]


def test_only_the_given_flags_set_fields():
    assert parse_command_line("--no-tools --allow-host ''", "manual") == {
        "type": "manual",
        "tools": False,
        "allow_hosts": [],
    }


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("--feed http://a --page http://b", "Give one of --feed and --page"),
        ("--feed http://a --browser", "--browser is for page, not for feed"),
        ("--cron @daily --debounce 1s", "--debounce is for watch, not for schedule"),
        ("--cron @daily --prompt two words", "Unexpected 'words'"),
        ("--feed http://a --notify", "A feed trigger needs --cron"),
        ("--cron @daily --notify --token-budget many", "Bad --token-budget: Input should be a valid integer"),
        ("--cron @daily --notify --budget ''", "Bad --budget"),
    ],
)
def test_an_error_names_the_flag(command_line, cause):
    with pytest.raises(Bot0Error, match=cause):
        parse_command_line(command_line)


def test_help_lists_every_flag():
    words = COMMAND.get_help(typer.Context(COMMAND)).split()
    assert {item.flag for item in registry.list_declarations() if item.flag} <= {*words}
