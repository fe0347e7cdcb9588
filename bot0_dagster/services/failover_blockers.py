"""Whether a trigger can leave its daemon, and whether this daemon has what the trigger needs."""

import re
import shutil
from contextlib import suppress
from urllib.parse import urlsplit

from bot0_dagster.config import get_settings
from bot0_dagster.errors import NoModelError
from bot0_dagster.models.hosts import is_loopback_host
from bot0_dagster.models.providers import get_response_model
from bot0_dagster.models.response import AgentResponse, CommandResponse
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME, Definition, Trigger

_SHELL_VARIABLES = {"IFS", "OLDPWD", "PPID", "PWD", "RANDOM", "SECONDS", "UID"}
_SHELL_KEYWORDS = {"case", "cd", "exec", "export", "for", "if", "read", "set", "until", "while"}


def get_failover_blocker(trigger: Trigger, workspace: str | None) -> str | None:
    """Return what binds `trigger` to its daemon, whose workspace is `workspace`, or None if it can move."""
    permissions = trigger.permissions
    if trigger.failover is False:
        return "--no-failover"
    if _needs_agents_directory(trigger):
        return "its file"
    if trigger.cwd != workspace:
        return "its working directory"
    if permissions.paths or permissions.read_only_paths:
        return "its paths"
    if any(map(_is_local_server, permissions.mcp_servers.values())):
        return "a local file, program or server"
    if blocker := trigger.source.get_failover_blocker(trigger):
        return blocker
    # A command can compute a local path, which would refer to different files on another machine.
    if isinstance(trigger.response, CommandResponse) and not trigger.failover:
        return "its script or command, which moves only with --failover"
    return None


def has_requirements(definition: Definition, home_model: str | None) -> bool:
    """Return whether this daemon has the variables, program and model that `definition` needs.

    `home_model` is the default model of the daemon that it was deployed to.
    """
    if not all(map(get_settings().get_variable, _list_required_variables(definition))):
        return False
    match definition.response:
        case CommandResponse(response_command=command):
            return _has_program(command)
        case AgentResponse(response_model=explicit_model):
            try:
                model = str(get_response_model(definition))
            except NoModelError:
                return False
            return bool(explicit_model) or model == home_model
    return True


def _needs_agents_directory(trigger: Trigger) -> bool:
    """An exported file adds nothing to its row, so that trigger can move as it could before the export."""
    if trigger.name == CHAT_TRIGGER_NAME or trigger.permissions.uses_config_directory:
        return True
    file = trigger.file
    return bool(trigger.permissions.agents or (file and (file.dialect == "agentmd" or file.aliases)))


def _list_required_variables(definition: Definition) -> set[str]:
    permissions = definition.permissions
    names = {*definition.source.list_required_variables(), *(item.variable for item in permissions.bindings)}
    # The variable of an MCP server's token follows its URL.
    names |= {word for server in permissions.mcp_servers.values() for word in server.split()[1:]}
    if permissions.toolkit:
        names.add("COMPOSIO_API_KEY")
    if isinstance(definition.response, CommandResponse):
        names |= _list_command_variables(definition.response.response_command)
    return names


def _list_command_variables(command: str) -> set[str]:
    """Return the uppercase variables that the shell `command` reads without assigning them."""
    assigned = {*re.findall(r"(\w+)=(?!\"?\$\{?\1\b)", command), *_SHELL_VARIABLES}
    return {*re.findall(r"\$\{?([A-Z][A-Z0-9_]*)", command)} - assigned


def _has_program(command: str) -> bool:
    """Return False if `command` starts with a program that is not installed here."""
    match = re.match(r"\s*([\w./-]+)(\s|$)", command)
    return not match or match[1] in _SHELL_KEYWORDS or "./" in match[1] or bool(shutil.which(match[1]))


def _is_local_server(server: str) -> bool:
    """Return whether the MCP `server` is a command or a loopback URL."""
    if not server.lower().startswith(("http://", "https://")):
        return not server.startswith("${")
    with suppress(ValueError):
        return is_loopback_host(urlsplit(server.split()[0]).hostname or "")
    return False
