"""The part of a trigger that only an agent file can define."""

import re
import unicodedata
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from bot0_dagster.config import get_settings
from bot0_dagster.models.options import Fields

AGENTS_DIRECTORY = "agents"
CONFIG_DIRECTORY = Path(AGENTS_DIRECTORY, "_config")
OUTPUT_DIRECTORY = "output"

DEFAULT_MAX_AGENT_DEPTH = 3

VARIABLE_PATTERN = re.compile(r"\$\{(?P<variable>[A-Za-z_]\w*)\}")
SNIPPET_PATTERN = re.compile(r"!`(?P<command>[^`\n]+)`")
# The one common snippet that is known to read no file and to load no code.
DATE_COMMAND_PATTERN = re.compile(r"\s*date\b[^$;|&<>]*")


class AgentFile(BaseModel):
    """Stored as ctx0_triggers.agent_file."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    path: str
    # `agentmd` has Agentmd's defaults and prompt substitutions. `bot0` behaves like a deployed trigger.
    dialect: Literal["agentmd", "bot0"] = "agentmd"
    title: str = ""
    icon: str = ""
    enabled: bool = True

    # These are not options, since they would let any API client send a key of .env to a host of its choice.
    base_url: str | None = None
    api_key_env: str | None = None
    stream_usage: bool = True

    input: str | None = None
    aliases: dict[str, str] = {}
    alias_notes: dict[str, str] = {}
    skip_while_waiting: bool = True
    max_agent_depth: int = DEFAULT_MAX_AGENT_DEPTH

    def to_fields(self) -> Fields:
        return dict(vars(self))


def normalize_name(stem: str) -> str:
    """Return the trigger name of the agent file whose name, without its suffix, is `stem`."""
    return unicodedata.normalize("NFC", stem).strip().lower()


def get_referenced_variables(text: str) -> dict[str, str]:
    """Return the value of each `${NAME}` in `text` that is set."""
    return get_settings().get_variables(VARIABLE_PATTERN.findall(text))


def expand_variables(text: str) -> str:
    """Replace each `${NAME}` in `text` that is set with its value."""
    return VARIABLE_PATTERN.sub(
        lambda match: get_settings().get_variable(match["variable"]) or match[0], text
    )
