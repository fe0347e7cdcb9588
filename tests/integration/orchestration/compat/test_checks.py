"""A change of Dagster's private API fails the import of the module that depends on it."""

import runpy

import dagster as dg
import pytest
from dagster._core.storage import tags
from dagster._daemon import sensor as sensor_daemon
from dagster._grpc import impl, server
from dagster_postgres import PostgresRunStorage, PostgresScheduleStorage

from bot0_dagster.orchestration import compat
from bot0_dagster.orchestration.compat import storage
from bot0_dagster.orchestration.compat.checks import IncompatibleDagsterError


def execute_module(name):
    runpy.run_path(f"{compat.__path__[0]}/{name}.py")


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("launcher", tags, "GRPC_INFO_TAG"),
        ("code_server", server, "add_DagsterApiServicer_to_server"),
        ("definitions", dg.RepositoryDefinition, "asset_graph"),
        ("sensor_state", dg.SensorEvaluationContext, "log_key"),
    ],
)
def test_removed_name_fails_the_import(monkeypatch, module, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(IncompatibleDagsterError, match=rf"Dagster {dg.__version__} has changed .*{name}"):
        execute_module(module)


@pytest.mark.parametrize(
    ("module", "owner", "name"),
    [
        ("runs", impl, "core_execute_run"),
        ("sensor_state", PostgresScheduleStorage, "update_instigator_state"),
        ("launcher", dg.DefaultRunLauncher, "terminate"),
    ],
)
def test_changed_parameters_fail_the_import(monkeypatch, module, owner, name):
    monkeypatch.setattr(owner, name, lambda self, renamed: None, raising=False)
    with pytest.raises(IncompatibleDagsterError, match=r"takes \['self', 'renamed'\]"):
        execute_module(module)


def test_changed_sensor_loop_interval_fails_the_import(monkeypatch):
    monkeypatch.setattr(sensor_daemon, "MIN_INTERVAL_LOOP_TIME", 30)
    with pytest.raises(IncompatibleDagsterError, match="the sensor loop takes 30 s"):
        execute_module("sensor_state")


def test_storage_that_assigns_no_engine_fails_its_construction(monkeypatch):
    monkeypatch.setattr(PostgresRunStorage, "__init__", lambda self, **options: None)
    with pytest.raises(IncompatibleDagsterError, match="no longer assigns _engine"):
        storage.RunStorage()
