"""A headless Chromium, for the PDF, the browser tests and the benchmarks."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

_LOOPBACK_ONLY_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Launch the Chromium on PATH, or else the one from ``playwright install chromium``.

    It resolves no host name other than localhost and 127.0.0.1.
    """
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable_path, args=[_LOOPBACK_ONLY_FLAG]
        )
        try:
            yield browser
        finally:
            browser.close()
