"""Queries on the prices that are derived from the costs that servers report."""

from decimal import Decimal
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.principal import OPERATOR


def get_input_rate(model_id: UUID) -> Decimal | None:
    query = "SELECT usd_per_input_token FROM ctx0_reported_prices WHERE id = %(id)s"
    with database.confine(OPERATOR):
        rate: Decimal | None = database.fetch_value(query, id=model_id)
    return rate


def raise_input_rate(model_id: UUID, rate: Decimal) -> None:
    """Keep the highest rate, since a lower one may include a cache discount."""
    with database.confine(OPERATOR):
        database.execute(
            """
            INSERT INTO ctx0_reported_prices AS p VALUES (%(id)s, %(rate)s) ON CONFLICT (id)
            DO UPDATE SET usd_per_input_token = greatest(p.usd_per_input_token, excluded.usd_per_input_token)
            """,
            id=model_id,
            rate=rate,
        )
