"""Mirrors a trigger's row as the record in which Dagster keeps a sensor's cursor, status and last tick.

Nothing is copied, so the two cannot diverge: reads are built from the row, and users' writes go to it.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import override
from uuid import UUID

import dagster as dg

from bot0_dagster.db import served_triggers
from bot0_dagster.db.served_triggers import SensorState
from bot0_dagster.models.state import State
from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import checks
from bot0_dagster.services import triggers
from bot0_dagster.sources.polling.engine import admission

with checks.check_imports():
    from dagster._core.definitions.run_request import InstigatorType
    from dagster._core.definitions.sensor_definition import SensorType
    from dagster._core.remote_origin import (
        RegisteredCodeLocationOrigin,
        RemoteInstigatorOrigin,
        RemoteRepositoryOrigin,
    )
    from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, SensorInstigatorData
    from dagster._daemon.sensor import MIN_INTERVAL_LOOP_TIME
    from dagster_postgres import PostgresScheduleStorage

checks.require_attributes(dg.SensorEvaluationContext, "log_key")
checks.require_attributes(SensorInstigatorData, "last_tick_timestamp", "last_tick_start_timestamp")

# The interval at which Dagster's daemon looks for sensors to tick.
LOOP_SECONDS = 5
if MIN_INTERVAL_LOOP_TIME != LOOP_SECONDS:
    raise checks.IncompatibleDagsterError(
        f"the sensor loop takes {MIN_INTERVAL_LOOP_TIME} s, not {LOOP_SECONDS}"
    )
# A trigger is reported as due this much early, and its tick waits for the exact time.
LEAD_SECONDS = LOOP_SECONDS + 1

DIGEST_PREFIX = "md5:"
# A preview returns this cursor, so that committing the preview's result changes nothing.
PREVIEW_CURSOR = "(a preview: there is nothing to commit)"


class _UnmodifiedCursor(str):
    """A cursor that a read returned. Dagster writes whole records, so writing this back is not an edit."""


@dataclass(frozen=True)
class _Sensor:
    trigger_id: UUID
    origin: RemoteInstigatorOrigin


_sensors_by_selector_id: dict[str, _Sensor] = {}


@checks.check_overrides
class _MirroredState(InstigatorState):
    @property
    @override
    def selector_id(self) -> str:
        """Cache the hash, which the daemon reads for every sensor in every iteration."""
        return _get_selector_id(self.origin)


@checks.check_overrides
class MirroredScheduleStorage(PostgresScheduleStorage):
    @override
    def all_instigator_state(
        self,
        repository_origin_id: str | None = None,
        repository_selector_id: str | None = None,
        instigator_type: InstigatorType | None = None,
        instigator_statuses: set[InstigatorStatus] | None = None,
    ) -> Sequence[InstigatorState]:
        stored_states = super().all_instigator_state(
            repository_origin_id, repository_selector_id, instigator_type, instigator_statuses
        )
        if instigator_type not in (None, InstigatorType.SENSOR):
            return stored_states
        # The daemon selects the sensors to tick from this list, so a poll that is not admitted gets no tick.
        admitted_ids = admission.list_admitted_ids(LEAD_SECONDS)
        mirrored_states = (
            _build_state(_get_sensor(row.target_daemon_id, row.name, row.id), row, row.id in admitted_ids)
            for row in served_triggers.list_sensor_states()
            if repository_selector_id in (None, _get_repository_selector_id(row.target_daemon_id))
        )
        return [
            *stored_states,
            *(
                state
                for state in mirrored_states
                if not instigator_statuses or state.status in instigator_statuses
            ),
        ]

    @override
    def get_instigator_state(self, origin_id: str, selector_id: str) -> InstigatorState | None:
        if selector_id not in _sensors_by_selector_id:
            if stored_state := super().get_instigator_state(origin_id, selector_id):
                return stored_state
            self.all_instigator_state()
        if sensor := _sensors_by_selector_id.get(selector_id):
            return _build_state(sensor, served_triggers.get_sensor_state(sensor.trigger_id))
        return None

    @override
    def add_instigator_state(self, state: InstigatorState) -> InstigatorState:
        # A trigger's sensor lacks a state only if the trigger has just been deleted.
        return state if _is_mirrored(state) else super().add_instigator_state(state)

    @override
    def update_instigator_state(self, state: InstigatorState) -> InstigatorState:
        if not _is_mirrored(state):
            return super().update_instigator_state(state)
        data, sensor = state.sensor_instigator_data, _sensors_by_selector_id.get(state.selector_id)
        # A read omits this timestamp and only the daemon sets it, so a write without it is a user's.
        if sensor and data and data.last_tick_start_timestamp is None:
            _apply_user_edit(sensor.trigger_id, data.cursor, state.is_running)
        return state


def format_cursor(row: SensorState) -> str:
    return row.state_text or f"{DIGEST_PREFIX}{row.state_digest} ({row.state_bytes:,} bytes)"


def is_preview(context: dg.SensorEvaluationContext) -> bool:
    """The log key of a real tick ends with the tick's id, and that of a preview with a timestamp."""
    return not (context.log_key and context.log_key[-1].isdecimal())


