"""Wraps the gRPC servicer of the code server that loads bot0's definitions, whichever command started it.

A code server first loads the definitions, and then registers its servicer with gRPC. Dagster offers no hook
between the two, so the registering function is replaced. No other kind of process calls that function.
"""

import uuid
from collections.abc import Callable
from typing import Any

import dagster as dg

from bot0_dagster.orchestration import run_pipe
from bot0_dagster.orchestration.compat import checks

with checks.check_imports():
    from dagster._grpc import server as server_module
    from dagster._grpc.__generated__.dagster_api_pb2 import (
        Empty,
        GetServerIdReply,
        StartRunReply,
        StartRunRequest,
    )
    from dagster._grpc.__generated__.dagster_api_pb2_grpc import add_DagsterApiServicer_to_server
    from dagster._grpc.server import DagsterApiServer
    from dagster._grpc.types import ExecuteExternalJobArgs, StartRunResult

checks.require_attributes(server_module, "add_DagsterApiServicer_to_server")
checks.require_attributes(DagsterApiServer, "GetServerId", "StartRun")
checks.require_attributes(StartRunResult, "success", "message", "serializable_error_info")


class CodeServer:
    """Handles two gRPC methods itself, and delegates the others to Dagster's servicer."""

    def __init__(self, servicer: DagsterApiServer) -> None:
        checks.require_attributes(servicer, "_server_threadpool_executor")
        self._servicer = servicer
        self.thread_count: int = servicer._server_threadpool_executor.max_workers
        self.invalidate_definitions()

    def __getattr__(self, name: str) -> object:
        return getattr(self._servicer, name)

    def invalidate_definitions(self) -> None:
        """Change the server id. The daemon and the webserver poll it, and then list the definitions again."""
        self._server_id = str(uuid.uuid4())

    def GetServerId(self, _request: Empty, _context: object) -> GetServerIdReply:
        return GetServerIdReply(server_id=self._server_id)

    def StartRun(self, request: StartRunRequest, context: Any) -> StartRunReply:
        """Prefer the worker pool for a run that arrives by gRPC, as those from other machines do."""
        run = dg.deserialize_value(request.serialized_execute_run_args, ExecuteExternalJobArgs)
        if not run_pipe.submit_run(run.job_origin.job_name, run.run_id):
            return self._servicer.StartRun(request, context)
        result = StartRunResult(success=True, message=None, serializable_error_info=None)
        return StartRunReply(serialized_start_run_result=dg.serialize_value(result))


def register_start_hook(on_start: Callable[[CodeServer], None]) -> None:
    """If this process is a code server, call `on_start` just before it accepts requests."""

    def register_servicer(servicer: DagsterApiServer, grpc_server: object) -> None:
        code_server = CodeServer(servicer)
        on_start(code_server)
        add_DagsterApiServicer_to_server(code_server, grpc_server)  # type: ignore[no-untyped-call]

    server_module.add_DagsterApiServicer_to_server = register_servicer  # type: ignore[attr-defined]
