"""Outgoing requests use the proxy variables of `.env`, and keep their own Authorization header."""

import base64
import shutil

import pytest

from tests.support.composio import KEY
from tests.support.deployment import NEVER, Deployment
from tests.support.servers import Handler, Model, Server

# Each request for this host goes to the proxy, which is a loopback server and answers it itself.
SOURCE_URL = "http://source.test/items"
PROXY_PASSWORD = "proxy-password"
PROXY_AUTHORIZATION = "Basic " + base64.b64encode(f"owner:{PROXY_PASSWORD}".encode()).decode()
QUIET_RESULT = '{"fired": false}'
SCRIPTS = {
    "a.py": f"import requests; requests.get('{SOURCE_URL}').raise_for_status(); print('{QUIET_RESULT}')",
    "a.sh": f"curl -sf {SOURCE_URL} >/dev/null && echo '{QUIET_RESULT}'",
    "a.mjs": f"import http from 'node:http'; http.get('{SOURCE_URL}', (reply) => reply.resume());"
    f"console.log('{QUIET_RESULT}')",
}


@pytest.fixture(scope="module")
def own_deployment(tmp_path_factory):
    """A deployment whose home directory has a .netrc with a login for every host."""
    root = tmp_path_factory.mktemp("outbound")
    (root / ".netrc").write_text("default login netrc-user password netrc-password\n")
    deployment = Deployment(root)
    deployment.env = {
        name: value for name, value in deployment.env.items() if not name.upper().endswith(("PROXY", "NETRC"))
    }
    deployment.env["HOME"] = str(root)
    return deployment


@pytest.fixture
def proxy():
    with Server() as running:
        running.body = []
        running.settings = {"HTTP_PROXY": f"http://owner:{PROXY_PASSWORD}@{running.address}"}
        yield running


def deploy_trigger(deployment, *options):
    return deployment.run_command(
        "deploy", "watch", "--cron", NEVER, "--notify", "--yes", "--reseed", *options
    )


def require_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


class SocksHandler(Handler):
    """Accepts a SOCKS5 CONNECT to any host, and then answers the request itself."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.rfile.read(self.rfile.read(5)[4] + 2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        super().handle()


def test_a_detector_uses_the_proxy(own_deployment, proxy):
    own_deployment.write_env(**proxy.settings)
    deploy_trigger(own_deployment, "--api", SOURCE_URL)
    assert proxy.requests[0].path == SOURCE_URL
    assert proxy.requests[0].headers["proxy-authorization"] == PROXY_AUTHORIZATION


def test_the_browser_logs_in_at_the_proxy(own_deployment, proxy):
    require_program("chromium")

    def respond_to_request(request):
        if request.headers.get("proxy-authorization") == PROXY_AUTHORIZATION:
            return 200, b"<p>Through the proxy</p>", {}
        return 407, b"", {"Proxy-Authenticate": 'Basic realm="proxy"'}

    proxy.routes[SOURCE_URL] = respond_to_request
    own_deployment.write_env(**proxy.settings)
    assert "Through the proxy" in own_deployment.run_command(
        "detect", "browser", SOURCE_URL, "--header", "X-Note: a"
    )


def test_the_browser_reaches_loopback_directly(own_deployment, proxy, server):
    require_program("chromium")
    server.body = b"<p>Direct</p>"
    own_deployment.write_env(**proxy.settings)
    assert "Direct" in own_deployment.run_command("detect", "browser", server.url)


@pytest.mark.parametrize(("file_name", "program"), [("a.py", "sh"), ("a.sh", "curl"), ("a.mjs", "node")])
def test_a_script_uses_the_proxy(own_deployment, proxy, file_name, program):
    require_program(program)
    own_deployment.write_env(**proxy.settings)
    deploy_trigger(own_deployment, "--script", own_deployment.write_file(file_name, SCRIPTS[file_name]))
    assert proxy.requests[0].path == SOURCE_URL


def test_the_proxy_password_is_masked_in_the_log_of_a_script(own_deployment, proxy):
    own_deployment.write_env(**proxy.settings)
    script = own_deployment.write_file("a.sh", f"echo $HTTP_PROXY >&2; echo '{QUIET_RESULT}'")
    assert "http://owner:[secret]@" in deploy_trigger(own_deployment, "--script", script)


def test_composio_is_called_through_the_proxy(own_deployment, proxy):
    proxy.body = {"items": []}
    own_deployment.write_env(**proxy.settings, COMPOSIO_API_KEY=KEY, COMPOSIO_BASE_URL="http://composio.test")
    own_deployment.run_command("native", "accounts")
    assert proxy.requests[0].path.startswith("http://composio.test/api/")
    assert "authorization" not in proxy.requests[0].headers


def test_a_notification_uses_the_proxy_and_keeps_its_header(own_deployment, proxy):
    with Model() as model:
        target = "json://alerts.test/?+Authorization=Bearer%20owner-token"
        own_deployment.write_env(**proxy.settings, **model.settings, BOT0_NOTIFY=target)
        own_deployment.start_command("doctor", "--notify", "--model").communicate(timeout=120)
    assert [request.path for request in proxy.requests] == ["http://alerts.test/"]
    assert proxy.requests[0].headers["authorization"] == "Bearer owner-token"
    assert len(model.requests) == 1


@pytest.mark.parametrize("variables", [{}, {"NETRC": "~/.netrc"}], ids=["default", "NETRC set"])
def test_the_authorization_header_of_a_detector_wins_over_netrc(own_deployment, server, variables):
    server.body = []
    own_deployment.write_env(SHOP_TOKEN="owner-token", **variables)
    deploy_trigger(own_deployment, "--api", server.url, "--header", "authorization: Bearer ${SHOP_TOKEN}")
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer owner-token"}


@pytest.mark.parametrize(("variables", "expected"), [({}, False), ({"NETRC": "~/.netrc"}, True)])
def test_a_detector_uses_netrc_only_if_the_variable_names_it(own_deployment, server, variables, expected):
    server.body = []
    own_deployment.write_env(**variables)
    deploy_trigger(own_deployment, "--api", server.url)
    assert ("authorization" in server.requests[0].headers) is expected


def test_the_authorization_header_of_a_script_wins_over_netrc(own_deployment, server):
    own_deployment.write_env()
    request = f"requests.get('{server.url}', headers={{'Authorization': 'Bearer owner-token'}})"
    deploy_trigger(
        own_deployment,
        "--script",
        own_deployment.write_file("a.py", f"import requests; {request}; print('{QUIET_RESULT}')"),
    )
    assert server.requests[0].headers["authorization"] == "Bearer owner-token"


def test_a_detector_and_the_model_use_a_socks_proxy(own_deployment):
    with Model() as socks_proxy:
        socks_proxy.RequestHandlerClass = SocksHandler
        socks_proxy.routes["/items"] = (200, [], {})
        model_settings = socks_proxy.settings | {"BOT0_MODEL_BASE_URL": "http://model.test/v1"}
        own_deployment.write_env(ALL_PROXY=f"socks5h://{socks_proxy.address}", **model_settings)
        deploy_trigger(own_deployment, "--api", SOURCE_URL, "--prompt", "Go.")
        own_deployment.run_command("test", "watch")
    assert {request.headers["host"] for request in socks_proxy.requests} == {"source.test", "model.test"}
