"""The `page` source, and its `browser` variant."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.options import Option
from bot0_dagster.sources.polling.browser.options import RenderingSource, require_extra
from bot0_dagster.sources.polling.options import StringList
from bot0_dagster.sources.polling.shared.options import UrlSource, require_option
from bot0_dagster.sources.polling.shared.text_options import TextOptions

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.poll_context import PollContext


class PageSource(TextOptions, UrlSource):
    kind = "page"
    trigger_type = "cron_dom0"
    summary = "Fires when the text of a web page changes, or a number on it meets a condition."
    preload_modules = (f"{__package__}.page_detector",)

    url: Annotated[
        StringList,
        Field(min_length=1, max_length=1),
        Option("A web page.", "URL", flag="page", key="url", outdates_state=True),
    ]
    attribute: Annotated[str, Option("Watch this attribute, not the text.", "NAME", outdates_state=True)] = ""
    gone: Annotated[bool, Option("Fire once on a 404 or 410.")] = False

    def detect_events(self, context: PollContext) -> Json:
        from bot0_dagster.sources.polling.page import page_detector

        return page_detector.detect_changes(self, context, lambda: page_detector.fetch_page(self))

    @model_validator(mode="after")
    def _validate_selector(self) -> Self:
        # The browser also accepts Playwright's extensions to CSS.
        is_valid = not self.selector or self.uses_browser or _is_css_selector(self.selector)
        require_option(is_valid, "selector", "it is not a CSS selector")
        require_option(self.selector or not self.attribute, "attribute", "it needs a selector")
        require_option(
            self.selector or not self.has_number_condition, "selector", "a condition on a number needs one"
        )
        return self


class BrowserSource(PageSource, RenderingSource):
    kind = "browser"
    summary = "Like `page`, but renders the page in Chromium first."

    def detect_events(self, context: PollContext) -> Json:
        from bot0_dagster.sources.polling.page import page_detector

        require_extra("browser", "playwright")
        return page_detector.detect_changes(self, context, lambda: page_detector.render_page(self, context))


def _is_css_selector(text: str) -> bool:
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        LexborHTMLParser("").css(text)
    except SelectolaxError:
        return False
    return True
