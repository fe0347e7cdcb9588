"""The built-in detectors as triggers, and as scripts."""

import ssl
import subprocess
import time

import pytest

from bot0_dagster.db import polls
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import deploy, file_triggers, triggers
from tests.support.deployment import NEVER
from tests.support.detector_runner import find_server_processes
from tests.support.feeds import build_posts, build_rss
from tests.support.in_process import deploy_detector, deploy_script, load_agent_file, poll_trigger
from tests.support.servers import Server

DEPLOY_OPTIONS = ["--cron", NEVER, "--command", "cat", "--yes"]


def list_alerts(deployment):
    return [
        f"{row['title']}: {row['body']}" for row in deployment.run_sql("SELECT * FROM ctx0_notifications")
    ]


def test_a_page_trigger_is_deployed_polled_and_edited(deployment, server):
    server.body = b"<p class=price>$50</p><p class=stock>3</p>"
    report = deployment.run_command(
        "deploy", "prices", "--page", server.url, "--selector", ".price", *DEPLOY_OPTIONS
    )
    assert "It reads: $50" in report
    assert deployment.get_trigger("prices")["type"] == "cron_dom0"
    server.body = server.body.replace(b"50", b"45")
    poll_trigger("prices")
    assert [event["payload"]["diff"] for event in deployment.list_events("prices")] == ["- $50\n+ $45"]
    assert "--reseed" in deployment.get_error("edit", "prices", "--selector", ".stock", "--yes")
    deployment.run_command("edit", "prices", "--below", "40", "--yes")
    assert deployment.get_trigger("prices")["detector"] == {
        "kind": "page",
        "url": [server.url],
        "selector": ".price",
        "below": "40",
    }
    assert ".price" in deployment.run_command("get", "prices")


def test_one_failing_feed_of_several_is_a_warning(deployment, server):
    server.body, other = build_rss(*build_posts(1)), f"{server.url}/other"
    deployment.run_command("deploy", "news", "--feed", server.url, other, *DEPLOY_OPTIONS)
    server.routes["/other"] = 500, {}, {}
    assert all(f"Warning: {other}" in poll_trigger("news").summary for _ in range(6))
    assert deployment.get_trigger("news")["status"] == "active"
    assert len(list_alerts(deployment)) == 1
    assert other in deployment.get_trigger("news")["last_error"]


def test_a_missing_selector_keeps_the_baseline_and_alerts_once(deployment, server):
    server.body = page = b"<p class=price>5</p>"
    deploy_detector("page", server.url, selector=".price")
    outcomes = []
    for server.body in [b"<p>No</p>"] * 2 + [page] + [b"<p>No</p>"] * 5:
        outcomes.append(poll_trigger().outcome)
    assert outcomes == ["failed"] * 2 + ["quiet"] + ["failed"] * 5
    [alert] = list_alerts(deployment)
    assert "selector .price" in alert
    assert deployment.list_events("watch") == []
    assert deployment.get_trigger("watch")["state"] == {"text": "5"}


def test_a_failure_keeps_its_class_across_the_process_boundary(deployment, server):
    server.body = b"A"
    deploy_detector("page", server.url, fields={"timeout_seconds": 1})
    server.replies = [(401, {}, {}), (503, {}, {}), (200, b"", {})]
    server.routes["/"] = lambda _: time.sleep(3)
    assert [poll_trigger().error_class for _ in range(4)] == ["auth", "transient", "transient", "timeout"]


