"""Finds a workspace's agent files, and the scripts and MCP servers that they refer to."""

import json
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache, reduce
from pathlib import Path

from bot0_dagster.agent_files import frontmatter
from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import read_user_file
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models import syntax
from bot0_dagster.models.agent_file import AGENTS_DIRECTORY, CONFIG_DIRECTORY, normalize_name
from bot0_dagster.sources import registry

MEMORY_SUFFIX = ".memory.md"
MCP_SERVERS_FILE = CONFIG_DIRECTORY / "mcp-servers.json"


def list_agent_files(workspace: Path) -> list[Path]:
    return sorted(filter(_is_agent_file, (workspace / AGENTS_DIRECTORY).glob("*.[mM][dD]")))


def find_agent_file(workspace: Path, name: str) -> Path | None:
    name = normalize_name(name)
    return next((path for path in list_agent_files(workspace) if normalize_name(path.stem) == name), None)


def list_case_variants(path: Path) -> list[str]:
    """Return the file names in the directory of `path` that equal its name if case is ignored."""
    return sorted(_group_by_lowercase(path.parent, path.parent.stat().st_mtime_ns)[path.name.lower()])


@lru_cache(maxsize=10_000)
def list_script_references(path: Path, text: str) -> list[str]:
    """Return the script paths in the agent file `text`, even if it is invalid in other ways.

    The result is cached, since each attempt that writes a file calls this for every agent file.
    """
    return select_script_references(frontmatter.split_document(path, text).values)


def select_script_references(values: dict[Json, Json]) -> list[str]:
    """Return the path in each key of the frontmatter `values` whose option is the text of a file."""
    scripts = [
        script
        for declaration in registry.list_declarations()
        if declaration.option.syntax is syntax.FILE_CONTENT
        for script in reduce(_select_values, declaration.key.split("."), [values])
    ]
    paths = [script for script in scripts if not isinstance(script, dict)] + _select_values(scripts, "path")
    return [str(script_path) for script_path in paths if script_path]


def read_mcp_servers(workspace: Path) -> dict[str, Json]:
    """Return the entries of the workspace's mcp-servers.json by name."""
    if not (path := workspace / MCP_SERVERS_FILE).is_file():
        return {}
    try:
        servers = json.loads(read_user_file(path, limits.MB))
        return dict(servers.get("mcpServers", servers))
    except (ValueError, AttributeError, TypeError) as error:
        raise Bot0Error(f"{path} is not a JSON object of servers: {error}.") from None


def _is_agent_file(path: Path) -> bool:
    name = path.name.lower()
    if name != "readme.md":
        return not (name.startswith(".") or name.endswith(MEMORY_SUFFIX))
    # A README is documentation, unless it is the export of a trigger with that name.
    with suppress(Bot0Error):
        return "dialect" in frontmatter.read_document(path).values
    return False


def _select_values(mappings: list[Json], key: str) -> list[Json]:
    """Return the value of `key`, in any case, from each item of `mappings` that is a mapping."""
    items = (item for mapping in mappings if isinstance(mapping, dict) for item in mapping.items())
    return [value for name, value in items if str(name).lower() == key]


@lru_cache(maxsize=4)
def _group_by_lowercase(directory: Path, _modified_at: int) -> defaultdict[str, set[str]]:
    """The cache lists `directory` once for all of its files."""
    names = defaultdict(set)
    for path in directory.iterdir():
        names[path.name.lower()].add(path.name)
    return names
