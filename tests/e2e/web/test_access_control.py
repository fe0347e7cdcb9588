"""Access to Dagster's UI, the code server and `/mcp` of a running `bot0 up`."""

import json
import re
import socket
import stat
import subprocess
import sys
from importlib import import_module

import psutil
import pytest
import requests
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bot0_dagster.system import sandbox
from tests.support.deployment import NEVER, Deployment, find_managed_processes
from tests.support.waiting import wait_until

# Reports which targets it can access. targets.json has their paths and ids, all of the test's deployment.
PROBE = """\
import asyncio, json, os, socket, urllib.request
targets = json.load(open("targets.json"))
def connect_unix(path): socket.socket(socket.AF_UNIX).connect(path)
attempts = {
    "gateway": lambda: urllib.request.urlopen(targets["gateway"]),
    "event loop": lambda: asyncio.run(asyncio.sleep(0)),
    "ui": lambda: socket.create_connection(("127.0.0.1", targets["ui_port"])),
    "code server": lambda: connect_unix(targets["code_socket"]),
    "other socket": lambda: connect_unix(targets["other_socket"]),
    "workers' pipe": lambda: os.open(targets["pipe"], os.O_WRONLY | os.O_NONBLOCK),
    "fork server's descriptors": lambda: os.readlink(f"/proc/{targets['fork_server']}/fd/0"),
    "fork server's memory": lambda: open(f"/proc/{targets['fork_server']}/mem", "rb"),
    "signal": lambda: os.kill(targets["fork_server"], 0),
    "login link": lambda: open(targets["log"]),
}
reached = []
for name, attempt in attempts.items():
    try: attempt(); reached.append(name)
    except PermissionError: pass
print(json.dumps({"fired": True, "events": [{"type": "probe", "payload": reached}]}))
"""
needs_landlock = pytest.mark.skipif(
    sandbox.get_mechanism() != "Landlock" or import_module("landlockpy").abi_version() < 6,
    reason="this kernel cannot scope signals",
)
QUERY = {"query": "{ version }"}
MUTATION = {"query": "mutation { reloadWorkspace { __typename } }"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("access"))
    with deployment.run_up() as deployment.process:
        wait_until(lambda: "Console" in deployment.log.read_text())
        yield deployment


@pytest.fixture(scope="module")
def login_url(stack):
    return re.search(r"Console +(\S+)", stack.log.read_text())[1]


@pytest.fixture(scope="module")
def cookie(login_url):
    return get_cookie_header(login_url)


@pytest.fixture(scope="module")
def bearer(stack):
    return {"Authorization": f"Bearer {stack.operator_token}"}


def get_cookie_header(login_url):
    [(name, value)] = requests.get(login_url, allow_redirects=False).cookies.items()
    return {"Cookie": f"{name}={value}"}


def post_query(deployment, headers):
    return requests.post(f"{deployment.ui_url}/graphql", json=QUERY, headers=headers)


def get_handshake_status(deployment, headers):
    url = f"ws://127.0.0.1:{deployment.ui_port}/graphql"
    try:
        with connect(url, additional_headers=headers, subprotocols=["graphql-ws"], proxy=None) as websocket:
            return websocket.response.status_code
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize(
    "path", ["/", "/runs", "/graphql?query={version}", "/server_info", "/download_debug/1", "/favicon.ico"]
)
def test_request_without_credentials_gets_the_login_command(stack, path):
    response = requests.get(stack.ui_url + path)
    assert response.status_code == 401
    assert "bot0 console" in response.text


def test_websocket_requires_credentials(stack, cookie, bearer):
    assert get_handshake_status(stack, {}) == 401
    assert get_handshake_status(stack, cookie | {"Origin": stack.ui_url}) == 101
    assert get_handshake_status(stack, bearer) == 101


def test_operators_cookie_and_token_are_accepted(stack, cookie, bearer):
    assert post_query(stack, cookie).json()["data"]["version"]
    assert post_query(stack, bearer).json()["data"]["version"]


