"""The console's Jinja environment and template filters. Every value is HTML-escaped."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from bot0_dagster.common import durations, exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import escape_non_ascii, format_count, to_storable, truncate_end
from bot0_dagster.config import LOOPBACK, get_settings
from bot0_dagster.models.cron import Cron
from bot0_dagster.models.overview import TriggerListItem
from bot0_dagster.models.source import Source
from bot0_dagster.models.spend import Unit
from bot0_dagster.notifications.rendering import summarize_payload
from bot0_dagster.services import approvals, permission_summary
from bot0_dagster.sources import registry

CONSOLE_DIRECTORY = Path(__file__).parent

_MAX_TEXT_CHARS = 100_000
_MAX_PREVIEW_CHARS = 200
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The statuses, by their CSS class.
_STATUS_CLASSES = {
    "good": ("healthy", "completed", "online", "fired", "approved"),
    "bad": ("failing", "failed", "auto-paused", "broken file", "offline", "daemon offline"),
    "warning": ("held", "waiting", "silent", "warning", "missed", "interrupted", "expired"),
    "busy": ("running", "pending"),
}


def render_page(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    token = getattr(request.state, "token", None)
    # After a server error, the database may be unavailable.
    pending_count = len(approvals.list_approvals(request.state.principal)) if token and status < 500 else 0
    html = _environment.get_template(f"{template}.html").render(
        token=token, pending_count=pending_count, path=request.url.path, **context
    )
    return HTMLResponse(to_storable(html), status, _SECURITY_HEADERS)


def _format_text(value: Json) -> str:
    text = value if isinstance(value, str) else exact_json.dumps(value, indent=2)
    return truncate_end(text, _MAX_TEXT_CHARS)


def _format_ascii_json(value: Json) -> str:
    """For a value to approve: it is never truncated, and can hide no invisible or confusable character."""
    return exact_json.dumps(value, indent=2, ascii_only=True)


def _format_payload_preview(json_prefix: str) -> str:
    """Return a one-line summary of a payload, given its JSON text, which may be truncated."""
    preview = json_prefix
    with suppress(ValueError):
        payload = exact_json.loads(json_prefix)
        if isinstance(payload, dict) and payload.keys() >= {"before", "after"}:
            payload = " → ".join(str(payload[side] or "nothing") for side in ("before", "after"))
        elif isinstance(payload, dict):
            payload = payload.get("title") or payload.get("path") or payload
        preview = " · ".join(line.strip() for line in summarize_payload(payload).split("\n"))
    return preview if len(preview) < _MAX_PREVIEW_CHARS else f"{preview[:_MAX_PREVIEW_CHARS]}…"


def _render_inline_code(text: str) -> Markup:
    """Escape `text`, and turn each span between backticks into a `code` element."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@lru_cache(maxsize=1024)
def _describe_cron(expression: str) -> str:
    return Cron(expression, "UTC").to_english()


def _format_spend(spend: Mapping[Unit, Decimal | int]) -> str:
    return permission_summary.format_spend({unit: Decimal(amount) for unit, amount in spend.items()})


def _get_status_class(status: str) -> str:
    return next((name for name, statuses in _STATUS_CLASSES.items() if status in statuses), "plain")


def _load_source(item: TriggerListItem) -> Source:
    """Return a source of the item's kind, which has no option values."""
    detector = {"kind": item.detector_kind} if item.detector_kind else None
    return registry.load_stored_source({"type": item.type, "detector": detector})


_environment = Environment(
    loader=FileSystemLoader(CONSOLE_DIRECTORY / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "relative_time": lambda timestamp: durations.format_relative_time(timestamp, datetime.now(UTC)),
    "local_time": lambda timestamp: f"{timestamp.astimezone():%a %-d %b %Y, %H:%M:%S %Z}",
    "text": _format_text,
    "ascii_json": _format_ascii_json,
    "ascii": escape_non_ascii,
    "inline_code": _render_inline_code,
    "payload_preview": _format_payload_preview,
    "cron_description": _describe_cron,
    "spend": _format_spend,
    "pluralize": format_count,
    "status_class": _get_status_class,
    "source": _load_source,
}
_environment.globals["get_dagster_url"] = lambda: f"http://{LOOPBACK}:{get_settings().ui_port}"
