"""Loading Python into the page, when the connection or the browser fails."""

import re

import pytest
from playwright.sync_api import expect

from pkteach import explorers
from tests.book.explorer_driver import (
    assert_matches_native,
    find_explorer_page,
    wait_for_explorer,
    wait_for_state,
)

PRESET = explorers.load("changes").guides[0].settings


def press_preset(open_page, file, handler):
    """Click a preset, with the first request for ``file`` routed to ``handler``."""

    def prepare(context):
        context.clock.install()
        context.route(f"**/{file}", handler, times=1)

    page = open_page(find_explorer_page("changes"), expect_errors=True, prepare=prepare)
    explorer_locator = wait_for_explorer(page, "changes")
    explorer_locator.locator(".pk-preset").first.click()
    return page, explorer_locator


def wait_for_workers(page, worker_count):
    for _ in range(200):
        if len(page.workers) == worker_count:
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"{len(page.workers)} workers are running")


def test_stalled_download_reports_progress_and_can_be_retried(open_page, site_directory):
    page, explorer_locator = press_preset(open_page, "numpy.zip", lambda route: None)
    directory = site_directory / "_static"
    runtime_paths = [
        *directory.glob("vendor/pyodide/*"),
        directory / "pkteach.zip",
        directory / "vega.js",
    ]
    megabytes_by_file = {path.name: path.stat().st_size / 1e6 for path in runtime_paths}
    total_megabytes = sum(megabytes_by_file.values())
    progress_text = (
        f"{total_megabytes - megabytes_by_file['numpy.zip']:.1f} of {total_megabytes:.1f} MB"
    )
    status_locator = explorer_locator.locator(".pk-status")
    expect(status_locator).to_contain_text(progress_text, timeout=60_000)
    page.wait_for_timeout(300)  # for the last bytes of the other files
    page.clock.fast_forward(11_000)
    expect(status_locator).to_contain_text(f"stuck at {progress_text}")

    explorer_locator.get_by_role("button", name="Try again").press("Enter")
    assert_matches_native(explorer_locator, "changes", PRESET)
    expect(status_locator).to_be_focused()
    assert status_locator.inner_text().strip() == ""
    wait_for_workers(page, 1)


@pytest.mark.parametrize(
    ("file", "response", "message"),
    [
        ("worker.js", {"status": 404}, "did not download"),
        ("vega.js", {"status": 503}, "did not download"),
        ("pyodide.asm.wasm", {"body": "not WebAssembly"}, "could not start"),
        pytest.param("pkteach.zip", {"body": "x"}, "could not start", marks=pytest.mark.slow),
    ],
)
def test_load_failure_shows_message_and_terminates_worker(open_page, file, response, message):
    page, explorer_locator = press_preset(open_page, file, lambda route: route.fulfill(**response))
    wait_for_state(explorer_locator, "error")
    assert message in explorer_locator.locator(".pk-status").inner_text()
    assert not re.search(r"Error|Traceback|http|\.(js|wasm|zip)", explorer_locator.inner_text())
    wait_for_workers(page, 0)
    if file == "vega.js":
        explorer_locator.get_by_role("button", name="Try again").click()
        assert_matches_native(explorer_locator, "changes", PRESET)


def test_failed_widget_download_can_be_retried(open_page):
    def prepare(context):
        context.route("**/embed-amd.js", lambda route: route.abort(), times=1)

    page = open_page(find_explorer_page("changes"), expect_errors=True, prepare=prepare)
    page.get_by_role("button", name="Try again").click()
    assert wait_for_explorer(page, "changes").locator("[role=slider]").count() == 4
    expect(page.locator("#explorer-changes .pk-status")).to_be_focused()


def test_link_settings_and_typed_values_survive_changes_during_loading(open_page):
    pending_routes = []
    page = open_page(
        f"{find_explorer_page('changes')}?explorer=changes&tau2=0.3&r2=0,015&subjects=9&seed=7",
        prepare=lambda context: context.route("**/runtime.json", pending_routes.append),
    )
    explorer_locator = wait_for_explorer(page, "changes")
    explorer_locator.locator('[data-name="subjects"] [role=slider]').press("ArrowRight")
    explorer_locator.get_by_role("button", name="New sample").click()
    readout = explorer_locator.locator('[data-name="sigma2"] .widget-readout')
    readout.fill("0.001")  # half a step
    readout.press("Enter")
    explorer_locator.locator('[data-name="tau2"] [role=slider]').press("ArrowLeft")
    while not pending_routes:
        page.wait_for_timeout(50)
    pending_routes[0].continue_()
    expected = {"tau2": 0.29, "sigma2": 0.001, "r2": 0.015, "subjects": 10, "seed": 8}
    assert_matches_native(explorer_locator, "changes", expected)
    assert explorer_locator.locator(".widget-readout").all_inner_texts() == [
        "0.29",
        "0.001",
        "0.015",
        "10",
    ]
    assert "sigma2=0.001" in page.url
