"""The objects of Composio's API.

Catalogue entries reach users and scripts whole, so they stay dictionaries, of which bot0 reads the keys
declared here. The other objects can hold credentials, so only the declared fields are copied from them.
"""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

from bot0_dagster.common.exact_json import Json


class ToolkitEntry(TypedDict):
    slug: str


class TriggerTypeEntry(TypedDict):
    slug: str
    name: NotRequired[str]
    # How Composio detects the event: "poll" or "webhook".
    type: NotRequired[str]
    description: NotRequired[str]
    instructions: NotRequired[str]
    toolkit: NotRequired[ToolkitEntry]
    # The JSON Schema of an instance's config.
    config: NotRequired[Json]


class ToolEntry(TypedDict):
    slug: str
    description: NotRequired[str]
    tags: NotRequired[list[str]]
    is_deprecated: NotRequired[bool]
    # The JSON Schema of the tool's arguments.
    input_parameters: NotRequired[Json]


@dataclass(frozen=True, kw_only=True)
class AccountToolkit:
    slug: str | None


@dataclass(frozen=True, kw_only=True)
class ConnectedAccount:
    id: str
    status: str | None
    status_reason: str | None
    toolkit: AccountToolkit


@dataclass(frozen=True, kw_only=True)
class AccountLink:
    """The page at which a person finishes connecting an account."""

    redirect_url: str | None
    connected_account_id: str | None
    expires_at: str | None


@dataclass(frozen=True, kw_only=True)
class RemoteInstance:
    """A trigger instance as Composio reports it."""

    # The id that V1 payloads use.
    uuid: str | None
    account_id: str | None
    config: dict[str, Json]
    is_disabled: bool


@dataclass(frozen=True, kw_only=True)
class Subscription:
    """Where Composio delivers a project's webhooks."""

    id: str
    url: str
    enabled_events: list[str]
