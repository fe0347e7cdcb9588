"""Users and API tokens, as the CLI and the API return them."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID


@dataclass(frozen=True, kw_only=True)
class UserIdentity:
    id: UUID
    name: str


@dataclass(frozen=True, kw_only=True)
class UserSummary(UserIdentity):
    # The number of triggers that the user owns.
    triggers: int


@dataclass(frozen=True, kw_only=True)
class ApiToken:
    """An API token without its secret value."""

    id: UUID
    label: str
    created_at: datetime
    last_used_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class CreatedApiToken(ApiToken):
    """A new API token. `token` is not stored, so it is returned only once."""

    token: str
