"""Queries on the memory that a trigger's agent keeps between events."""

from uuid import UUID

from bot0_dagster.db import database


def read_section(trigger_id: UUID, section: str) -> str | None:
    content: str | None = database.fetch_value(
        "SELECT content FROM ctx0_memory WHERE trigger_id = %(id)s AND section = %(section)s",
        id=trigger_id,
        section=section,
    )
    return content


def write_section(
    trigger_id: UUID, section: str, content: str, *, append: bool, has_local_data: bool = False
) -> None:
    database.execute(
        """
        INSERT INTO ctx0_memory AS m (user_id, trigger_id, section, content, has_local_data)
        SELECT user_id, id, %(section)s, %(content)s, %(has_local_data)s FROM ctx0_triggers WHERE id = %(id)s
        ON CONFLICT (trigger_id, section) DO UPDATE
        SET content = CASE WHEN %(append)s THEN m.content || E'\\n' ELSE '' END || excluded.content
        """,
        id=trigger_id,
        section=section,
        content=content,
        append=append,
        has_local_data=has_local_data,
    )


def has_tainted_section_names(trigger_id: UUID) -> bool:
    """Return whether any of the trigger's sections was named by an attempt that had read local data."""
    query = "SELECT bool_or(has_local_data) FROM ctx0_memory WHERE trigger_id = %(id)s"
    return bool(database.fetch_value(query, id=trigger_id))


def count_chars(trigger_id: UUID) -> int:
    """Return the total length of a trigger's sections."""
    query = "SELECT coalesce(sum(length(content)), 0) FROM ctx0_memory WHERE trigger_id = %(id)s"
    return int(database.fetch_value(query, id=trigger_id))
