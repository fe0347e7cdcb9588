"""Alembic's entry point. bot0_dagster.db.schema passes in the connection."""

from alembic import context

# Dagster owns the default version table.
context.configure(connection=context.config.attributes["connection"], version_table="ctx0_schema_version")

with context.begin_transaction():
    context.run_migrations()
