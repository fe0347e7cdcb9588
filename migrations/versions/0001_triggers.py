"""Users, daemons, schedules, triggers, polls, events, sessions, tool calls, memory, spend and the outbox."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.get_bind().exec_driver_sql(Path(__file__).with_suffix(".sql").read_text())
