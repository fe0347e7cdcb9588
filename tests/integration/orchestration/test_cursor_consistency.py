"""Random sequences of ticks and edits, compared with a model of the trigger's state and status."""

from dagster._core.scheduler.instigation import InstigatorStatus
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from bot0_dagster.common import exact_json
from bot0_dagster.db import database
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.orchestration import naming, storage
from bot0_dagster.services import triggers
from tests.support.in_process import store_trigger

MACHINE_SETTINGS = settings(max_examples=25, stateful_step_count=25)


def test_sensor_cursor_and_status_match_the_row_after_any_operations(deployment):
    mirror = storage.Storage.from_config_value(None, {}).schedule_storage
    states = st.dictionaries(
        st.text("abé", max_size=2), st.integers() | st.text('x"\\', max_size=3), max_size=2
    )

    class SensorMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            database.execute("DELETE FROM ctx0_triggers")
            self.trigger, self.state, self.is_running = store_trigger(), {}, True
            self.stale_record = self.read_sensor()

        def read_sensor(self):
            name = naming.get_sensor_name("watch", self.trigger.id)
            return next(state for state in mirror.all_instigator_state() if state.instigator_name == name)

        def write_sensor(self, record, **data):
            mirror.update_instigator_state(record.with_data(record.instigator_data._replace(**data)))

        @rule()
        def start_tick(self):
            self.stale_record = self.read_sensor()

        @rule(cursor=states)
        def end_tick(self, cursor):
            self.write_sensor(
                self.stale_record, cursor=exact_json.dumps(cursor), last_tick_start_timestamp=1.0
            )

        @rule(state=states)
        def commit_poll(self, state):
            text = exact_json.dumps(state)
            database.execute("UPDATE ctx0_triggers SET state = %(text)s::jsonb", text=text)
            self.state = state

        @rule(state=states | st.none())
        def set_cursor(self, state):
            self.write_sensor(self.read_sensor(), cursor=None if state is None else exact_json.dumps(state))
            self.state = state or {}

        @rule(is_running=st.booleans())
        def set_status_on_stale_record(self, is_running):
            status = InstigatorStatus.RUNNING if is_running else InstigatorStatus.STOPPED
            mirror.update_instigator_state(self.stale_record.with_status(status))
            self.is_running = is_running

        @rule(is_running=st.booleans())
        def pause_or_resume(self, is_running):
            (triggers.resume_trigger if is_running else triggers.pause_trigger)(self.trigger.id)
            self.is_running = is_running

        @invariant()
        def check_sensor_and_row(self):
            record, row = self.read_sensor(), triggers.find_trigger(OPERATOR, "watch")
            assert exact_json.loads(record.instigator_data.cursor) == self.state
            assert record.is_running == self.is_running
            assert exact_json.loads(row.state_text) == self.state
            assert (row.status == "active") == self.is_running

    run_state_machine_as_test(SensorMachine, settings=MACHINE_SETTINGS)
