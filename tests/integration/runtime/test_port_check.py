"""The check of the ports at the start of `bot0 up`."""

import socket


def test_unusable_port_is_reported_in_one_line(new_deployment):
    with socket.create_server(("127.0.0.1", new_deployment.ui_port)):
        assert (
            new_deployment.get_error("up")
            == f"Error: Port {new_deployment.ui_port} is in use. Free it, or set BOT0_UI_PORT to another."
        )
    new_deployment.env["BOT0_PORT"] = "eighty"
    assert "BOT0_PORT must be a port" in new_deployment.get_error("up")
