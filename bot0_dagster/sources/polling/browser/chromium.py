"""Manages Chromium. Run as a program, it keeps one browser running and gives each poll a new context."""

import asyncio
import json
import os
import re
import shutil
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

from playwright.async_api import Browser, Error, Page, Playwright, ProxySettings, async_playwright

from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.browser.page_loader import VIEWPORT_WIDTH, PageLoader
from bot0_dagster.sources.polling.browser.render_request import RenderRequest, is_browser_sandboxed
from bot0_dagster.sources.polling.poll_failures import (
    NetworkUnreachableError,
    SourceError,
    SourceUnavailableError,
)
from bot0_dagster.system import fork_server

_EXECUTABLES = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
# More than `engine.admission` admits, so that hanging pages leave slots for the others.
_MAX_PAGES = 32
_IDLE_TIMEOUT_SECONDS = 3600
_UNREACHABLE_CODES = ("NAME_NOT_RESOLVED", "INTERNET_DISCONNECTED", "ADDRESS_UNREACHABLE")


class Renderer:
    def __init__(self, playwright: Playwright) -> None:
        self._playwright = playwright
        # By CDP URL. The key of the browser that this process launched is "".
        self._browsers: dict[str, Browser] = {}
        self._launch_lock, self._page_slots = asyncio.Lock(), asyncio.Semaphore(_MAX_PAGES)
        self._last_used_at = 0.0

    async def render_page(self, request: RenderRequest) -> bytes:
        self._last_used_at = time.monotonic()
        loader = PageLoader(request)
        try:
            async with (
                asyncio.timeout(request.timeout_seconds),
                self._page_slots,
                self._open_page(request) as page,
            ):
                return await loader.load_page(page)
        except TimeoutError:
            raise loader.build_timeout_error() from None
        except Error as error:
            raise _translate_error(error) from None

    async def close_idle_browsers(self) -> None:
        while True:
            await asyncio.sleep(60)
            while self._browsers and time.monotonic() - self._last_used_at > _IDLE_TIMEOUT_SECONDS:
                await self._browsers.popitem()[1].close()

    @asynccontextmanager
    async def _open_page(self, request: RenderRequest) -> AsyncIterator[Page]:
        browser = await self._get_browser(request.cdp_url)
        context = await browser.new_context(
            storage_state=request.storage_state,
            accept_downloads=False,
            viewport={"width": VIEWPORT_WIDTH, "height": 800},
            proxy=None if request.cdp_url else _get_proxy_settings(request.url),
        )
        try:
            context.set_default_timeout(0)
            yield await context.new_page()
        finally:
            await context.close()

    async def _get_browser(self, cdp_url: str) -> Browser:
        async with self._launch_lock:
            if not ((browser := self._browsers.get(cdp_url)) and browser.is_connected()):
                browser = await (
                    self._connect_browser(cdp_url) if cdp_url else _launch_browser(self._playwright)
                )
                self._browsers[cdp_url] = browser
            return browser

    async def _connect_browser(self, cdp_url: str) -> Browser:
        try:
            return await self._playwright.chromium.connect_over_cdp(cdp_url)
        except Error as error:
            raise SourceUnavailableError(error.message.partition("\n")[0]) from None


def render_once(request: RenderRequest) -> bytes:
    """Render a page in a browser that is launched for this call."""

    async def render_page() -> bytes:
        async with async_playwright() as playwright:
            return await Renderer(playwright).render_page(request)

    return asyncio.run(render_page())


def save_login(url: str, path: Path, wait_for_user: Callable[[], object]) -> None:
    """Show `url` in a browser window, and write its cookies and storage once `wait_for_user` returns."""

    async def save_storage_state() -> None:
        async with async_playwright() as playwright:
            browser = await _launch_browser(playwright, headless=False)
            page = await browser.new_page(proxy=_get_proxy_settings(url))
            await page.goto(url)
            await asyncio.to_thread(wait_for_user)
            path.touch(0o600)
            await page.context.storage_state(path=path, indexed_db=True)

    try:
        asyncio.run(save_storage_state())
    except Error as error:
        raise Bot0Error(f"The login was not saved: {error.message.splitlines()[0]}") from None


def _translate_error(error: Error) -> Bot0Error:
    """Playwright exposes Chromium's network error code only in the message."""
    message = error.message.partition("\n")[0]
    if not (match := re.search(r"net::ERR_(\w+)", message)):
        return SourceError(message)
    error_type = NetworkUnreachableError if match[1] in _UNREACHABLE_CODES else SourceUnavailableError
    return error_type(f"Connection error: {message}")


def _get_proxy_settings(url: str) -> ProxySettings | None:
    """Chromium ignores the credentials in a proxy variable, and on a desktop the variable itself."""
    proxies = getproxies_environment()
    if not (address := proxies.get(urlsplit(url).scheme) or proxies.get("all")):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    # In NO_PROXY a domain covers its subdomains, for which Chromium needs a separate pattern.
    hosts = [host.lstrip(".") for host in proxies.get("no", "").replace(",", " ").split()]
    return {
        "server": f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}",
        "username": unquote(proxy.username or ""),
        "password": unquote(proxy.password or ""),
        "bypass": ",".join([*hosts, *(f".{host}" for host in hosts)]),
    }


async def _launch_browser(playwright: Playwright, headless: bool = True) -> Browser:
    candidates = [configured] if (configured := os.environ.get("BOT0_BROWSER")) else _EXECUTABLES
    if not (executable := next(filter(None, map(shutil.which, candidates)), None)):
        raise Bot0Error("No Chromium is on PATH. Install it, or name its executable in BOT0_BROWSER.")
    is_sandboxed = is_browser_sandboxed(os.environ)
    try:
        return await playwright.chromium.launch(
            executable_path=executable, headless=headless, chromium_sandbox=is_sandboxed
        )
    except Error as error:
        if is_sandboxed and re.search("(?i)sandboxing failed|no usable sandbox", error.message):
            message = "Chromium has no sandbox here. BOT0_BROWSER_SANDBOX=off runs it without."
            raise Bot0Error(message) from None
        raise


async def _serve_requests() -> None:
    loop = asyncio.get_running_loop()
    async with async_playwright() as playwright:
        renderer = Renderer(playwright)
        idle_monitor = asyncio.create_task(renderer.close_idle_browsers())

        def handle_connection(connection: Connection) -> None:
            with connection, suppress(OSError, EOFError):
                request = RenderRequest.from_json(json.loads(connection.recv_bytes()))
                rendering = asyncio.run_coroutine_threadsafe(renderer.render_page(request), loop)
                connection.send(rendering.exception() or rendering.result())

        def accept_connections() -> None:
            for connection, _ in fork_server.accept_connections():
                threading.Thread(target=handle_connection, args=[connection], daemon=True).start()

        await asyncio.to_thread(accept_connections)
        idle_monitor.cancel()


if __name__ == "__main__":
    asyncio.run(_serve_requests())
