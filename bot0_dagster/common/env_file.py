"""Parses `.env` files."""

import io
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from bot0_dagster.common import limits
from bot0_dagster.common.text import read_user_file
from bot0_dagster.errors import Bot0Error

# These names are case-insensitive in `.env`.
SETTING_NAME_PATTERN = re.compile(
    r"(BOT0|COMPOSIO)_\w+|(ANTHROPIC|OPENAI|GOOGLE|GEMINI|OLLAMA)_\w*(API_KEY|BASE_URL)", re.IGNORECASE
)


def read_variables(path: Path, *, skip_invalid_lines: bool = False) -> dict[str, str]:
    """Return the variables of `path`, or none if it is not a file."""
    if not path.is_file():
        return {}
    bindings = list(parse_stream(io.StringIO(read_user_file(path, limits.MB))))
    for binding in bindings:
        if binding.error and not skip_invalid_lines:
            text = binding.original.string
            line_number = binding.original.line + text[: -len(text.lstrip())].count("\n")
            raise Bot0Error(f"Line {line_number} of {path} is not NAME=value. Check its quotes.")
    valid_text = "".join(binding.original.string for binding in bindings if not binding.error)
    values = dotenv_values(stream=io.StringIO(valid_text))
    return {
        name.upper() if SETTING_NAME_PATTERN.fullmatch(name) else name: value or ""
        for name, value in values.items()
    }
