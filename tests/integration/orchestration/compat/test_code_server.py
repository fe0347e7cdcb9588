"""The wrapper around Dagster's servicer, through a real gRPC server."""

import logging
import os
import tempfile
import threading
from types import SimpleNamespace
from uuid import uuid4

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.utils import FuturesAwareThreadPoolExecutor
from dagster._grpc import server as server_module
from dagster._grpc.client import DagsterGrpcClient
from dagster._grpc.types import ExecuteExternalJobArgs

from bot0_dagster.orchestration import run_pipe
from bot0_dagster.orchestration.compat import code_server


@pytest.fixture
def grpc_server(instance, monkeypatch):
    # The teardown then removes the hook.
    name = "add_DagsterApiServicer_to_server"
    monkeypatch.setattr(server_module, name, getattr(server_module, name))
    wrappers = []
    code_server.register_start_hook(wrappers.append)
    termination, logger, executor = threading.Event(), logging.getLogger(), FuturesAwareThreadPoolExecutor(7)
    servicer = server_module.DagsterApiServer(termination, logger, executor, instance_ref=instance.get_ref())
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        path = f"{directory}/grpc.sock"
        server = server_module.DagsterGrpcServer(termination, servicer, logger, executor, socket=path)
        server.server.start()
        [wrapper] = wrappers
        yield SimpleNamespace(wrapper=wrapper, client=DagsterGrpcClient(socket=path))
        server.server.stop(grace=None).wait()
    termination.set()
    servicer.cleanup()


@pytest.fixture
def pipe_fd(deployment):
    descriptor = run_pipe.create_pipe()
    yield descriptor
    os.close(descriptor)


def test_hook_receives_the_thread_count(grpc_server):
    assert grpc_server.wrapper.thread_count == 7


def test_server_id_changes_only_when_the_definitions_are_invalidated(grpc_server):
    first_id = grpc_server.client.get_server_id()
    assert grpc_server.client.get_server_id() == first_id
    grpc_server.wrapper.invalidate_definitions()
    assert grpc_server.client.get_server_id() != first_id


def test_other_methods_reach_dagsters_servicer(grpc_server):
    assert grpc_server.client.ping("hello")["echo"] == "hello"


def test_started_run_goes_to_the_worker_pool(grpc_server, instance, pipe_fd):
    run_id = str(uuid4())
    origin = RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("bot0"), "bot0"), "respond")
    arguments = ExecuteExternalJobArgs(job_origin=origin, run_id=run_id, instance_ref=instance.get_ref())
    reply = grpc_server.client.start_run(arguments)
    assert dg.deserialize_value(reply).success
    assert run_pipe.receive_run_id(pipe_fd) == run_id
