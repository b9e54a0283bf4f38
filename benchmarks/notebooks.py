"""An assignment in the browser: its download size, and the time from opening to the first check.

Run ``make book`` first. Times are wall-clock, from a local server, so use an idle machine.
"""

import gzip
import sys
import time
from pathlib import Path
from statistics import median
from urllib.parse import unquote, urlsplit

from playwright.sync_api import BrowserContext

from pkteach.paths import get_source_directory
from pkteach.site.server import serve_directory
from tools.chromium import launch_chromium
from tools.lite import Notebook, make_notebook_url

REPEAT_COUNT = 3


def main(site_directory: Path | None = None) -> None:
    """Print the download size, and the median times with a cold and a warm cache."""
    site_directory = site_directory or get_source_directory() / "_build" / "html"
    cold_seconds, warm_seconds = [], []
    requested_urls: set[str] = set()
    with serve_directory(site_directory) as base_url, launch_chromium() as browser:
        for _ in range(REPEAT_COUNT):
            with browser.new_context() as context:
                context.on("request", lambda request: requested_urls.add(request.url))
                cold_seconds.append(_time_first_check(context, base_url))
                warm_seconds.append(_time_first_check(context, base_url))
    requested_paths = {
        site_directory / unquote(urlsplit(url).path[1:])
        for url in requested_urls
        if url.startswith(base_url)
    }
    downloaded_file_bytes = [path.read_bytes() for path in requested_paths if path.is_file()]
    uncompressed_bytes, gzipped_bytes = (
        sum(map(len, downloaded_file_bytes)),
        sum(len(gzip.compress(file_bytes, 6)) for file_bytes in downloaded_file_bytes),
    )
    print(
        f"Download: {len(downloaded_file_bytes)} files, {gzipped_bytes / 1e6:.1f} MB gzipped "
        f"({uncompressed_bytes / 1e6:.1f} plain)"
    )
    print(
        f"To the first check: {median(cold_seconds):.1f} s at first, {median(warm_seconds):.1f} s "
        "next time"
    )


def _time_first_check(context: BrowserContext, base_url: str) -> float:
    with context.new_page() as page:
        start_time = time.perf_counter()
        page.goto(base_url + make_notebook_url("assignments/moments"))
        notebook = Notebook(page)
        source_by_id = {cell["id"]: cell["source"] for cell in notebook.get_cells()}
        cell_sources = [
            "student_id = 's1'",
            source_by_id["setup"],
            "sigma2 = 0.12",
            source_by_id["test_sigma2"],
        ]
        assert "is right" in notebook.execute("\n".join(cell_sources))
        return time.perf_counter() - start_time


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
