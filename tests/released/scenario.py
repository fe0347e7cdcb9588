"""The sources and the model that the released data was generated with, and that its test continues."""

import hmac
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import requests
from filelock import FileLock
from PIL import Image

from tests.support.feeds import build_posts, build_rss
from tests.support.servers import create_tool_call

FIXTURE_DIRECTORY = Path(__file__).parent / "0.1.0"
# The data holds absolute paths, so opening it in place needs this very directory.
ROOT = Path("/tmp/bot0-0.1.0")

API_STRATEGIES = ("seen", "cursor", "timestamp", "hash")
DETECTOR_OPTIONS = {
    **{
        f"api-{strategy}": ["--api", "${SOURCE}/items", "--strategy", strategy]
        + (["--time", "at"] if strategy == "timestamp" else [])
        for strategy in API_STRATEGIES
    },
    "feed": ["--feed", "${SOURCE}/feed"],
    "page": ["--page", "${SOURCE}/page"],
    "price": ["--page", "${SOURCE}/page", "--selector", ".price", "--dropped"],
    "browser": ["--page", "${SOURCE}/page", "--browser"],
    "visual": ["--visual", "source/screen.png"],
}


@contextmanager
def reserve_root():
    """Hold ROOT, which does not exist at the start, against other test runs on this machine."""
    with FileLock(f"{ROOT}.lock", mode=0o666):
        shutil.rmtree(ROOT, ignore_errors=True)
        try:
            yield
        finally:
            shutil.rmtree(ROOT, ignore_errors=True)


def deliver_webhook(deployment, hook, delivery_id):
    body = json.dumps({"delivery": delivery_id}).encode()
    signature = hmac.digest(hook["secret"].encode(), body, "sha256").hex()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": "issues",
        "X-GitHub-Delivery": delivery_id,
        "X-Hub-Signature-256": f"sha256={signature}",
    }
    url = f"http://127.0.0.1:{deployment.port}/hooks/{hook['id']}"
    requests.post(url, body, headers=headers, timeout=60).raise_for_status()


def publish_sources(server, workspace, revision):
    """Serve `revision` of every source. Each revision differs from the previous one by one event."""
    numbers = range(1, revision + 1)
    items = [{"id": number, "at": f"2026-01-0{number}T00:00:00Z"} for number in numbers]
    page = f'<html><body><h1>Kettle</h1><p class="price">${100 - revision}.00</p></body></html>'
    server.routes = {
        "/items": (200, items, {}),
        "/feed": (200, build_rss(*build_posts(*numbers)), {"Content-Type": "application/rss+xml"}),
        "/page": (200, page.encode(), {}),
    }
    Image.new("RGB", (64, 64), ("red", "green", "blue")[revision - 1]).save(workspace / "source/screen.png")
    (workspace / "source/lines").write_text("".join(f"line {number}\n" for number in numbers))


def add_watched_file(workspace, name):
    """Write `name` with a time in whole seconds, which a tar archive keeps exactly."""
    draft = workspace / "source/draft"
    draft.write_text(f"The content of {name}")
    os.utime(draft, (1_700_000_000, 1_700_000_000))
    draft.rename(workspace / name)


def choose_tool_calls(body):
    """Book an invoice, and delete it by the absolute path in its event. The deletion asks for approval."""
    turn = body["messages"][1]["content"]
    if "Recall" in json.dumps(body["messages"][:2]):
        return [create_tool_call("memory_retrieve", section="suppliers")]
    return [
        create_tool_call("memory_save", section="suppliers", content="Acme"),
        create_tool_call("file_append", path="{books}/ledger.txt", content="booked\n"),
        create_tool_call("file_delete", path=turn),
    ]