def test_another_users_cookie_and_token_are_refused(stack):
    stack.run_command("users", "add", "guest")
    token = stack.run_json("--user", "guest", "tokens", "create")["token"]
    guest_cookie = get_cookie_header(stack.run_json("--user", "guest", "console")["url"])
    for headers in ({"Authorization": f"Bearer {token}"}, guest_cookie):
        assert post_query(stack, headers).status_code == 403
        assert get_handshake_status(stack, headers) == 403


def test_revoked_token_and_forged_cookie_are_refused(stack, cookie):
    token = stack.run_json("tokens", "create")
    stack.run_command("tokens", "revoke", token["id"])
    assert post_query(stack, {"Authorization": f"Bearer {token['token']}"}).status_code == 401
    assert post_query(stack, {"Cookie": cookie["Cookie"][:-8]}).status_code == 401


@pytest.mark.parametrize(
    "header",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=json.dumps,
)
def test_cross_origin_request_is_refused_despite_credentials(stack, cookie, bearer, header):
    for headers in (cookie | header, bearer | header):
        assert requests.get(f"{stack.ui_url}/graphql", QUERY, headers=headers).status_code == 403
        assert post_query(stack, headers).status_code == 403
        assert get_handshake_status(stack, headers) == 403


def test_cookie_does_not_authorize_a_mutation_in_a_url(stack, cookie):
    assert requests.get(f"{stack.ui_url}/graphql", MUTATION, headers=cookie).status_code == 403


@pytest.mark.parametrize("host", ["rebound.example", "127.0.0.1.rebound.example:8701", "[", ""])
def test_foreign_host_is_refused_despite_credentials(stack, bearer, host):
    assert post_query(stack, bearer | {"Host": host}).status_code == 421


def test_login_does_not_redirect_to_another_site(stack, login_url, cookie):
    on_ui = login_url.replace(f":{stack.port}/", f":{stack.ui_port}/")
    response = requests.get(on_ui, {"next": "//other.example"}, allow_redirects=False)
    assert response.headers["Location"] == "/other.example"
    for url in ("http://other.example/", "http://127.0.0.1:1/", f"{stack.ui_url}@other.example/"):
        endpoint = f"http://127.0.0.1:{stack.port}/dagster"
        assert requests.get(endpoint, {"url": url}, headers=cookie, allow_redirects=False).status_code == 400


def test_login_link_opens_console_and_ui_and_a_runs_log_arrives_by_websocket(stack, login_url, tab):
    tab.set_default_timeout(90_000)
    tab.goto(stack.ui_url)
    expect(tab.locator("body")).to_contain_text("bot0 console")

    stack.deploy_script("watch", "--command", "echo the-answer")
    stack.add_items("a", file="watch")
    stack.run_command("poll", "watch")
    wait_until(lambda: stack.list_statuses("watch") == ["completed"], 90)
    refused_urls, frames = [], []
    tab.on("response", lambda response: response.status >= 400 and refused_urls.append(response.url))
    tab.on("websocket", lambda websocket: websocket.on("framereceived", lambda frame: frames.append(frame)))
    tab.goto(login_url)
    tab.goto(f"http://127.0.0.1:{stack.port}/events/{stack.list_events('watch')[0]['id']}")
    tab.get_by_text("Run in Dagster").click()
    tab.get_by_text("the-answer").first.wait_for()
    assert any("the-answer" in frame for frame in frames)
    assert refused_urls == []


def test_login_applies_to_another_host_name_of_the_machine(stack, login_url):
    session = requests.Session()
    session.headers["Sec-Fetch-Dest"] = "document"
    url = f"http://localhost:{stack.ui_port}/runs?tab=all"
    assert "bot0 console" in session.get(url).text
    session.get(login_url)
    response = session.get(url)
    assert response.status_code == 200
    assert response.url == url


