"""Runs events that change files, and undoes them."""

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers, undo
from tests.support.in_process import enqueue_events, process_events, store_trigger

LEDGER = b"name,total\r\ncaf\xc3\xa9,3\r\n"


@pytest.fixture
def run_event(deployment, model):
    """Return a function that processes a new event with a script of calls, and returns the event's id."""
    deployment.write_env(**model.settings)
    (deployment.source / "ledger.csv").write_bytes(LEDGER)
    deployment.write_file("source/other.txt", "other\n")

    def process_event(*script, **options):
        if not deployment.run_sql("SELECT 1 FROM ctx0_triggers"):
            store_trigger(response_prompt="Go.", paths=[str(deployment.source)], **options)
        model.script = script
        [event_id] = enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 1)
        process_events()
        return str(event_id)

    return process_event


def read_tree(directory):
    return {
        str(path.relative_to(directory)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def undo_event(event_id, force=False):
    plan = undo.plan_event_undo(OPERATOR, event_id, force)
    undo.apply_undo(plan)
    return [step.conflict for step in plan.steps]


def count_kept_bytes(deployment):
    query = "SELECT coalesce(sum(length(content)), 0) AS total FROM ctx0_file_changes"
    return deployment.run_sql(query)[0]["total"]
