"""The trigger that `bot0 up --demo` deploys. It needs no key and no network."""

import shlex
import sys

from bot0_dagster import PACKAGE_DATA
from bot0_dagster.db import triggers
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.state import EMPTY_STATE
from bot0_dagster.services import deploy, deploy_definition

NAME = "demo"


def install_demo() -> None:
    """Deploy it with an empty state, so that the first poll fires. An existing demo is kept."""
    if triggers.get_trigger_by_name(OPERATOR, NAME):
        return
    examples = PACKAGE_DATA / "examples"
    fields = deploy_definition.read_script_fields(examples / "folder_changes.py") | {
        "name": NAME,
        "description": "Reports files that are created, modified or deleted in the workspace.",
        "failover": False,
        "cron_expression": "* * * * *",
        "response_command": shlex.join([sys.executable, str(examples / "describe_changes.py")]),
    }
    result = deploy.apply_proposal(OPERATOR, deploy.propose_deploy(OPERATOR, fields, EMPTY_STATE))
    triggers.set_next_run_time(result.id, triggers.get_database_time())
