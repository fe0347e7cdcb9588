"""Runs Dagster's commands in this process, which has already imported them. `sys.argv` adds options."""

import sys

from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import checks

with checks.check_imports():
    from dagster._cli import main as run_dagster_cli
    from dagster._daemon.cli import main as run_daemon_cli

_LOG_OPTIONS = ("--log-level", "warning")


def run_code_server() -> None:
    sys.argv[1:1] = ["api", "grpc", "--module-name", naming.DEFINITIONS_MODULE, *_LOG_OPTIONS]
    run_dagster_cli()  # type: ignore[no-untyped-call]


def run_dagster_daemon() -> None:
    sys.argv[1:1] = ["run", *_LOG_OPTIONS]
    run_daemon_cli()
