"""The Postgres role under which row-level security applies."""

from typing import Any

import psycopg
from psycopg import sql

from bot0_dagster.errors import DatabaseUnavailableError

_ROLE_QUERY = """
    SELECT name, current_schema AS schema, current_user AS owner, r.oid IS NOT NULL AS exists,
           pg_has_role(r.oid, CASE WHEN current_setting('server_version_num')::int >= 160000
                                   THEN 'SET' ELSE 'MEMBER' END) AS usable
    FROM (SELECT ('bot0_api_' || current_database())::name AS name) AS expected
    LEFT JOIN pg_roles r ON r.rolname = name
"""
_UNGRANTED_TABLES_QUERY = """
    SELECT relname FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relrowsecurity
        AND (relname = 'users' OR starts_with(relname, 'ctx0_'))
        AND NOT has_table_privilege(%s, oid, 'DELETE')
"""


def ensure_role(connection: psycopg.Connection[Any]) -> str:
    """Create the role and its grants if they are missing. Return its name.

    Roles are global to a server, so the name includes the database's.
    """
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('role', 0))")
        [status] = connection.execute(_ROLE_QUERY).fetchall()
        role, owner, schema = (sql.Identifier(status[key]) for key in ("name", "owner", "schema"))
        statements = [] if status["exists"] else [sql.SQL("CREATE ROLE {} NOLOGIN").format(role)]
        statements += [] if status["usable"] else [sql.SQL("GRANT {} TO {}").format(role, owner)]
        try:
            for statement in statements:
                connection.execute(statement)
        except psycopg.errors.InsufficientPrivilege:
            script = "; ".join(statement.as_string() for statement in statements)
            raise DatabaseUnavailableError(
                f"The API needs a role. Have the database's admin run: {script}"
            ) from None
        if tables := [
            sql.Identifier(row["relname"])
            for row in connection.execute(_UNGRANTED_TABLES_QUERY, [status["name"]])
        ]:
            grants = sql.SQL(
                "GRANT USAGE ON SCHEMA {0} TO {1}; GRANT SELECT, INSERT, UPDATE, DELETE ON {2} TO {1}"
            )
            connection.execute(grants.format(schema, role, sql.SQL(", ").join(tables)))
    return str(status["name"])
