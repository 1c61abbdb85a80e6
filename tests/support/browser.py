"""A real Chromium, driven by Playwright. A test fails if its page logs an error or asks another origin for anything."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tests.support.live import Live
from tests.support.people import api
from tests.support.runs import PATIENCE

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
_FEATURES_OFF = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),  # hidden pages, which would cost 2 s for each visitor
    # This list replaces Playwright's own, so it repeats what keeps the browser quiet and predictable.
    *("AimEnabled", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints"),
    *("PreconnectToSearch", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "ThirdPartyStoragePartitioning"),
)
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    f"--disable-features={','.join(_FEATURES_OFF)}",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
_SHORT_PAUSES = "{ const wait = setTimeout; setTimeout = (act, ms, ...rest) => wait(act, Math.min(ms, 400), ...rest) }"


@contextmanager
def chromium() -> Iterator["Browser"]:
    """Playwright keeps an event loop running on this thread meanwhile, so `asyncio.run` cannot be used."""
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000 / 2)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class Visitor:
    """One person's browser, with storage of its own. `options` are those of a Playwright context."""

    def __init__(self, browser: "Browser", origin: str, **options: object) -> None:
        self.origin = origin
        self.problems: list[str] = []
        self._tolerated: tuple[str, ...] = ()
        self.context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
        self.context.set_default_timeout(2 * PATIENCE * 1000)
        self.context.on("console", self._note_message)
        self.context.on("weberror", lambda event: self.problems.append(event.error.stack or event.error.message))
        self.context.on("request", self._note_request)
        self.page = self.context.new_page()

    def __enter__(self) -> "Visitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.context.close()
        unexpected = [each for each in self.problems if not any(part in each for part in self._tolerated)]
        assert unexpected == []

    def tolerate(self, *parts: str) -> None:
        """Chromium logs each refusal as an error, with 'status of 403' or the like."""
        self._tolerated += parts

    def hurry(self) -> None:
        """Call it first. Else a page pauses for seconds between updates, and for up to 30 on a busy machine."""
        self.context.add_init_script(_SHORT_PAUSES)

    def go(self, path: str) -> "Page":
        self.page.goto(f"{self.origin}/#{path}")
        return self.page

    def sign_in(self, live: Live, token: str | None = None, path: str = "/") -> "Page":
        """As `rota web` does; by default as the server's owner."""
        with api(live, token) as http:
            code = http.post("/sessions/code").raise_for_status().json()["secret"]
        self.go(f"{path.partition('?')[0]}?code={code}").get_by_role("button", name="Sign out").wait_for()
        return self.go(path) if "?" in path else self.page

    def _note_message(self, message) -> None:
        if message.type == "error":
            self.problems.append(f"{message.text} ({message.location['url']})")

    def _note_request(self, request) -> None:
        if request.url != self.origin and not request.url.startswith((f"{self.origin}/", "data:", "blob:")):
            self.problems.append(f"asked for {request.url}")


@contextmanager
def opened(file: Path) -> Iterator["Page"]:
    """A page that stands alone, such as a report. It may fetch nothing."""
    with chromium() as browser, Visitor(browser, file.as_uri()) as visitor:
        visitor.page.goto(file.as_uri())
        yield visitor.page