def _apply_user_edit(trigger_id: UUID, cursor: str | None, is_running: bool) -> None:
    """A user edits either the status or the cursor, and Dagster writes the other back unchanged."""
    if isinstance(cursor, _UnmodifiedCursor):
        (triggers.resume_trigger if is_running else triggers.pause_trigger)(trigger_id)
    elif not (cursor and cursor.strip()):
        triggers.reset_state(trigger_id)
    elif cursor != PREVIEW_CURSOR:
        row = served_triggers.get_sensor_state(trigger_id)
        if not row or cursor != format_cursor(row):
            triggers.set_state(trigger_id, State.parse(cursor, "The cursor"))


def _build_state(sensor: _Sensor, row: SensorState | None, is_admitted: bool = True) -> InstigatorState:
    """Place the last tick one interval before the next poll is due, so that each tick is a poll."""
    seconds_until_tick = row.due_in - LEAD_SECONDS if row else LOOP_SECONDS
    if not is_admitted:
        seconds_until_tick = max(seconds_until_tick, LOOP_SECONDS)
    data = SensorInstigatorData(
        last_tick_timestamp=time.time() + seconds_until_tick - LOOP_SECONDS,
        min_interval=LOOP_SECONDS,
        cursor=_UnmodifiedCursor(format_cursor(row) if row else ""),
        sensor_type=SensorType.STANDARD,
    )
    status = InstigatorStatus.DECLARED_IN_CODE if row and row.is_active else InstigatorStatus.STOPPED
    return _MirroredState(sensor.origin, InstigatorType.SENSOR, status, data)


@cache
def _get_repository_origin(daemon_id: UUID) -> RemoteRepositoryOrigin:
    location_origin = RegisteredCodeLocationOrigin(naming.get_location_name(daemon_id))
    return RemoteRepositoryOrigin(location_origin, naming.REPOSITORY)


@cache
def _get_repository_selector_id(daemon_id: UUID) -> str:
    return _get_repository_origin(daemon_id).get_selector_id()


@cache
def _get_sensor(daemon_id: UUID, trigger_name: str, trigger_id: UUID) -> _Sensor:
    """Also register the sensor under its selector id, which is a hash and cannot be reversed."""
    sensor_name = naming.get_sensor_name(trigger_name, trigger_id)
    sensor = _Sensor(trigger_id, RemoteInstigatorOrigin(_get_repository_origin(daemon_id), sensor_name))
    _sensors_by_selector_id[_get_selector_id(sensor.origin)] = sensor
    return sensor


@cache
def _get_selector_id(origin: RemoteInstigatorOrigin) -> str:
    return origin.get_selector().get_id()


def _is_mirrored(state: InstigatorState) -> bool:
    return naming.is_trigger_sensor(state.origin.location_name, state.instigator_name)
