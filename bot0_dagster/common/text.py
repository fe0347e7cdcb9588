"""Helpers for text that bot0 reads, shows and stores."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, quote_plus

from bot0_dagster.common.limits import MB
from bot0_dagster.errors import Bot0Error

REPLACEMENT = "\ufffd"
# Postgres text holds neither NUL nor half of a surrogate pair.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# A shorter value would match ordinary words and numbers.
MIN_SECRET_CHARS = 6


def to_storable(text: str) -> str:
    """Replace the characters that Postgres cannot store, and append a note if there were any."""
    clean, replaced = UNSTORABLE.subn(REPLACEMENT, text)
    return f"{clean} [{describe_replacements(replaced)}]" if replaced else clean


def describe_replacements(replaced: int) -> str:
    return f"{format_count(replaced, 'character')} that Postgres cannot store replaced with U+FFFD"


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also where it is escaped for a URL, JSON or Python."""
    for secret in secrets:
        if len(secret) >= MIN_SECRET_CHARS:
            for spelling in (
                secret,
                quote(secret),
                quote_plus(secret),
                json.dumps(secret)[1:-1],
                repr(secret)[1:-1],
            ):
                text = text.replace(spelling, "[secret]")
    return text


def truncate_end(text: str, limit: int) -> str:
    """Return the first `limit` characters of `text`, with a marker if it was longer."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [truncated: {len(text) - limit:,} more characters]"


def truncate_start(text: str, limit: int) -> str:
    """Return the last `limit` characters of `text`, with a marker if it was longer."""
    if len(text) <= limit:
        return text
    return f"[truncated: {len(text) - limit:,} earlier characters] …{text[-limit:]}"


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def escape_non_ascii(text: str) -> str:
    return re.sub(r"[^ -~\t\n]", lambda match: match[0].encode("unicode_escape").decode(), text)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def read_user_file(path: Path, limit: int) -> str:
    """Return the UTF-8 text of `path`, of at most `limit` characters, with no BOM and with LF line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        text = "\x00"
    except OSError as error:
        raise Bot0Error(f"Cannot read {path}: {error.strerror}.") from error
    if "\x00" in text:
        raise Bot0Error(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > limit:
        raise Bot0Error(f"{path} is over the limit of {limit // MB} MB.")
    return text


def expand_user_path(base: Path, typed: str) -> Path:
    """Resolve `typed` against `base`, expanding `~`. The `~` of an unknown user is left unchanged."""
    return base / os.path.expanduser(typed)  # noqa: PTH111 (Path would raise)
