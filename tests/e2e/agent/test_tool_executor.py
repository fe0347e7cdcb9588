import psutil
import pytest

from bot0_dagster.agent.undo.file_journal import lock_path
from tests.support.deployment import is_alive
from tests.support.in_process import enqueue_events, start_run, store_trigger
from tests.support.pdf import write_pdf
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until


def find_child(module):
    return next(
        (process for process in psutil.Process().children() if module in " ".join(process.cmdline())), None
    )


def test_cancelling_kills_the_extraction_of_a_pdf(deployment, agent, model):
    write_pdf(deployment.source / "a.pdf", *["x"] * 30, repeat_count=100_000)
    model.script = [create_tool_call("file_read", path="a.pdf")]
    enqueue_events(store_trigger(response_prompt="Go.", paths=[str(deployment.source)]), 1)
    _, future = start_run()
    child = wait_until(lambda: find_child("pdf_text"))
    deployment.run_command("cancel", "watch")
    future.result(20)
    assert not is_alive(child.pid)


def test_a_blocked_call_does_not_keep_the_command_from_exiting(deployment, agent, model):
    store_trigger(response_prompt="Go.", paths=[str(deployment.source)], max_session_seconds=2)
    model.script = [create_tool_call("file_write", path="items", content="x")]
    with lock_path(deployment.source / "items"):
        assert "Stopped at the limit" in deployment.get_error("test", "watch", "--live")
    assert (deployment.source / "items").read_text() == ""


@pytest.mark.parametrize(
    ("call", "expected_error"),
    [
        (create_tool_call("file_read", pth="a"), "path"),
        ({"name": "file_read", "arguments": '{"path": '}, "JSON"),
        (create_tool_call("no_such_tool"), "Unknown tool"),
        (create_tool_call("file_read", path="missing"), "does not exist"),
        (create_tool_call("file_read", path="a\x00b"), "ERROR"),
        (create_tool_call("http_request", url="file:///etc/passwd"), "not an http or https URL"),
    ],
)
def test_an_invalid_call_returns_an_error_and_the_attempt_continues(deployment, agent, call, expected_error):
    [result] = agent(call)
    assert expected_error in result
    assert deployment.list_statuses("watch") == ["completed"]
    assert expected_error in deployment.run_command("logs")
