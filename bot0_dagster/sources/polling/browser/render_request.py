"""What a poll asks of the browser, and the settings with which the browser starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bot0_dagster.common.exact_json import Json

BROWSER_SETTINGS = ("BOT0_BROWSER", "BOT0_BROWSER_SANDBOX")
# Marks the elements that the selector matched, since a selector may use Playwright's extensions to CSS.
SELECTED_ATTRIBUTE = "data-bot0-chosen"


@dataclass(frozen=True, kw_only=True)
class Capture:
    """What to return of a rendered page: its HTML, or with `is_screenshot` a PNG."""

    selector: str
    is_screenshot: bool = False
    mask_selectors: list[str] = field(default_factory=list)
    # Add the class `line-through` to each element that is styled so.
    marks_strikethrough: bool = False


@dataclass(frozen=True, kw_only=True)
class RenderRequest:
    """The options of one page load, with their variables expanded."""

    url: str
    headers: dict[str, str]
    steps: list[list[str]]
    wait_for: str
    cdp_url: str
    # Playwright's cookies and local storage, from `bot0 login`.
    storage_state: Json
    timeout_seconds: float
    capture: Capture

    @classmethod
    def from_json(cls, values: dict[str, Json]) -> RenderRequest:
        return replace(cls(**values), capture=Capture(**values["capture"]))


def is_browser_sandboxed(env: Mapping[str, str]) -> bool:
    """Return whether Chromium runs in its own sandbox, which does not work for root."""
    return os.geteuid() != 0 and env.get("BOT0_BROWSER_SANDBOX", "").lower() != "off"
