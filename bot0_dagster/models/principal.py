"""The user on whose behalf a service runs."""

from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True)
class Principal:
    """`user_id` is None for the operator at this machine, to whom row-level security does not apply."""

    user_id: UUID | None


OPERATOR = Principal(None)
