"""Loads one page in a Playwright tab, runs its steps, and captures its HTML or a screenshot."""

from contextlib import suppress
from typing import Any

from playwright.async_api import Error, FloatRect, Page, Response
from playwright.async_api import TimeoutError as PlaywrightTimeoutError

from bot0_dagster.common import limits
from bot0_dagster.errors import Bot0Error, HttpError
from bot0_dagster.models.hosts import Origin
from bot0_dagster.sources.polling.browser.render_request import SELECTED_ATTRIBUTE, RenderRequest
from bot0_dagster.sources.polling.poll_failures import SourceError, SourceUnavailableError

VIEWPORT_WIDTH = 1280
_SCREENSHOT_CLIP: FloatRect = {"x": 0, "y": 0, "width": VIEWPORT_WIDTH, "height": 4000}
# A page that keeps a connection open never becomes idle, and is read after this long.
_NETWORK_IDLE_TIMEOUT_MS = 3000

# Removes hidden elements unless they are selected, and moves the content of shadow roots into the HTML.
_FLATTEN_DOM = """([attribute, marksStrikethrough]) => {
    const hidden = [], hosts = [];
    const visit = root => root.querySelectorAll('*').forEach(element => {
        if (element.shadowRoot) { hosts.push(element); visit(element.shadowRoot); }
        const isSelected = element.hasAttribute(attribute) || element.querySelector(`[${attribute}]`);
        const style = getComputedStyle(element);
        if (style.display === 'none' && !isSelected) hidden.push(element);
        if (marksStrikethrough && style.textDecorationLine.includes('line-through')) {
            element.classList.add('line-through');
        }
    });
    visit(document.body ?? document.documentElement);
    hidden.forEach(element => element.remove());
    hosts.reverse().forEach(element => element.prepend(...element.shadowRoot.childNodes));
}"""


class PageLoader:
    def __init__(self, request: RenderRequest) -> None:
        self._request = request
        self._document_response: Response | None = None
        # The error message for a timeout while an element is awaited, or None at any other time.
        self._pending_problem: str | None = None

    def build_timeout_error(self) -> Bot0Error:
        """Return the error for a timeout at the current point of `load_page`."""
        if self._pending_problem:
            return SourceError(self._pending_problem)
        return SourceUnavailableError("The browser timed out.")

    async def load_page(self, page: Page) -> bytes:
        request = self._request

        def record_response(response: Response) -> None:
            if response.request.is_navigation_request() and response.frame == page.main_frame:
                self._document_response = response

        page.on("response", record_response)
        if request.headers:
            await self._inject_headers(page)
        try:
            Origin.from_url(request.url)
            await page.goto(request.url, wait_until="domcontentloaded")
        finally:
            self._check_status()
        await self._run_steps(page)
        if not request.wait_for:
            with suppress(PlaywrightTimeoutError):
                await page.wait_for_load_state("networkidle", timeout=_NETWORK_IDLE_TIMEOUT_MS)
        self._check_status()
        return await (self._capture_screenshot if request.capture.is_screenshot else self._capture_html)(page)

    def _check_status(self) -> None:
        if (response := self._document_response) and response.status >= 400:
            raise HttpError(response.status, response.status_text)

    async def _run_steps(self, page: Page) -> None:
        for action, selector, *value in self._request.steps:
            self._pending_problem = f"The step {action} {selector} matches no usable element."
            method = {"wait": "wait_for", "select": "select_option"}.get(action.lower(), action.lower())
            await getattr(page.locator(selector).first, method)(*value)
        if selector := self._request.wait_for:
            self._pending_problem = f"Nothing matches the selector {selector}."
            await page.locator(selector).first.wait_for(state="visible")
        if selector := self._request.capture.selector:
            self._pending_problem = f"Nothing matches the selector {selector}."
            await page.locator(selector).first.wait_for(state="attached")
        self._pending_problem = None

    async def _inject_headers(self, page: Page) -> None:
        """Playwright's `set_extra_http_headers` would send them on through a redirect to another host."""
        session = await page.context.new_cdp_session(page)

        async def continue_request(event: dict[str, Any]) -> None:
            with suppress(Error):
                is_same_origin = Origin.from_url(event["request"]["url"]) == Origin.from_url(
                    self._request.url
                )
                headers = event["request"]["headers"] | (self._request.headers if is_same_origin else {})
                pairs = [{"name": name, "value": value} for name, value in headers.items()]
                await session.send(
                    "Fetch.continueRequest", {"requestId": event["requestId"], "headers": pairs}
                )

        session.on("Fetch.requestPaused", continue_request)
        await session.send("Fetch.enable", {"patterns": [{"urlPattern": "http*"}]})

    async def _capture_html(self, page: Page) -> bytes:
        capture = self._request.capture
        if capture.selector:
            set_attribute = "(elements, name) => elements.forEach(element => element.setAttribute(name, ''))"
            await page.locator(capture.selector).evaluate_all(set_attribute, SELECTED_ATTRIBUTE)
        await page.evaluate(_FLATTEN_DOM, [SELECTED_ATTRIBUTE, capture.marks_strikethrough])
        html = (await page.content()).encode(errors="replace")
        if len(html) > limits.RESPONSE_BYTES:
            raise SourceError(f"The page is over the limit of {limits.RESPONSE_BYTES // limits.MB} MB.")
        return html

    async def _capture_screenshot(self, page: Page) -> bytes:
        capture = self._request.capture
        masks = [page.locator(selector) for selector in capture.mask_selectors]
        if capture.selector:
            return await page.locator(capture.selector).first.screenshot(animations="disabled", mask=masks)
        return await page.screenshot(animations="disabled", mask=masks, full_page=True, clip=_SCREENSHOT_CLIP)
