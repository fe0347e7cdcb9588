"""Generates the reference pages of the commands, the trigger options and the settings."""

import typer

from bot0_dagster.cli.main import app
from bot0_dagster.config import VARIABLES
from bot0_dagster.sources import registry
from tests.support.deployment import CHECKOUT

DIRECTORY = CHECKOUT / "docs" / "reference"

COMMANDS_INTRODUCTION = """\
# Commands

A command that fails prints one line and exits non-zero. Without a terminal, a command that would prompt needs
`--yes`. [Trigger options](options.md) lists the options by source. This page is generated from `--help`.
"""
OPTIONS_INTRODUCTION = """\
# Trigger options

Each option has a flag for `bot0 deploy` and `bot0 edit`, a key in an [agent file](agent-files.md), and a
field in the [API](api.md) and [MCP](../how-to/mcp-and-chat.md). A dot separates nested keys and fields.
A flag with `...` can be repeated. A change to an option marked † needs a confirmation. Agentmd's format has
some [other defaults and keys](agent-files.md#keys). This page is generated from the declarations.
"""
SETTINGS_INTRODUCTION = """\
# Settings

Settings come from the environment, and then from `.env` in the workspace, which is re-read when it changes.
A variable marked † keeps the value that `bot0 up` started with. No detection script gets a secret one.
[Operate bot0](../how-to/operations.md#settings) covers invalid values, proxies and certificates.
This page is generated from the declarations.
"""


def render_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def iter_command_sections(group, prefix=""):
    group_context = group.context_class(group)
    for name in group.list_commands(group_context):
        command, path = group.get_command(group_context, name), prefix + name
        context = command.context_class(
            command, info_name=f"bot0 {path}", terminal_width=110, help_option_names=[]
        )
        yield f"## {path}\n\n```\n{command.get_help(context)}\n```\n"
        if hasattr(command, "commands"):
            yield from iter_command_sections(command, f"{path} ")


def render_commands():
    return "\n".join([COMMANDS_INTRODUCTION, *iter_command_sections(typer.main.get_command(app))])


def render_option_table(declarations):
    rows = [
        [
            f"`{f'{item.flag} {item.metavar}'.rstrip(' .')}{'...' * item.is_repeatable}`"
            + " †" * item.option.needs_confirmation,
            f"`{item.key}`",
            f"`{'.'.join(filter(None, [item.parent, item.name]))}`",
            item.describe(),
        ]
        for item in declarations
        if item.flag
    ]
    return render_table(["Flag", "File key", "API field", "Meaning"], rows)


def render_options():
    sections, common = [OPTIONS_INTRODUCTION, "## Every trigger\n"], {}
    for item in registry.list_declarations():
        if not registry.list_kinds_with(item):
            common.setdefault(item.group.title, []).append(item)
    for title, declarations in common.items():
        sections += [f"### {title}\n", render_option_table(declarations)]
    sections.append("## Sources\n")
    for source in registry.list_source_classes():
        sections.append(f"### {source.kind}\n\n{source.summary}\n")
        if declarations := source.get_declarations().values():
            sections.append(render_option_table(declarations))
    return "\n".join(sections)


def render_settings():
    rows = [
        [f"`{item.name}`" + " †" * item.is_startup, item.default, "Yes" * item.is_secret, item.help]
        for item in VARIABLES
    ]
    return f"{SETTINGS_INTRODUCTION}\n{render_table(['Variable', 'Default', 'Secret', 'Meaning'], rows)}"


RENDERERS = {"commands.md": render_commands, "options.md": render_options, "settings.md": render_settings}

if __name__ == "__main__":
    for name, render_page in RENDERERS.items():
        (DIRECTORY / name).write_text(render_page())
