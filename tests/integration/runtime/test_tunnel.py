"""The authenticated relay to another daemon's code server."""

import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import pytest

from bot0_dagster.runtime.tunnel import Tunnel
from bot0_dagster.system.ports import find_free_port

HOST = "127.0.0.1"
KEY = bytes(range(32))


class EchoHandler(StreamRequestHandler):
    def handle(self):
        self.server.connection_count += 1
        self.wfile.write(self.rfile.readline())


@pytest.fixture
def directory():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@pytest.fixture
def echo_server(directory):
    """A Unix socket server, exposed on its `port`."""
    with ThreadingUnixStreamServer(str(directory / "echo"), EchoHandler) as server:
        server.port, server.connection_count, server.daemon_threads = find_free_port(), 0, True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        Tunnel(KEY).expose_socket(directory / "echo", HOST, server.port)
        yield server
        server.shutdown()


def test_peer_with_the_key_exchanges_a_large_message(directory, echo_server):
    Tunnel(KEY).forward_socket(directory / "peer", HOST, echo_server.port)
    message = b"x" * 5_000_000 + b"\n"
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(30)
        client.connect(str(directory / "peer"))
        client.sendall(message)
        assert client.makefile("rb").read() == message


def test_client_without_the_key_never_reaches_the_socket(echo_server):
    assert not Tunnel(bytes(32)).is_reachable(HOST, echo_server.port)
    with socket.create_connection((HOST, echo_server.port), 30) as client, suppress(ConnectionError):
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        client.makefile("rb").read()
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with pytest.raises(OSError), socket.create_connection((HOST, echo_server.port), 30) as client:
        context.wrap_socket(client)
    assert echo_server.connection_count == 0


def test_server_with_a_certificate_and_no_key_is_not_trusted(directory):
    pem = directory / "server.pem"
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={HOST}", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    def accept_client():
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.sendall(b"\x01")
            connection.recv(1)

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept_client, daemon=True).start()
        assert not Tunnel(KEY).is_reachable(*listener.getsockname())


def test_peer_is_reachable_only_while_its_socket_listens(directory, echo_server):
    tunnel = Tunnel(KEY)
    assert tunnel.is_reachable(HOST, echo_server.port)
    (directory / "echo").unlink()
    assert not tunnel.is_reachable(HOST, echo_server.port)
