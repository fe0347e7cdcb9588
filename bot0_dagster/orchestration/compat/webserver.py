"""Builds the ASGI application of Dagster's UI. The `dagster-webserver` command takes no middleware."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from starlette.types import ASGIApp

from bot0_dagster.orchestration.compat import checks

with checks.check_imports():
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import WorkspaceFileTarget
    from dagster._utils.log import configure_loggers
    from dagster_webserver.app import create_app_from_workspace_process_context
    from dagster_webserver.cli import (
        DEFAULT_DB_STATEMENT_TIMEOUT,
        DEFAULT_POOL_MAX_OVERFLOW,
        DEFAULT_POOL_RECYCLE,
    )

checks.require_attributes(dg.DagsterInstance, "optimize_for_webserver")
checks.require_parameters(WorkspaceProcessContext, "instance", "workspace_load_target", "version")


@contextmanager
def open_app() -> Iterator[ASGIApp]:
    """Yield the application for the instance in DAGSTER_HOME and the current directory's workspace.yaml."""
    configure_loggers(log_level="WARNING")
    with dg.DagsterInstance.get() as instance:
        instance.optimize_for_webserver(
            DEFAULT_DB_STATEMENT_TIMEOUT, DEFAULT_POOL_RECYCLE, DEFAULT_POOL_MAX_OVERFLOW
        )
        target = WorkspaceFileTarget(paths=["workspace.yaml"])
        with WorkspaceProcessContext(instance, target, version=dg.__version__) as context:
            yield create_app_from_workspace_process_context(context)
