"""What a new user meets first: common mistakes, progress output, shell completion and the docs' commands."""

import os
import pty
import re
import shlex
import shutil

import pytest
import requests

from bot0_dagster.errors import NotFoundError
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, diagnostics, triggers
from tests.support.deployment import CHECKOUT, NEVER
from tests.support.in_process import (
    deploy_detector,
    deploy_pushed,
    enqueue_events,
    poll_trigger,
    process_events,
    store_trigger,
)
from tests.support.servers import create_tool_call


def test_a_threshold_may_have_a_currency_and_one_already_crossed_is_reported(deployment, server):
    server.body = b"<p>$49.99</p>"
    options = ["--page", server.url, "--selector", "p", "--below", "$60", "--cron", NEVER, "--notify"]
    assert "already below the limit" in deployment.run_command("deploy", "price", *options, "--yes")
    deploy_detector("page", server.url, selector="p", above="€50")
    server.body = b"<p>$51</p>"
    assert poll_trigger().event_count == 1


def test_an_event_id_leads_to_its_request_and_the_log_shows_each_call_once(deployment, model):
    deployment.write_env(**model.settings)
    model.script = [
        create_tool_call("file_write", path="a", content=""),
        create_tool_call("file_delete", path="a"),
    ]
    [event_id] = enqueue_events(store_trigger(response_prompt="Go."), 1)
    process_events()
    [request] = approvals.list_approvals(OPERATOR)
    with pytest.raises(NotFoundError, match=f"waits for {request.id.hex[:8]} \\(file_delete\\)"):
        approvals.approve_request(OPERATOR, event_id.hex[:8])
    approvals.approve_request(OPERATOR, request.id.hex[:8])
    process_events()
    log = deployment.run_command("logs", "watch")
    assert log.count("> file_write") == 1
    assert log.count("resumed") == 1


def test_a_slow_command_shows_progress_only_on_a_terminal(deployment):
    store_trigger(script="import time; time.sleep(0.5); print('{\"fired\": false}')")
    controller_fd, terminal_fd = pty.openpty()
    deployment.start_command(
        "poll", "watch", stderr=terminal_fd, env=deployment.env | {"TERM": "xterm"}
    ).communicate()
    assert "Polling…" in os.read(controller_fd, 10_000).decode(errors="replace")
    assert deployment.start_command("poll", "watch").communicate()[1] == ""
    os.close(controller_fd)
    os.close(terminal_fd)


@pytest.mark.parametrize(
    ("line", "expected"), [("bot0 repl", "replay"), ("bot0 pause wa", "watch"), ("bot0 export wa", "watch")]
)
def test_the_shell_completes_commands_and_names(deployment, line, expected):
    store_trigger()
    variables = {"_BOT0_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert deployment.start_command(env=deployment.env | variables).communicate()[0].split() == [expected]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["webhook", "a", "--scheme", "token", "--filter", "a =="], "Bad --filter: "),
        (["webhook", "a", "--scheme", "token", "--max-attempts", "0"], "Bad --max-attempts: "),
        (["deploy", "a", "--page", "http://a.test", "--cron", NEVER, "--timeout", "0"], "Bad --timeout: "),
        (
            ["deploy", "a", "--feed", "http://a.test", "--cron", NEVER, "--max-pages", "2"],
            "--max-pages is for",
        ),
    ],
)
def test_an_error_names_the_flag(deployment, arguments, error):
    assert error in deployment.get_error(*arguments, "--notify", "--yes")


def test_a_detectors_failure_is_attributed_to_its_source(deployment, server):
    server.body = b"<p>Here</p>"
    deploy_detector("page", server.url, selector="p")
    server.body = b"<div>Moved</div>"
    server.replies = [(404, {}, {})]
    assert poll_trigger().error_class == "source"
    assert poll_trigger().error_class == "source"


def test_why_reports_a_bad_signature_until_a_valid_one_arrives(deployment, gateway):
    hook = deploy_pushed(type="webhook", webhook_scheme="token")

    def list_causes_after_delivery(secret):
        requests.post(hook.url, json={}, headers={"Authorization": f"Bearer {secret}"})
        return [
            finding.cause
            for finding in diagnostics.diagnose_trigger(triggers.find_trigger(OPERATOR, "watch"))
        ]

    assert "refused" in list_causes_after_delivery("wrong")
    assert "last refusal" in deployment.run_command("get", "watch")
    assert "refused" not in list_causes_after_delivery(hook.secret)


@pytest.mark.parametrize(
    ("page", "route", "before", "after"),
    [
        ("json-apis", "/repos/acme/shop/issues", [{"number": 1}], [{"number": 2}, {"number": 1}]),
        ("visual-changes", "/board", b"<h1 id=status>Passing</h1>", b"<h1 id=status>Broken</h1>"),
    ],
)
def test_the_first_command_of_a_guide_works_as_printed(deployment, server, page, route, before, after):
    if page == "visual-changes" and not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    path = CHECKOUT / "docs" / "how-to" / f"{page}.md"
    [line] = re.findall(r"(?m)^bot0 (deploy .*)", path.read_text())
    arguments = shlex.split(re.sub(r"https://[^/]+", server.url, line))
    server.routes[route] = 200, before, {}
    deployment.run_command(*arguments, "--yes")
    server.routes[route] = 200, after, {}
    assert deployment.run_json("poll", arguments[1])["event_count"] == 1
