"""The options of the detectors that can render a page in Chromium."""

import shlex
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.options import Option, validate_with
from bot0_dagster.sources.polling.options import StringList
from bot0_dagster.sources.polling.shared.options import UrlSource

if TYPE_CHECKING:
    from bot0_dagster.models.trigger import Trigger

# The number of arguments of each action.
_STEP_ARITIES = {"click": 1, "wait": 1, "fill": 2, "press": 2, "select": 2}


def require_extra(extra: str, *modules: str) -> None:
    """Raise Bot0Error unless `modules`, which the package extra `extra` provides, are installed."""
    if not all(map(find_spec, modules)):
        raise Bot0Error(f"This needs the extra `{extra}`. In bot0's checkout, run: pip install '.[{extra}]'")


def is_file_path(target: str) -> bool:
    return "://" not in target and not target.startswith("${")


def _validate_step(step: str) -> None:
    action, *arguments = shlex.split(step) or [""]
    if _STEP_ARITIES.get(action.lower()) != len(arguments):
        raise ValueError(
            "write click CSS, wait CSS, fill CSS TEXT, press CSS KEY or select CSS OPTION, "
            "with quotes around an argument that has spaces"
        )


class RenderingSource(UrlSource):
    wait_for: Annotated[str, Option("Wait until this element is visible.", "CSS")] = ""
    steps: Annotated[
        StringList,
        validate_with(_validate_step),
        Option(f"First do this: {', '.join(_STEP_ARITIES)}.", "'VERB CSS [VALUE]'", outdates_state=True),
    ] = []
    login: Annotated[str, Option("A login that `bot0 login` saved.", "FILE", is_path_if=is_file_path)] = ""
    cdp: Annotated[str, Option("Use the browser at this address.", "URL")] = ""

    @property
    def parsed_steps(self) -> list[list[str]]:
        """Each step as its action, its selector and any value."""
        return [shlex.split(step) for step in self.steps]

    @property
    def uses_browser(self) -> bool:
        return True

    @property
    def reads_local_files(self) -> bool:
        return bool(self.login)

    def list_templates(self) -> list[str]:
        return [*super().list_templates(), *self.steps, self.cdp]

    def list_referenced_paths(self) -> list[str]:
        return [self.login] if self.login else []

    def get_execution_risk(self) -> str | None:
        if self.reads_local_files or self.cdp:
            return "would use your login, your browser, your screen or a file of yours"
        is_interactive = any(action.lower() != "wait" for action, *_ in self.parsed_steps)
        return "would click or type on the page" if is_interactive else None

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        return "its browser" if self.login or self.cdp else super().get_failover_blocker(trigger)
