"""Exports the proxy and certificate variables of `.env`, since HTTP libraries read only the environment."""

import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from bot0_dagster.common.text import expand_user_path

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
PATH_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    "NETRC",
)
_BYPASS_VARIABLES = ("no_proxy", "NO_PROXY")
VARIABLES = (*PROXY_VARIABLES, *_BYPASS_VARIABLES, *PATH_VARIABLES)

# Holds {name: [exported value, original value]}, so that a child process can also follow edits of `.env`.
EXPORT_RECORD = "_BOT0_EXPORTS"
_lock = threading.Lock()


def ignore_default_netrc() -> None:
    """`requests` would replace an explicit Authorization header with a login from ~/.netrc.

    Only bot0's entry points call this, so that a program that imports bot0 keeps its ~/.netrc.
    """
    os.environ.setdefault("NETRC", os.devnull)


def export_variables(dotenv: Mapping[str, str], workspace: Path, gateway_host: str) -> None:
    """Update `os.environ` from `dotenv`. A variable of the original environment wins, in either case."""
    with _lock:
        original = {name: os.environ.get(name, "") for name in VARIABLES}
        for name, (exported, previous) in json.loads(os.environ.get(EXPORT_RECORD, "{}")).items():
            if original[name] == exported:
                original[name] = previous
        values = {
            name: original[name] or ("" if original.get(name.swapcase()) else dotenv.get(name, ""))
            for name in VARIABLES
        }
        for name in PATH_VARIABLES:
            if values[name] and not original[name]:
                values[name] = str(expand_user_path(workspace, values[name]))
        if original["NETRC"] == os.devnull and dotenv.get("NETRC"):
            values["NETRC"] = str(expand_user_path(workspace, dotenv["NETRC"]))
        if any(values[name] for name in PROXY_VARIABLES):
            bypassed_hosts = values["no_proxy"] or values["NO_PROXY"]
            if bypassed_hosts != "*":
                hosts = [*bypassed_hosts.split(","), "localhost", "127.0.0.1", "::1", gateway_host]
                bypassed_hosts = ",".join(dict.fromkeys(filter(None, hosts)))
            values |= dict.fromkeys(_BYPASS_VARIABLES, bypassed_hosts)

        for name, value in values.items():
            if value != os.environ.get(name, ""):
                os.environ.update({name: value}) if value else os.environ.pop(name)
        exports = {name: [value, original[name]] for name, value in values.items() if value != original[name]}
        os.environ[EXPORT_RECORD] = json.dumps(exports)
