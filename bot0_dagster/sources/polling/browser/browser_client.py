"""Requests a rendered page: from the shared browser if the poll has its socket, or else from a new one."""

import json
import socket
from dataclasses import asdict
from pathlib import Path

from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import read_user_file
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.browser.options import RenderingSource
from bot0_dagster.sources.polling.browser.render_request import Capture, RenderRequest
from bot0_dagster.sources.polling.shared.variable_expansion import (
    expand_headers,
    expand_url,
    expand_variables,
)
from bot0_dagster.system import fork_server

# Of the poll's timeout, so that the browser can report which step timed out.
_TIMEOUT_SHARE = 0.8


def render_page(source: RenderingSource, capture: Capture, browser_socket: socket.socket | None) -> bytes:
    """Return the HTML of the source's page, or a PNG if `capture` is a screenshot."""
    request = RenderRequest(
        url=expand_url(source.target),
        headers=expand_headers(source.headers),
        steps=[list(map(expand_variables, step)) for step in source.parsed_steps],
        wait_for=source.wait_for,
        cdp_url=expand_variables(source.cdp),
        storage_state=_read_login(Path(source.login).expanduser()) if source.login else None,
        timeout_seconds=_TIMEOUT_SHARE * source.timeout_seconds,
        capture=capture,
    )
    if not browser_socket:
        from bot0_dagster.sources.polling.browser import chromium

        return chromium.render_once(request)
    with fork_server.open_connection(browser_socket) as connection:
        # JSON, since the browser server may be less confined than this process, and must not unpickle.
        connection.send_bytes(json.dumps(asdict(request)).encode())
        if isinstance(reply := connection.recv(), Exception):
            raise reply
        return bytes(reply)


def _read_login(path: Path) -> Json:
    try:
        return json.loads(read_user_file(path, limits.FILE_BYTES))
    except ValueError:
        raise Bot0Error(f"{path} is not a saved login. `bot0 login` creates one.") from None
