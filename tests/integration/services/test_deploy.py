"""Proposals for deploys and edits."""

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import deploy, triggers
from tests.support.deployment import NEVER
from tests.support.in_process import build_fields, deploy_script, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")


def apply_edit(**changes):
    deploy.apply_proposal(OPERATOR, deploy.propose_edit(OPERATOR, "watch", changes))
    return triggers.find_trigger(OPERATOR, "watch")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"response_model": "gpt"}, "provider:name"),
        (
            {"secret_inputs": {"key": "ghp_pastedByMistake"}},
            "^(?!.*pasted).*secret for TRIGGER_KEY is missing",
        ),
        ({"daemon": "elsewhere"}, "No daemon is named"),
        ({"cwd": "absent"}, "absent is not a directory"),
        ({"paths": ["a\x00"]}, "Bad paths: it holds a NUL"),
        ({"cwd": "source", "skills": ["invoices"]}, "cwd must be the workspace"),
    ],
)
def test_an_invalid_deploy_names_its_cause(changes, cause):
    with pytest.raises(Bot0Error, match=cause):
        deploy.propose_deploy(OPERATOR, build_fields() | changes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"description": "New."}, False),
        ({"history": "high"}, False),
        ({"allow_hosts": ["example.com"]}, True),
        ({"custom_tools": ["ledger"]}, True),
        ({"strict_confirm": False}, True),
        ({"response_command": "true"}, True),
    ],
)
def test_the_declaration_decides_whether_an_edit_needs_confirmation(changes, expected):
    store_trigger(response_prompt="Go.")
    assert deploy.propose_edit(OPERATOR, "watch", changes).needs_confirmation is expected


def test_agent_options_survive_a_switch_to_a_command_and_back():
    before = store_trigger(response_prompt="Go.", response_model="openai:a", history="low", temperature="0.2")
    assert apply_edit(response_command="cat").response.kind == "command"
    assert apply_edit(response_prompt="Go.").response == before.response


def test_a_new_working_directory_outdates_the_state_of_a_script():
    deploy_script()
    with pytest.raises(deploy.ReseedChoiceError):
        deploy.propose_edit(OPERATOR, "watch", {"cwd": "source"})


def test_a_deploy_cannot_retype_a_trigger():
    store_trigger()
    fields = {"name": "watch", "type": "schedule", "cron_expression": NEVER, "notify": True}
    with pytest.raises(Bot0Error, match="watch is a cron_script trigger"):
        deploy.propose_deploy(OPERATOR, fields)


def test_a_proposal_is_rejected_after_a_concurrent_edit():
    store_trigger()
    proposal = deploy.propose_edit(OPERATOR, "watch", {"description": "First."})
    apply_edit(history="low")
    with pytest.raises(Bot0Error, match="changed or deleted meanwhile"):
        deploy.apply_proposal(OPERATOR, proposal)
