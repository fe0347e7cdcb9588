"""Checks the configured ports before any process starts, so that a conflict gets one clear error."""

import errno

import tenacity

from bot0_dagster.config import LOOPBACK, Settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.runtime.cluster import Address
from bot0_dagster.system.ports import create_listener


def check_ports(settings: Settings, with_ui: bool, address: Address | None) -> None:
    """Raise if two variables name the same port, or if one of the ports cannot be bound."""
    variables_by_port: dict[int, str] = {}
    for variable, host, port in (
        ("BOT0_PORT", settings.host, settings.port),
        ("BOT0_HOOKS_PORT", settings.host, settings.hooks_port),
        ("BOT0_UI_PORT", LOOPBACK, settings.ui_port if with_ui else None),
        *([("BOT0_ADDRESS", address.host, address.port)] if address else []),
    ):
        if port:
            if (other_variable := variables_by_port.setdefault(port, variable)) != variable:
                raise Bot0Error(f"{other_variable} and {variable} are both {port}. Give each its own port.")
            _check_port(host, port, variable)


def _check_port(host: str, port: int, variable: str) -> None:
    try:
        _bind_port(host, port)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            host_variable = "BOT0_ADDRESS" if variable == "BOT0_ADDRESS" else "BOT0_HOST"
            raise Bot0Error(f"{host_variable} must be an address of this machine, not {host!r}.") from None
        cause = "in use" if error.errno == errno.EADDRINUSE else f"not allowed on {host}"
        raise Bot0Error(f"Port {port} is {cause}. Free it, or set {variable} to another.") from None


# The processes of a supervisor that has just been killed take a moment to release their ports.
@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: getattr(error, "errno", None) == errno.EADDRINUSE),
    stop=tenacity.stop_after_delay(1),
    wait=tenacity.wait_fixed(0.1),
    reraise=True,
)
def _bind_port(host: str, port: int) -> None:
    create_listener(host, port).close()
