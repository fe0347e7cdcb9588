"""What scale.py times: the commands, routes, pages and MCP actions."""

from benchmarks.polls import QUIET
from tests.support.composio import MAIL
from tests.support.deployment import NEVER

BUSY, USUAL = "trigger-0000", "trigger-0250"


def list_local_commands(deployment):
    payload, script = deployment.workspace / "payload.json", deployment.write_file("quiet.py", QUIET)
    return [
        *(["list"], ["list", "--json"], ["get", BUSY], ["why", BUSY], ["events", BUSY], ["events", "large"]),
        *(["logs"], ["logs", BUSY], ["logs", "large"], ["logs", BUSY, "--polls"], ["approvals"], ["notes"]),
        *(["network"], ["doctor"], ["validate"], ["pause", USUAL], ["resume", USUAL], ["poll", USUAL]),
        *(["dry-run", USUAL], ["edit", USUAL, "--description", "a"], ["replay", USUAL], ["cancel", USUAL]),
        ["test", USUAL, "--payload", payload],
        ["deploy", "another", "--script", script, "--cron", NEVER, "--notify", "--yes"],
    ]


def list_remote_commands(shop):
    """The commands that call a source, or Composio."""
    return [
        ["deploy", "page", "--page", f"{shop.url}/page/1", "--cron", NEVER, "--notify", "--yes"],
        ["poll", "page"],
        ["native", "types", "gmail"],
        ["native", "create", "mail", "--slug", MAIL, "--notify", "--yes"],
        ["native", "sync"],
    ]


ROUTES = [
    *("/api/triggers", f"/api/triggers/{BUSY}", f"/api/triggers/{BUSY}/events", f"/api/triggers/{BUSY}/why"),
    *(
        "/api/triggers/large/events?limit=20",
        "/api/sessions",
        f"/api/sessions?target={BUSY}",
        "/api/approvals",
    ),
    *("/api/notes", "/api/network", "/metrics"),
]
PAGES = [
    "/",
    "/?start=400",
    "/?q=07",
    f"/triggers/{BUSY}",
    f"/triggers/{BUSY}?before=5000",
    "/triggers/large",
]
PAGES += ["/approvals", "/daemons", "/new"]
FORMS = ["/new/try", "/new/deploy", *(f"/triggers/{USUAL}/{verb}" for verb in ("pause", "resume", "poll"))]
WRITES = [
    (
        "POST",
        "/api/triggers",
        {"name": "pushed", "type": "webhook", "webhook_scheme": "token", "notify": True},
    ),
    ("PATCH", f"/api/triggers/{BUSY}", {"description": "Edited."}),
    *(
        ("POST", f"/api/triggers/{USUAL}/{verb}", None)
        for verb in ("pause", "resume", "poll", "dry-run", "test")
    ),
    *(("POST", f"/api/events/{USUAL}/{verb}", None) for verb in ("replay", "cancel")),
]
CALLS = [{"action": "list"}, {"action": "network"}, {"action": "notes"}]
CALLS += [{"action": action, "trigger": USUAL} for action in ("pause", "resume")]
CALLS += [{"action": "get", "trigger": name} for name in (BUSY, "large")]
