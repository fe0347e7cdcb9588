"""Stalled senders and large bodies delay no valid request, and what they occupy is bounded."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import requests
import uvicorn

from bot0_dagster.common import limits
from bot0_dagster.db import database, seen_ids
from bot0_dagster.sources.event_builder import build_event
from bot0_dagster.web import protocol
from bot0_dagster.web.gateway import build_gateway
from tests.support import stalls
from tests.support.hooks import deploy_hook
from tests.support.waiting import wait_until

FORM_HEADER = "Content-Type: application/x-www-form-urlencoded\r\n"


@pytest.fixture
def hook(deployment, gateway):
    return deploy_hook()


@pytest.fixture
def short_timeout_port(deployment, monkeypatch):
    """The port of a gateway in this process, with a timeout of 1 s and a limit of 5 incomplete requests."""
    monkeypatch.setattr(protocol, "IDLE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(protocol, "MAX_INCOMPLETE_REQUESTS", 5)
    config = uvicorn.Config(build_gateway(), http=protocol.BoundedProtocol, lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        wait_until(lambda: server.started)
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def post_body(url, secret, body):
    """`body` may be an iterator, which is sent in chunks."""
    return requests.post(url, body, headers={"Authorization": f"Bearer {secret}"}, timeout=15)


def read_status(connection):
    return int(connection.recv(4096).split()[1])


@pytest.mark.parametrize("path", ["/hooks/unknown", "/hooks/ID", "/hooks/composio", "/decide/key", "/new"])
def test_stalled_bodies_delay_no_valid_request(deployment, gateway, hook, path):
    deployment.write_env(COMPOSIO_WEBHOOK_SECRET="secret")
    with stalls.stall_requests(deployment.port, path.replace("ID", str(hook.id)), 60, headers=FORM_HEADER):
        responses = [
            post_body(hook.url, hook.secret, body)
            for body in (b"{}", b"x" * 300_000, iter([b'{"chunked": true}']))
        ]
        responses.append(requests.get(f"{gateway}/api/openapi.json", timeout=15))
    assert [response.status_code for response in responses] == [200] * 4


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [("/hooks/unknown", 404), ("/api/triggers", 401), ("/api/proxy/composio/tools", 401), ("/mcp", 401)],
)
def test_a_request_that_cannot_succeed_is_refused_before_its_body(deployment, gateway, path, expected_status):
    with stalls.stall_requests(deployment.port, path) as [connection]:
        assert read_status(connection) == expected_status


def test_a_chunked_form_for_the_console_has_a_size_limit(deployment, gateway):
    chunks = (b"a=%b&" % (b"x" * 500_000) for _ in range(10))
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert requests.post(f"{gateway}/decide/key", chunks, headers=headers, timeout=30).status_code == 413


def test_oversized_headers_are_refused(deployment, gateway):
    with socket.create_connection(("127.0.0.1", deployment.port), 15) as connection:
        connection.sendall(b"POST /hooks/a HTTP/1.1\r\nX-Padding: " + b"x" * protocol.MAX_HEADER_BYTES)
        assert read_status(connection) == 431


@pytest.mark.parametrize("start", [b"Host: ", b"Host: localhost\r\nContent-Length: 50000\r\n\r\n"])
def test_a_trickling_sender_is_disconnected(short_timeout_port, start):
    with socket.create_connection(("127.0.0.1", short_timeout_port), 15) as connection:
        connection.sendall(b"POST /hooks/a HTTP/1.1\r\n" + start)
        with pytest.raises(ConnectionError):
            for _ in range(300):
                connection.sendall(b"x")
                time.sleep(0.1)


def test_a_stalled_sender_gets_a_timeout(short_timeout_port):
    with stalls.stall_requests(short_timeout_port, "/hooks/a", declared_bytes=100) as [connection]:
        assert read_status(connection) == 408


def test_a_slow_but_steady_sender_outlasts_the_timeout(short_timeout_port, hook, monkeypatch):
    def generate_chunks():
        for _ in range(40):
            yield b"x" * protocol.MIN_BYTES_PER_SECOND
            time.sleep(0.1)

    monkeypatch.setattr(protocol, "IDLE_TIMEOUT_SECONDS", 3)
    url = f"http://127.0.0.1:{short_timeout_port}/hooks/{hook.id}"
    assert post_body(url, hook.secret, generate_chunks()).status_code == 200


def test_the_oldest_incomplete_request_is_evicted_for_a_new_one(short_timeout_port, hook, monkeypatch):
    monkeypatch.setattr(protocol, "IDLE_TIMEOUT_SECONDS", 600)
    with stalls.stall_requests(short_timeout_port, "/hooks/a", 5, declared_bytes=100) as connections:
        wait_until(lambda: len(protocol.BoundedProtocol._timers) == 5)
        response = post_body(f"http://127.0.0.1:{short_timeout_port}/hooks/{hook.id}", hook.secret, b"{}")
        assert response.status_code == 200
        assert read_status(connections[0]) == 503


def test_a_large_delivery_does_not_lock_out_a_small_one(deployment, hook):
    """The large one is held inside its transaction, by an uncommitted row with its delivery id."""
    large_body = b"x" * 10 * limits.MB
    headers = {"Authorization": f"Bearer {hook.secret}", "Idempotency-Key": "large"}
    lock_wait_query = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    with ThreadPoolExecutor(1) as thread, database.transaction():
        seen_ids.insert_new_keys([(hook.id, build_event(None, None, "large").dedupe_key)])
        large_response = thread.submit(requests.post, hook.url, large_body, headers=headers)
        wait_until(lambda: deployment.run_sql(lock_wait_query))
        small_response = post_body(hook.url, hook.secret, b"{}")
        raise psycopg.Rollback
    assert small_response.status_code == 200
    assert large_response.result().json() == {"status": "stored"}
    assert deployment.get_trigger("watch")["fire_count"] == 2
