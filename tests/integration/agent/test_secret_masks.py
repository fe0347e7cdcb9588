import pytest

from tests.support.agent_runs import SECRET, approve_first_request, dump_stored_text
from tests.support.in_process import process_events
from tests.support.servers import create_tool_call


def test_a_secret_reaches_the_model_and_the_request_but_is_never_stored(
    deployment, run_agent_file, model, server
):
    request = create_tool_call("http_request", url=server.url, headers={"X-Key": SECRET})
    model.text = f"Used {SECRET}"
    keys = f"confirm: http_request\nallow_hosts: '{server.address}'"
    run_agent_file(keys, "Use ${SHOP_TOKEN} in ${CITY}.", script=[request])
    assert SECRET not in dump_stored_text(deployment)
    approve_first_request(deployment)
    process_events()
    assert f"Use {SECRET} in Rome." in model.instructions
    assert server.requests[0].headers["x-key"] == SECRET
    assert SECRET not in dump_stored_text(deployment)


@pytest.mark.parametrize(
    "call",
    [
        create_tool_call("improvement_note", error=SECRET, diagnosis=SECRET, suggested_fix=SECRET),
        create_tool_call("notify", message=SECRET, title="x" * 190 + SECRET),
    ],
    ids=["note", "notification"],
)
def test_a_secret_is_masked_in_messages_to_the_owner(deployment, run_agent_file, call):
    run_agent_file(body="Use ${SHOP_TOKEN}.", script=[call])
    assert SECRET[:8] not in dump_stored_text(deployment)
