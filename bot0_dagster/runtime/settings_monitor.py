"""Validates each edit of `.env` for `bot0 up`, publishes the accepted values, and reports the others."""

import logging
import os
import shutil
from collections.abc import Iterator

from bot0_dagster.common import env_file, network_environment
from bot0_dagster.common.text import expand_user_path
from bot0_dagster.config import RejectedValue, Settings, get_settings
from bot0_dagster.config.loader import load_settings, publish_settings
from bot0_dagster.db import outbox
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.hosts import Origin
from bot0_dagster.models.providers import split_model
from bot0_dagster.notifications import sender

_PROXY_SCHEMES = ("", "http", "https", "socks5", "socks5h")


class SettingsMonitor:
    def __init__(self, initial: Settings) -> None:
        """Raise if a setting of `initial` is invalid."""
        for _, message in find_errors(initial):
            raise Bot0Error(message)
        # The alert below replaces this process's warning, which would also break the JSON log format.
        logging.getLogger(get_settings.__module__).setLevel(logging.ERROR)
        self._last_checked = self._accepted = initial
        self._reported: set[RejectedValue] = set()

    def check_for_edits(self) -> None:
        current = get_settings()
        # A rejected value may become valid without an edit, when the file that it names appears.
        if current is not self._last_checked or current.rejections:
            accepted = load_settings(current.home, current.workspace, find_errors)
            if accepted != self._accepted:
                publish_settings(accepted)
            self._last_checked, self._accepted = current, accepted
        self._reported &= set(self._accepted.rejections)
        for rejection in set(self._accepted.rejections) - self._reported:
            outbox.add_notification(None, "alert", "An edit of .env was not applied", rejection.describe())
            self._reported.add(rejection)


def find_errors(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each invalid variable with a message, for checks too slow or too strict for every command."""
    for number, url in enumerate(settings.notify_urls, 1):
        if cause := sender.validate_url(url):
            yield "BOT0_NOTIFY", f"{sender.describe_target(number, url)} {cause}."
    if model := settings.model:
        try:
            split_model(model)
        except Bot0Error as error:
            yield "BOT0_MODEL", f"BOT0_MODEL: {error}"
    if (browser := settings.browser) and not shutil.which(browser):
        yield "BOT0_BROWSER", f"BOT0_BROWSER must name an executable, not {browser!r}."
    if (sandbox := settings.browser_sandbox) and sandbox.lower() not in ("on", "off"):
        yield "BOT0_BROWSER_SANDBOX", f"BOT0_BROWSER_SANDBOX must be on or off, not {sandbox!r}."

    # A URL may contain a password, so the messages do not quote it.
    names = filter(env_file.SETTING_NAME_PATTERN.fullmatch, sorted({*os.environ, *settings.dotenv}))
    for name, url in settings.get_variables(name for name in names if name.endswith("_BASE_URL")).items():
        if not _is_http_url(url):
            yield name, f"{name} must be an http or https URL."
    for name in network_environment.PROXY_VARIABLES:
        scheme, _, address = settings.dotenv.get(name, "").rpartition("://")
        if (scheme or address) and not (scheme in _PROXY_SCHEMES and _is_http_url(f"http://{address}")):
            yield (
                name,
                f"{name} must be the URL of an HTTP or SOCKS5 proxy, such as http://proxy.example.com:3128.",
            )
    for name in network_environment.PATH_VARIABLES:
        if (path := settings.dotenv.get(name)) and not expand_user_path(settings.workspace, path).exists():
            yield name, f"{name} must name an existing path, not {path!r}."


def _is_http_url(url: str) -> bool:
    try:
        Origin.from_url(url)
    except Bot0Error:
        return False
    return " " not in url
