"""The interface between the gateway's intake and a source that receives HTTP deliveries."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.config import get_settings
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.source import PushedSource
from bot0_dagster.sources.webhook.delivery import Delivery, HookResponse

PATH_PREFIX = "/hooks/"
NO_PUBLIC_URL_WARNING = (
    "External senders cannot reach it, since BOT0_PUBLIC_URL is not set. Point a tunnel at BOT0_HOOKS_PORT "
    "and set BOT0_PUBLIC_URL to its address, or poll the source instead with `bot0 deploy`."
)


@dataclass(frozen=True)
class RoutedEvent:
    event: NewEvent
    # The triggers that receive the event, each with its payload filter.
    filters_by_trigger_id: Mapping[UUID, str]


class Hook(ABC):
    """An endpoint under `/hooks/`. One instance serves one batch of deliveries, inside its transaction."""

    def __init__(self, secrets: list[str], trigger_id: UUID | None = None) -> None:
        """A delivery may use any of `secrets`. If `trigger_id` is given, refusals are recorded on it."""
        self.secrets, self.trigger_id = secrets, trigger_id

    @abstractmethod
    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        """Return whether the raw body was sent by a holder of `secret`."""

    @abstractmethod
    def read_delivery(self, delivery: Delivery) -> RoutedEvent | HookResponse:
        """Return the event of a verified `delivery`, or the response if it has no event."""


class HookSource(PushedSource):
    """A source whose events arrive at the gateway."""

    @classmethod
    @abstractmethod
    def find_hooks(cls, names: Collection[str]) -> Mapping[str, Hook]:
        """Return the hook for each of `names`, the paths after `/hooks/`, that belongs to this kind."""


def build_hook_url(name: str | UUID) -> str:
    return f"{get_settings().hooks_url}{PATH_PREFIX}{name}"
