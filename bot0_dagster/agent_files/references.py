"""Checks that the tools, skills, agents and MCP servers that an agent file names exist in the workspace."""

from collections.abc import Iterator
from pathlib import Path

from bot0_dagster.agent_files import discovery
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.agent_file import AGENTS_DIRECTORY, CONFIG_DIRECTORY
from bot0_dagster.models.options import Fields

_FILE_TEMPLATES = {
    "custom_tools": f"{CONFIG_DIRECTORY}/tools/{{}}.py",
    "skills": f"{CONFIG_DIRECTORY}/skills/{{}}/SKILL.md",
    "agents": f"{AGENTS_DIRECTORY}/{{}}.md",
}


def find_problems(fields: Fields, workspace: Path) -> Iterator[tuple[str, str]]:
    """Yield a field's name and a warning for each reference in the unvalidated `fields` that is broken."""
    for field, template in _FILE_TEMPLATES.items():
        for file_name in map(template.format, _get_strings(fields, field)):
            if not (workspace / file_name).is_file():
                yield field, f"{file_name} does not exist."
    for path in _get_strings(fields, "watch_paths"):
        if "*" in (relative_path := path.removeprefix(f"{workspace}/")):
            yield "watch_paths", f"{relative_path} is taken as a name. Put patterns in filters.include."
    if server_names := _get_strings(fields, "mcp_configs"):
        try:
            servers = discovery.read_mcp_servers(workspace)
        except Bot0Error as error:
            yield "mcp_configs", str(error)
        else:
            missing = (name for name in server_names if name not in servers)
            yield from (("mcp_configs", f"{discovery.MCP_SERVERS_FILE} has no {name}.") for name in missing)


def _get_strings(fields: Fields, name: str) -> list[str]:
    values = fields.get(name)
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []
