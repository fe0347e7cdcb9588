"""The environment variables that a detection script, a detector or an agent's shell inherits."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from bot0_dagster.common import network_environment

# An allow-list: the program search path, the locale and the network configuration.
_INHERITED_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ"),
    *network_environment.VARIABLES,
)


def get_inherited_environment() -> dict[str, str]:
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    proxies = {name.lower(): env[name] for name in network_environment.PROXY_VARIABLES if name in env}
    # curl reads only a lowercase http_proxy, and Node.js reads no proxy variable by default.
    return env | proxies | ({"NODE_USE_ENV_PROXY": "1"} if proxies else {})


def list_proxy_passwords(env: Mapping[str, str]) -> list[str]:
    """Return each password in the proxy URLs of `env`, both as written and percent-decoded."""
    matches = (re.search(r":([^:/]+)@", env.get(name, "")) for name in network_environment.PROXY_VARIABLES)
    return [spelling for match in matches if match for spelling in (match[1], unquote(match[1]))]
