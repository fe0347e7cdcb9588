"""The `feed` source."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.options import Option
from bot0_dagster.models.source import Source
from bot0_dagster.sources.polling.options import StringList
from bot0_dagster.sources.polling.shared.options import ItemIdOptions, UrlSource

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.poll_context import PollContext


class FeedSource(ItemIdOptions, UrlSource):
    kind = "feed"
    summary = "Fires on each new entry of RSS, Atom or JSON feeds."
    preload_modules = (f"{__package__}.feed_detector",)

    url: Annotated[
        StringList,
        Field(min_length=1, max_length=200),
        Option(
            "RSS, Atom or JSON feeds.",
            "URL...",
            flag="feed",
            key="url",
            is_variadic=True,
            outdates_state=True,
        ),
    ]

    def detect_events(self, context: PollContext) -> Json:
        from bot0_dagster.sources.polling.feed import feed_detector

        return feed_detector.detect_entries(self, context)

    def needs_reseed(self, previous: Source) -> bool:
        """Each feed has its own checkpoint, so adding or removing a URL keeps the state."""
        return not (isinstance(previous, FeedSource) and previous.id == self.id)
