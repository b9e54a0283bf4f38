"""These tests read the site that ``make book`` wrote, under a sub-path as on GitHub Pages."""

import os
from pathlib import Path

import pytest

from pkteach.paths import get_source_directory
from pkteach.site.assets import fetch_npm
from pkteach.site.server import serve_directory
from tools.chromium import launch_chromium


@pytest.fixture(scope="session")
def site_directory():
    directory = Path(
        os.environ.get("PKTEACH_SITE", get_source_directory() / "_build" / "html")
    ).resolve()
    if not (directory / "index.html").is_file():
        pytest.fail(f"there is no site in {directory}: run `make book` first", pytrace=False)
    return directory


@pytest.fixture(scope="session")
def site_url(site_directory):
    with serve_directory(site_directory.parent) as root:
        yield f"{root}{site_directory.name}/"


# Playwright keeps an event loop running while it is open, which other tests cannot share.
@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, site_url):
    """Open a page. The test fails if it logs an error or asks for anything outside the site."""
    contexts, page_errors = [], []

    def open_checked_page(path, *, root=site_url, expect_errors=False, prepare=None, **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        context.set_default_timeout(60_000)
        contexts.append(context)
        allowed_prefixes = (root, "blob:", "data:")
        context.on(
            "request", lambda r: r.url.startswith(allowed_prefixes) or page_errors.append(r.url)
        )
        if not expect_errors:
            context.on("console", lambda m: m.type == "error" and page_errors.append(m.text))
            context.on("response", lambda r: r.status >= 400 and page_errors.append(r.url))
            context.on("weberror", lambda e: page_errors.append(str(e.error)))
        if prepare:
            prepare(context)
        page = context.new_page()
        page.goto(root + path)
        return page

    yield open_checked_page
    for context in contexts:
        context.close()
    assert page_errors == []


@pytest.fixture(scope="session")
def find_axe_violations(tmp_path_factory):
    """Return a function that lists a page's serious and critical axe-core violations."""
    axe_directory = tmp_path_factory.mktemp("axe")
    fetch_npm("axe-core@4.14.2", "", r"axe\.min\.js", axe_directory)

    def run_axe(page, rule_ids=None):
        if not page.evaluate("'axe' in window"):
            page.add_script_tag(path=axe_directory / "axe.min.js")
        axe_options = {"resultTypes": ["violations"], "preload": False}
        axe_options |= {"runOnly": rule_ids} if rule_ids else {}
        # Typeset glyphs and the marks of a chart are most of a page's nodes, and hold no text.
        axe_scope = {"exclude": ["mjx-math", "mjx-assistive-mml", ".pk-view svg"]}
        violations = page.evaluate(
            "async (a) => (await axe.run(...a)).violations", [axe_scope, axe_options]
        )
        return [
            f"{violated_rule['id']}: {node['html'][:160]} {node['failureSummary']}"
            for violated_rule in violations
            if violated_rule["impact"] in ("serious", "critical")
            for node in violated_rule["nodes"][:3]
        ]

    return run_axe
