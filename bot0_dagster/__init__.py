"""bot0 wakes an AI agent when something changes."""

from importlib import import_module
from pathlib import Path
from typing import Any

# Symlinks to top-level files of the checkout. The wheel contains copies.
PACKAGE_DATA = Path(__file__).parent / "shipped"


def __getattr__(name: str) -> Any:
    """Dagster is slow to import, so these load on first use."""
    if name in ("trigger_sensor", "TriggerEvent"):
        return getattr(import_module("bot0_dagster.orchestration.external"), name)
    raise AttributeError(name)
