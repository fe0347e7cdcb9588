"""Declares the processes that the supervisor runs."""

from functools import partial

from bot0_dagster.config import LOOPBACK, Settings
from bot0_dagster.orchestration import run_pipe
from bot0_dagster.runtime import socket_directory
from bot0_dagster.runtime.cluster import Address, Cluster
from bot0_dagster.runtime.managed_process import ProcessSpec

_CODE_SERVER_THREADS = 320


def list_process_specs(settings: Settings, cluster: Cluster, with_ui: bool) -> list[ProcessSpec]:
    code_server = ProcessSpec(
        "daemon",
        "bot0_dagster.orchestration.compat.commands:run_code_server",
        ["--socket", str(cluster.socket_path), "--max-workers", str(_CODE_SERVER_THREADS)],
        is_ready=partial(socket_directory.is_listening, cluster.socket_path),
    )
    workers = ProcessSpec(
        "workers",
        "bot0_dagster.orchestration.worker_pool:serve_runs",
        is_ready=run_pipe.has_reader,
        stops_gracefully=True,
    )
    maintenance = ProcessSpec("maintenance", "bot0_dagster.runtime.maintenance.process:run_maintenance")
    dagster_daemon = ProcessSpec(
        "dagster-daemon",
        "bot0_dagster.orchestration.compat.commands:run_dagster_daemon",
        should_run=lambda: cluster.is_leader,
        dependencies=[code_server, workers],
        reads_locations=True,
    )
    gateway = ProcessSpec(
        "gateway",
        "bot0_dagster.web.server:serve_gateway",
        is_ready=Address(settings.host, settings.port).is_listening,
    )
    webserver = ProcessSpec(
        "dagster-webserver",
        "bot0_dagster.web.dagster_ui:serve_dagster_ui",
        is_ready=Address(LOOPBACK, settings.ui_port).is_listening,
        dependencies=[code_server],
        reads_locations=True,
    )
    return [code_server, workers, maintenance, dagster_daemon, gateway, *([webserver] if with_ui else [])]
