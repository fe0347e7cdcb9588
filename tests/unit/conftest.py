import psycopg
import pytest


@pytest.fixture(autouse=True)
def forbid_postgres(monkeypatch):
    def fail_connection(*_, **__):
        pytest.fail("A unit test connected to Postgres. Move it to tests/integration.")

    monkeypatch.setattr(psycopg.Connection, "connect", fail_connection)
