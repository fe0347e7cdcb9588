"""The `api` source."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.options import Option
from bot0_dagster.sources.polling.options import StringList
from bot0_dagster.sources.polling.shared.options import ItemIdOptions, JmesPath, UrlSource, require_option

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.poll_context import PollContext

_COMPOSIO_PREFIX = "composio:"


def _serialize_body(value: Json) -> str:
    return value if isinstance(value, str) else exact_json.dumps(value)


class ApiSource(ItemIdOptions, UrlSource):
    kind = "api"
    trigger_type = "cron_api"
    summary = "Fires on each new item of a JSON endpoint or a Composio tool."
    preload_modules = (f"{__package__}.api_detector",)

    url: Annotated[
        StringList,
        Field(min_length=1, max_length=1),
        Option("A JSON endpoint, or composio:TOOL.", "URL", flag="api", key="url", outdates_state=True),
    ]
    items: Annotated[
        JmesPath,
        Option(
            "The items in the response. Default: all of it.", "JMESPATH", outdates_state=True, is_common=True
        ),
    ] = ""
    strategy: Annotated[
        Literal["seen", "cursor", "timestamp", "hash"],
        BeforeValidator(lambda value: str(value).lower()),
        Option("How to recognize a new item.", outdates_state=True),
    ] = "seen"
    time: Annotated[
        JmesPath, Option("An item's time, for the timestamp strategy.", "JMESPATH", outdates_state=True)
    ] = ""
    body: Annotated[
        str,
        BeforeValidator(_serialize_body),
        Option("POST this, or pass it to the Composio tool.", "JSON", outdates_state=True),
    ] = ""
    next: Annotated[JmesPath, Option("The next page's URL or cursor.", "JMESPATH")] = ""
    cursor_param: Annotated[str, Option("The parameter that takes that cursor.", "NAME")] = ""
    page_param: Annotated[str, Option("The parameter that takes a page's number.", "NAME")] = ""
    offset_param: Annotated[str, Option("The parameter that takes an offset.", "NAME")] = ""
    newest_first: Annotated[bool, Option("Stop at a page with nothing new.")] = False
    max_pages: Annotated[int, Field(ge=1), Option("Fail if there are more pages than this.", "N")] = 100

    @property
    def composio_tool(self) -> str | None:
        """The slug of the polled Composio tool, or None for an HTTP endpoint."""
        is_tool = self.target.startswith(_COMPOSIO_PREFIX)
        return self.target.removeprefix(_COMPOSIO_PREFIX).upper() or None if is_tool else None

    def detect_events(self, context: PollContext) -> Json:
        from bot0_dagster.sources.polling.api import api_detector

        return api_detector.detect_items(self, context)

    def list_templates(self) -> list[str]:
        return [*super().list_templates(), self.body]

    def list_http_urls(self) -> list[str]:
        return [] if self.composio_tool else self.url

    def list_composio_tools(self) -> list[str] | None:
        return [self.composio_tool] if self.composio_tool else None

    def list_required_variables(self) -> list[str]:
        return super().list_required_variables() + (["COMPOSIO_API_KEY"] if self.composio_tool else [])

    def get_execution_risk(self) -> str | None:
        return "would send a POST request" if self.body and not self.composio_tool else None

    @model_validator(mode="after")
    def _validate_request(self) -> Self:
        is_object = not self.body or isinstance(exact_json.parse_json(self.body, "body"), dict)
        require_option(is_object, "body", "it must be a JSON object")
        require_option(
            bool(self.time) == (self.strategy == "timestamp"),
            "time",
            "it is required by the strategy timestamp, and allowed only with it",
        )
        require_option(self.next or not self.cursor_param, "cursor_param", "it needs next, the cursor's path")
        given = [name for name in ("page_param", "offset_param", "next") if getattr(self, name)]
        require_option(
            len(given) < 2,
            "page_param",
            f"`page_param`, `offset_param` and `next` are mutually exclusive; got {' and '.join(given)}",
        )
        return self
