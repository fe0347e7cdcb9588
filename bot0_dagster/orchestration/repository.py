"""A Dagster repository whose sensors and assets track ctx0_triggers without a reload of the code."""

import time
from collections.abc import Callable, Sequence
from typing import override

import dagster as dg

from bot0_dagster.db import served_triggers
from bot0_dagster.db.served_triggers import AssetTrigger, PolledTrigger
from bot0_dagster.orchestration import assets, inbox_sensor, jobs, naming, trigger_sensors
from bot0_dagster.orchestration.compat import code_server
from bot0_dagster.orchestration.compat.definitions import DynamicRepository, DynamicRepositoryData
from bot0_dagster.orchestration.compat.sensor_state import LOOP_SECONDS
from bot0_dagster.services.periodic_task import PeriodicTask
from bot0_dagster.sources.polling.engine import connectivity
from bot0_dagster.system.file_limit import raise_open_file_limit

_MIN_SECONDS_BETWEEN_RELOADS = 1


def build_repository(
    *, on_server_start: Callable[[], None], on_inbox_tick: Callable[[], None]
) -> dg.RepositoryDefinition:
    """`on_server_start` is called only in a code server, and not in a run or a command."""
    data = _TriggerRepositoryData(inbox_sensor.build_inbox_sensor(on_inbox_tick))

    def prepare_server(server: code_server.CodeServer) -> None:
        raise_open_file_limit()
        trigger_sensors.limit_waiting_ticks(server.thread_count)
        on_server_start()
        # A process that polls has to check for a resume from sleep often, to know when it happened.
        functions = [_ChangeNotifier(data, server).notify_if_changed, connectivity.has_just_resumed]
        PeriodicTask(functions, LOOP_SECONDS, topic="triggers", is_quiet=True).start()

    code_server.register_start_hook(prepare_server)
    return DynamicRepository(naming.REPOSITORY, data)


class _TriggerRepositoryData(DynamicRepositoryData):
    def __init__(self, inbox: dg.SensorDefinition) -> None:
        self._inbox = inbox
        self._sensors_by_name = {inbox.name: inbox}
        self._asset_triggers: list[AssetTrigger] = []
        # `refresh_assets` adds the triggers' assets, which a run of `respond` does not need.
        self.assets = [assets.replay]
        self._health_jobs: list[dg.JobDefinition] = []

    @override
    def get_all_sensors(self) -> Sequence[dg.SensorDefinition]:
        triggers = served_triggers.list_polled_triggers()
        sensors = [self._inbox, *map(trigger_sensors.build_trigger_sensor, triggers)]
        # A deleted trigger's sensor is kept, for a tick that has already been requested.
        self._sensors_by_name |= {sensor.name: sensor for sensor in sensors}
        return sensors

    @override
    def has_sensor(self, sensor_name: str) -> bool:
        if sensor_name not in self._sensors_by_name:
            self.get_all_sensors()
        return sensor_name in self._sensors_by_name

    @override
    def get_sensor(self, sensor_name: str) -> dg.SensorDefinition:
        if self.has_sensor(sensor_name):
            return self._sensors_by_name[sensor_name]
        return super().get_sensor(sensor_name)

    @override
    def get_all_jobs(self) -> Sequence[dg.JobDefinition]:
        return [jobs.respond, assets.build_replay_job(), *self._health_jobs]

    @override
    def get_job(self, job_name: str) -> dg.JobDefinition:
        if job_name == naming.HEALTH_JOB:
            self.refresh_assets()
        return super().get_job(job_name)

    def refresh_assets(self) -> list[AssetTrigger]:
        """Rebuild the triggers' assets if the triggers have changed, and return those triggers."""
        triggers = served_triggers.list_asset_triggers()
        if triggers != self._asset_triggers:
            trigger_assets = assets.build_trigger_assets(triggers)
            self._health_jobs = [assets.build_health_job(trigger_assets)] if triggers else []
            self._asset_triggers, self.assets = triggers, [assets.replay, *trigger_assets]
        return triggers


class _ChangeNotifier:
    def __init__(self, data: _TriggerRepositoryData, server: code_server.CodeServer) -> None:
        self._data, self._server = data, server
        self._last_triggers: tuple[list[AssetTrigger], list[PolledTrigger]] | None = None

    def notify_if_changed(self) -> None:
        triggers = self._data.refresh_assets(), served_triggers.list_polled_triggers()
        if triggers != self._last_triggers:
            self._last_triggers = triggers
            self._server.invalidate_definitions()
            time.sleep(_MIN_SECONDS_BETWEEN_RELOADS)