def test_the_detector_server_holds_no_secrets_and_is_replaced_if_it_dies(deployment, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-detectors")
    deployment.write_env(SHOP_KEY="s3cret-value")
    server.body = []
    deploy_detector("api", server.url, headers="X-Key: ${SHOP_KEY}")
    processes = find_server_processes("detector_server")
    assert processes
    for process in processes:
        assert not {"OPENAI_API_KEY", "SHOP_KEY", "BOT0_HOME"} & process.environ().keys()
        process.kill()
        process.wait()
    server.body = [{"id": 1, "echo": "s3cret-value"}]
    assert poll_trigger().outcome == "fired"
    assert server.requests[-1].headers["x-key"] == "s3cret-value"
    assert "s3cret" not in str([deployment.list_events("watch"), deployment.get_trigger("watch")])


def test_a_composio_tool_is_polled_through_the_proxy(deployment, gateway, composio):
    composio.result["data"] = {"messages": [{"id": "a"}]}
    deploy_detector("api", "composio:gmail_fetch_emails", items="messages", body={"query": "is:unread"})
    composio.result["data"]["messages"].append({"id": "b"})
    poll_trigger()
    assert [event["payload"] for event in deployment.list_events("watch")] == [{"id": "b"}]
    assert composio.requests[-1].body["arguments"] == {"query": "is:unread"}
    assert deployment.get_trigger("watch")["type"] == "cron_api"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("page", {"selecter": "a"}, "Did you mean selector?"),
        ("page", {"items": "a"}, "items is for api, not for page"),
        ("page", {"below": 5}, "a condition on a number needs one"),
        ("page", {"selector": "p[["}, "not a CSS selector"),
        ("page", {"regex": "("}, "Bad regex"),
        ("page", {"url": "example.com"}, "not an http or https URL"),
        ("page", {"headers": "Authorization: Bearer abc"}, "would be stored"),
        ("page", {"headers": "X-Key: ${OPENAI_API_KEY}"}, "may not have a key"),
        ("page", {"headers": "X-Key: ${UNSET_KEY}"}, "UNSET_KEY is not set"),
        ("api", {"items": "a["}, "Bad items"),
        ("api", {"strategy": "timestamp"}, "Bad time"),
        ("browser", {"steps": "fill #name"}, "Bad steps"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_stored(deployment, server, kind, options, cause):
    server.body = b"<p>A</p>"
    with pytest.raises(Bot0Error, match=cause):
        deploy_detector(kind, **{"url": server.url} | options)
    assert triggers.list_triggers(OPERATOR) == []


def test_a_script_trigger_can_become_a_detector(deployment, server):
    server.body = []
    deploy_script()
    deploy.apply_proposal(
        OPERATOR,
        deploy.propose_edit(OPERATOR, "watch", {"detector": {"kind": "api", "url": server.url}}, reseed=True),
    )
    server.body = [7]
    assert poll_trigger().outcome == "fired"


def test_only_a_new_url_in_an_agent_file_reseeds(deployment, server):
    keys = "trigger:\n  type: page\n  url: %s\n  every: 1h\ncommand: %s"
    server.body = b"A"
    load_agent_file(deployment.write_agent("watch", keys % (server.url, "cat")))
    server.body = b"B"
    load_agent_file(deployment.write_agent("watch", keys % (server.url, "wc")))
    assert poll_trigger().outcome == "fired"
    with Server() as other:
        other.body = b"C"
        load_agent_file(deployment.write_agent("watch", keys % (other.url, "wc")))
        assert poll_trigger().outcome == "quiet"
    deployment.write_agent("watch", keys % (f"{server.url}\n  selector: a\n  below: cheap", "wc"))
    assert "watch.md:6: Bad trigger.below" in file_triggers.validate_files()[0].error
    deployment.write_agent("watch", keys % (f"{server.url}\n  selecter: a", "wc"))
    assert "Did you mean selector?" in file_triggers.validate_files()[0].error


def test_https_is_verified(deployment, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Server(tls) as server:
        server.body = b"Private"
        with pytest.raises(Bot0Error, match="certificate verify failed"):
            deploy_detector("page", f"https://{server.address}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        with pytest.raises(Bot0Error, match="mismatch"):
            deploy_detector("page", f"https://localhost:{server.server_port}")
        assert "Private" in deploy_detector("page", f"https://{server.address}").state_text


def test_a_poll_stores_how_many_events_its_filters_dropped(deployment, server):
    server.body = []
    trigger = deploy_detector("api", server.url, keywords="urgent")
    server.body = ["urgent", "routine", "spam"]
    poll_trigger()
    [poll] = polls.list_recent_polls(trigger.id, 1)
    assert poll.event_count == 1
    assert poll.filtered_count == 2


def test_a_secret_is_redacted_before_a_failure_is_truncated(deployment, server):
    deployment.write_env(SHOP_KEY="s3cret-value")
    server.body = b"A"
    deploy_detector("page", f"{server.url}/?key=${{SHOP_KEY}}")
    server.replies = [(200, b"\x00", {"Content-Type": "image/" + "x" * 470 + "s3cret-value"})]
    assert "s3c" not in poll_trigger().summary
