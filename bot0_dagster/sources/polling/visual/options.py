"""The `visual` source."""

import re
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from bot0_dagster.common.exact_json import Json
from bot0_dagster.config import get_settings
from bot0_dagster.models.options import Option
from bot0_dagster.sources.polling.browser.options import RenderingSource, is_file_path, require_extra
from bot0_dagster.sources.polling.options import StringList
from bot0_dagster.sources.polling.shared.options import LOCAL_BLOCKER, is_web_url, require_option
from bot0_dagster.sources.polling.shared.text_options import TextOptions
from bot0_dagster.sources.polling.visual.boxes import BOX_PATTERN, parse_box

if TYPE_CHECKING:
    from bot0_dagster.models.trigger import Trigger
    from bot0_dagster.sources.polling.poll_context import PollContext

_SCREEN = "screen"


def _is_image_path(target: str) -> bool:
    return target != _SCREEN and is_file_path(target)


class VisualSource(TextOptions, RenderingSource):
    kind = "visual"
    summary = "Fires when an image, a rendered page or the screen changes."

    url: Annotated[
        StringList,
        Field(min_length=1, max_length=1),
        Option(
            "An image or page to capture.",
            "URL|FILE|screen",
            flag="visual",
            key="url",
            outdates_state=True,
            is_path_if=_is_image_path,
        ),
    ]
    region: Annotated[
        str,
        Field(pattern=f"^({BOX_PATTERN})?$"),
        Option("Watch only this region.", "X,Y,W,H", outdates_state=True),
    ] = ""
    masks: Annotated[
        StringList, Option("A region whose changes do not count.", "X,Y,W,H|CSS", outdates_state=True)
    ] = []
    threshold: Annotated[
        float | None,
        Field(ge=0, lt=100),
        Option("The share of the area that must change. Default: 30 pixels.", "PERCENT"),
    ] = None
    label: Annotated[
        str, Option("Find this by OCR, and watch the text beside it.", "TEXT", outdates_state=True)
    ] = ""

    @property
    def is_screen(self) -> bool:
        return self.target == _SCREEN

    @property
    def mask_selectors(self) -> list[str]:
        return [mask for mask in self.masks if not parse_box(mask)]

    @property
    def uses_browser(self) -> bool:
        is_image = re.search(r"(?i)\.(png|jpe?g|gif|webp)$", self.target.partition("?")[0])
        return is_web_url(self.target) and not is_image

    @property
    def reads_local_files(self) -> bool:
        return super().reads_local_files or not is_web_url(self.target)

    def detect_events(self, context: PollContext) -> Json:
        require_extra("visual", "PIL", "playwright", "pytesseract")
        from bot0_dagster.sources.polling.visual import visual_detector

        return visual_detector.detect_changes(self, context)

    def build_environment(self) -> dict[str, str]:
        return get_settings().get_variables(("DISPLAY", "XAUTHORITY")) if self.is_screen else {}

    def list_http_urls(self) -> list[str]:
        return list(filter(is_web_url, self.url))

    def list_referenced_paths(self) -> list[str]:
        return [*filter(_is_image_path, self.url), *super().list_referenced_paths()]

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        return super().get_failover_blocker(trigger) if is_web_url(self.target) else LOCAL_BLOCKER

    @model_validator(mode="after")
    def _validate_capture(self) -> Self:
        has_text_filter = self.keywords or self.regex or self.exclude or self.ignore
        require_option(self.label or not has_text_filter, "label", "text filters need one")
        require_option(
            self.label or not self.has_number_condition, "label", "a condition on a number needs one"
        )
        needs_page = self.selector or self.wait_for or self.steps or self.login or self.mask_selectors
        require_option(self.uses_browser or not needs_page, "url", "CSS and steps need a page")
        return self
