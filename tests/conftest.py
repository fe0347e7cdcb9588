import os
import shutil
from contextlib import chdir

import pytest
from hypothesis import settings
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from bot0_dagster.common import network_environment
from bot0_dagster.config import resolve_directories
from bot0_dagster.db import daemons
from tests.support.composio import Composio
from tests.support.deployment import Deployment, is_bot0_variable
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import Model, Server

pytest_plugins = ["tests.support.agent_runs", "tests.support.undo"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class SharedDeployment(Deployment):
    """Reuses its connections, since opening one costs more than most tests' queries."""

    def __init__(self, root):
        super().__init__(root)
        self.pool = ConnectionPool(
            lambda: self.database_url,
            kwargs={"autocommit": True, "row_factory": dict_row},
            check=ConnectionPool.check_connection,
            min_size=0,
            max_size=4,
            open=True,
        )

    def open_connection(self):
        return self.pool.connection()


@pytest.fixture(scope="session", autouse=True)
def shared_deployment(tmp_path_factory):
    """The home and workspace of this process, so that no test can touch a developer's own."""
    deployment = SharedDeployment(tmp_path_factory.mktemp("deployment"))
    with deployment.pool, pytest.MonkeyPatch.context() as patch:
        for name in filter(is_bot0_variable, list(os.environ)):
            patch.delenv(name)
        patch.setenv("BOT0_HOME", str(deployment.home))
        patch.setenv("BOT0_PORT", str(deployment.port))
        with chdir(deployment.workspace):
            resolve_directories()
        yield deployment


@pytest.fixture(autouse=True)
def restore_network_variables():
    """Loading a `.env` exports its proxies, which would send the requests of later tests to a closed port."""
    names = (*network_environment.VARIABLES, network_environment.EXPORT_RECORD)
    original = {name: os.environ[name] for name in names if name in os.environ}
    yield
    for name in names:
        os.environ.pop(name, None)
    os.environ.update(original)


@pytest.fixture
def deployment(shared_deployment):
    """An empty workspace and a real, empty database, with nothing else running."""
    daemons.get_local_daemon()
    tables = (
        "notifications",
        "agent_file_errors",
        "proposals",
        "sessions",
        "triggers",
        "spend",
        "circuit_breakers",
        "reported_prices",
        "composio_instances",
        "composio_subscription",
    )
    shared_deployment.run_sql("; ".join(f"DELETE FROM ctx0_{table}" for table in tables))
    for path in shared_deployment.workspace.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    shared_deployment.source.mkdir(parents=True)
    shared_deployment.add_items()
    return shared_deployment


@pytest.fixture
def new_deployment(tmp_path):
    """A home that has never been used."""
    return Deployment(tmp_path)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def model():
    with Model() as running:
        yield running


@pytest.fixture
def agent(deployment, model):
    """Return a function that processes one event with these tool calls, and returns the tools' results."""
    deployment.write_env(**model.settings)

    def run(*script, **options):
        deployment.run_sql("DELETE FROM ctx0_triggers")
        model.script = script
        enqueue_events(store_trigger(response_prompt="Act on {{event_payload}}", **options), "an event")
        process_events()
        return model.results

    return run


@pytest.fixture(scope="module")
def gateway(shared_deployment):
    """The address of `bot0 gateway`, running alone on the `deployment` fixture's home."""
    daemons.get_local_daemon()
    shared_deployment.write_env()
    with shared_deployment.run_gateway() as url:
        yield url


@pytest.fixture
def composio(deployment):
    with Composio() as running:
        deployment.write_env(**running.settings)
        yield running


@pytest.fixture
def tab():
    """A page in real Chromium."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=offline) as browser,
    ):
        yield browser.new_page()
