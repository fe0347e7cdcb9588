"""How a trigger responds to an event: with an agent, a command, a notification alone, or an external job."""

from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from bot0_dagster.models.options import Fields, Option, OptionGroup

HistoryLevel = Literal["off", "low", "medium", "high"]

_HISTORY_MESSAGE_COUNTS: dict[HistoryLevel, int] = {"off": 0, "low": 10, "medium": 50, "high": 200}


class AgentResponse(OptionGroup):
    title = "Response"
    kind: ClassVar = "agent"

    response_prompt: Annotated[
        str,
        Option(
            "Respond with an agent. {{event_payload}} is the event.", "TEXT", flag="prompt", is_common=True
        ),
    ] = ""
    response_model: Annotated[
        str | None, Option("The agent's model. Default: BOT0_MODEL.", "PROVIDER:NAME", flag="model")
    ] = None
    history: Annotated[
        HistoryLevel, Option("How many earlier messages the agent sees: 0, 10, 50 or 200.")
    ] = "off"
    temperature: Annotated[
        Decimal | None,
        Field(ge=0),
        Option("The sampling temperature. Default: the provider's.", "N", key="settings.temperature"),
    ] = None
    max_output_tokens: Annotated[
        int | None,
        Field(gt=0),
        Option("Output tokens for one model request.", "N", key="settings.max_tokens"),
    ] = None

    @property
    def history_message_count(self) -> int:
        return _HISTORY_MESSAGE_COUNTS[self.history]


class CommandResponse(OptionGroup):
    title = "Response"
    kind: ClassVar = "command"

    response_command: Annotated[
        str,
        Option(
            "Respond with a shell command. The event is on stdin.",
            "CMD",
            flag="command",
            needs_confirmation=True,
        ),
    ] = ""


class NotifyResponse(OptionGroup):
    """The event itself is the notification."""

    kind: ClassVar = "notify"


class ExternalResponse(OptionGroup):
    title = "Response"
    kind: ClassVar = "external"

    external: Annotated[bool, Option("Leave its events to your own Dagster job.")] = False


type AnyResponse = AgentResponse | CommandResponse | NotifyResponse | ExternalResponse

RESPONSE_CLASSES: tuple[type[AnyResponse], ...] = (
    AgentResponse,
    CommandResponse,
    NotifyResponse,
    ExternalResponse,
)


def select_response_class(fields: Fields) -> type[AnyResponse]:
    if fields.get("external"):
        return ExternalResponse
    if fields.get("response_command"):
        return CommandResponse
    return AgentResponse if fields.get("response_prompt") else NotifyResponse