def test_page_on_another_port_cannot_use_the_browsers_login(stack, login_url, server, tab):
    tab.goto(login_url)
    tab.goto(server.url)
    open_websocket = """url => new Promise(resolve => {
        const websocket = new WebSocket(url, "graphql-ws");
        websocket.onopen = websocket.onerror = event => resolve(event.type);
    })"""
    assert tab.evaluate(open_websocket, f"ws://127.0.0.1:{stack.ui_port}/graphql") == "error"
    with tab.expect_response(re.compile("/graphql")) as received:
        send = "url => void fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})"
        tab.evaluate(send, f"{stack.ui_url}/graphql?query={{version}}")
    assert received.value.status == 403


def test_mcp_refuses_a_foreign_origin(stack, bearer):
    def get_status(headers):
        client = {"name": "test", "version": "1"}
        parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
        headers = bearer | {"Accept": "application/json, text/event-stream"} | headers
        return requests.post(f"{gateway_url}/mcp", json=body, headers=headers).status_code

    gateway_url = f"http://127.0.0.1:{stack.port}"
    assert get_status({}) == 200
    assert get_status({"Origin": gateway_url}) == 200
    assert get_status({"Origin": "https://other.example"}) == 403
    assert get_status({"Origin": "http://localhost:1"}) == 403
    assert get_status({"Origin": "http://rebound.example", "Host": "rebound.example"}) == 403


@pytest.fixture(scope="module")
def probe(stack):
    """Yield the path of a script that tries to access each target in `stack`."""
    [code_socket] = (stack.home / "sockets").iterdir()
    [workers] = find_managed_processes(stack.process, "workers")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(stack.source / "s"))
        listener.listen()
        targets = {
            "gateway": f"http://127.0.0.1:{stack.port}/api/openapi.json",
            "ui_port": stack.ui_port,
            "code_socket": str(code_socket),
            "other_socket": listener.getsockname(),
            "pipe": str(stack.home / "runs.fifo"),
            "fork_server": workers.ppid(),
            "log": str(stack.log),
        }
        stack.write_file("targets.json", json.dumps(targets))
        yield stack.write_file("probe.py", PROBE)


def run_model_dry_run(deployment, script, prelude=""):
    """Submit `script` as a model does, in a process of `deployment`, and return the payload of its event."""
    arguments = {"action": "dry_run", "detection_script_path": script.name, "cron_expression": NEVER}
    code = (
        f"{prelude}\nfrom bot0_dagster.services.trigger_tool import call_tool\n"
        "from bot0_dagster.models.principal import OPERATOR\n"
        f"print(call_tool(OPERATOR, {arguments}).first_events[0])"
    )
    return json.loads(
        subprocess.check_output([sys.executable, "-c", code], cwd=deployment.workspace, env=deployment.env)
    )[1]


def test_code_server_listens_only_on_a_socket_in_a_private_directory(stack):
    supervisor = psutil.Process(stack.process.pid)
    processes = [supervisor, *supervisor.children(recursive=True)]
    ports = {
        connection.laddr.port
        for process in processes
        if process.is_running() and process.name() != "postgres"
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert ports == {stack.port, stack.ui_port}
    assert stat.S_IMODE((stack.home / "sockets").stat().st_mode) == 0o700


@needs_landlock
def test_unconfined_probe_reaches_every_target(stack, probe):
    output = subprocess.check_output([sys.executable, probe], cwd=stack.workspace)
    assert len(json.loads(output)["events"][0]["payload"]) == 10


@needs_landlock
@pytest.mark.parametrize(
    "prelude",
    ["", "from bot0_dagster.system import sandbox; sandbox._UNIX_SOCKET_ABI = 999"],
    ids=["landlock", "seccomp"],
)
def test_unconfirmed_script_reaches_only_the_gateway(stack, probe, prelude):
    assert run_model_dry_run(stack, probe, prelude) == ["gateway", "event loop"]


@needs_landlock
def test_deployed_script_reaches_other_sockets_but_not_the_code_server(stack, probe):
    if not sandbox._has_socket_rules():
        pytest.skip("this kernel's Landlock does not cover Unix sockets")
    stack.deploy_script("probe", "--notify", script=PROBE)
    reached = stack.run_json("dry-run", "probe")["events"][0]["payload"]
    assert "other socket" in reached
    assert "code server" not in reached
