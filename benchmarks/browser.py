"""The built site in Chromium: its download sizes, and its explorers' response times.

Run ``make book`` first. Times are wall-clock medians, so use an idle machine.
"""

import gzip
import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Locator

from pkteach import explorers
from pkteach.explorers.session import Session
from pkteach.notebooks.pages import list_page_names
from pkteach.paths import get_source_directory
from pkteach.site.server import serve_directory
from tools.chromium import launch_chromium

REPEAT_COUNT = 15

_WAIT_FOR_TYPESETTING_JS = """async () => {
  await window.MathJax?.startup?.promise;
  document.body.getBoundingClientRect();
  await document.fonts.ready;
}"""
# Inside the worker, time each reply from the request until it is ready to post.
_INSTRUMENT_WORKER_JS = """() => {
  const [handleMessage, post] = [onmessage, postMessage];
  self.requests = [];
  onmessage = (event) => {
    const start = performance.now();
    self.postMessage = (reply) => {
      requests.push([event.data.request, performance.now() - start]);
      post(reply);
    };
    handleMessage(event);
  };
}"""
# Move the first slider one step, or press the explorer's button, and time the frames.
_ADVANCE_CONTROL_JS = """(root, key) => new Promise((resolve, reject) => {
  let firstFrameMs;
  const start = performance.now();
  const observer = new MutationObserver(() => {
    const { state } = root.dataset;
    const elapsedMs = performance.now() - start;
    if (state === "draft" || state === "done") firstFrameMs ??= elapsedMs;
    if (state === "done") observer.disconnect(), resolve([firstFrameMs, elapsedMs]);
    if (state === "error") reject(root.querySelector(".pk-error").textContent);
  });
  observer.observe(root, { attributeFilter: ["data-state"] });
  const handle = root.querySelector("[role=slider]");
  if (handle) handle.dispatchEvent(new KeyboardEvent("keydown", { key }));
  else root.querySelector(".pk-slot button[aria-disabled=false], .pk-preset").click();
})"""


def main(site_directory: Path | None = None) -> None:
    """Print the page sizes, each explorer's response times and the runtime's size."""
    site_directory = site_directory or get_source_directory() / "_build" / "html"
    built_page_names = [
        explorer_page_name
        for explorer_page_name in list_page_names(get_source_directory())
        if (site_directory / f"{explorer_page_name}.html").is_file()
    ]
    with serve_directory(site_directory) as base_url, launch_chromium() as browser:
        _print_page_sizes(browser, site_directory, base_url, built_page_names)
        print("\nExplorer   start (s)  first picture (ms)  finished (ms)  computing (ms)  / native")
        for explorer_name in explorers.NAMES:
            explorer_page_name = next(
                page_name
                for page_name in built_page_names
                if f'id="explorer-{explorer_name}"' in _read_page_html(site_directory, page_name)
            )
            runtime_urls = _time_explorer(
                browser, f"{base_url}{explorer_page_name}.html", explorer_name
            )
        print(
            f"\nRuntime, gzipped: {_measure_gzipped_megabytes(site_directory, runtime_urls):.1f} "
            "MB (target: at most 15)"
        )


def _read_page_html(site_directory: Path, page: str) -> str:
    return (site_directory / f"{page}.html").read_text(encoding="utf-8")


def _measure_gzipped_megabytes(site_directory: Path, urls: list[str]) -> float:
    served_paths = {
        site_directory / urlsplit(url).path[1:] for url in urls if url.startswith("http")
    }
    return (
        sum(len(gzip.compress(served_path.read_bytes(), 6)) for served_path in served_paths) / 1e6
    )


def _print_page_sizes(
    browser: Browser, site_directory: Path, base_url: str, pages: list[str]
) -> None:
    megabytes_by_page = {}
    for page_name in pages:
        with browser.new_context() as context:
            requested_urls = _record_request_urls(context)
            _open_page(context, f"{base_url}{page_name}.html")
            megabytes_by_page[page_name] = _measure_gzipped_megabytes(
                site_directory, requested_urls
            )
    explorer_pages = [
        page_name
        for page_name in pages
        if 'class="pk-explorer' in _read_page_html(site_directory, page_name)
    ]
    text_pages = [page_name for page_name in pages if page_name not in explorer_pages]
    for group_label, group_page_names in (
        ("Text pages (target: at most 1.5)", text_pages),
        ("With an explorer", explorer_pages),
    ):
        if group_page_names:
            largest_page = max(group_page_names, key=megabytes_by_page.__getitem__)
            print(
                f"{group_label}, MB gzipped with a cold cache: median "
                f"{median(map(megabytes_by_page.__getitem__, group_page_names)):.2f}, "
                f"most {megabytes_by_page[largest_page]:.2f} ({Path(largest_page).name})"
            )


def _open_page(context: Any, url: str) -> Any:
    """Open ``url`` and wait for fonts and controls, which may load after the network is idle."""
    page = context.new_page()
    page.goto(url, wait_until="networkidle")
    page.wait_for_function("!document.querySelector('.pk-explorer:not([data-state])')")
    page.evaluate(_WAIT_FOR_TYPESETTING_JS)
    return page


def _record_request_urls(context: Any) -> list[str]:
    urls: list[str] = []
    context.on("request", lambda request: urls.append(request.url))
    return urls


def _time_explorer(browser: Browser, url: str, explorer_name: str) -> list[str]:
    """Print the explorer's timings, and return the URLs that were downloaded to run it."""
    with browser.new_context() as context:
        page = _open_page(context, url)
        explorer_locator = page.locator(f"#explorer-{explorer_name}[data-state]")
        runtime_urls = _record_request_urls(context)
        startup_seconds = _advance_control(explorer_locator, 0)[1] / 1000
        page.workers[0].evaluate(_INSTRUMENT_WORKER_JS)
        native_session = Session(explorers.load(explorer_name))
        interaction_timings_ms = [
            _time_interaction(explorer_locator, repeat_index + 1, native_session)
            for repeat_index in range(REPEAT_COUNT + 1)
        ][1:]  # without the warm-up
    first_frame_ms, final_frame_ms, worker_ms, native_ms = zip(*interaction_timings_ms, strict=True)
    print(
        f"{explorer_name:10} {startup_seconds:9.1f} {median(first_frame_ms):19.0f} "
        f"{median(final_frame_ms):14.0f} {median(worker_ms):15.1f} "
        f"{median(worker_ms) / median(native_ms):9.1f}"
    )
    return runtime_urls


def _advance_control(explorer_locator: Locator, step_index: int) -> list[float]:
    arrow_key = "ArrowLeft" if step_index % 2 else "ArrowRight"
    frame_times_ms: list[float] = explorer_locator.evaluate(_ADVANCE_CONTROL_JS, arrow_key)
    return frame_times_ms


def _time_interaction(explorer_locator: Locator, step_index: int, session: Session) -> list[float]:
    """Return milliseconds to the first and final frames, and to compute in Pyodide and natively.

    The worker and the native code alternate, so each starts with caches that the other has used.
    """
    frame_times_ms = _advance_control(explorer_locator, step_index)
    timed_worker_requests = explorer_locator.page.workers[0].evaluate("requests.splice(0)")
    start_time = time.perf_counter()
    native_replies = [session.respond(request) for request, _ in timed_worker_requests]
    native_ms = 1000 * (time.perf_counter() - start_time)
    assert "error" not in json.loads(native_replies[-1])
    return [
        *frame_times_ms,
        sum(worker_request_ms for _, worker_request_ms in timed_worker_requests),
        native_ms,
    ]


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
