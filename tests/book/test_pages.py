"""Every page, as a reader meets it."""

import gzip
import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from pkteach.notebooks.pages import list_page_names
from pkteach.paths import get_source_directory

PAGES = list_page_names(get_source_directory())
CHAPTERS = [page for page in PAGES if re.search(r"/\d\d-", page)]
# A chapter with an explorer, the page with most mathematics, the reference, and a page of tables.
QUICK_PAGES = [f"chapters/{name}" for name in ("12-population", "appendix", "api", "file-formats")]

# The article's text outside code and typeset math, with what is folded away.
GET_PROSE_SCRIPT = """() => {
  const article = document.querySelector("article").cloneNode(true);
  article.querySelectorAll("pre, code, script, style, mjx-container").forEach((e) => e.remove());
  return article.textContent;
}"""
# The theme clips what overflows, so look also for content that sticks out with no way to scroll.
FIND_OVERFLOW_SCRIPT = """() => {
  const page = document.documentElement;
  const scrolls = (e) => e.closest("article") && e.tagName !== "ARTICLE" &&
    (/auto|scroll/.test(getComputedStyle(e).overflowX) || scrolls(e.parentElement));
  const wide = [...document.querySelectorAll("article :is(p, a, table, img, svg, pre, mjx-math, input)")]
    .filter((e) => e.checkVisibility() && e.getBoundingClientRect().right > page.clientWidth + 1)
    .filter((e) => !scrolls(e.parentElement)).map((e) => e.parentElement.outerHTML.slice(0, 200));
  return page.scrollWidth > page.clientWidth ? ["the page", ...wide] : wide;
}"""  # noqa: E501
# Paper does not scroll, so whatever is wider than its box is lost.
FIND_CLIPPED_SCRIPT = """() =>
  [...document.querySelectorAll("article :is(table, pre, .pk-columns, mjx-math)")]
  .filter((e) => e.checkVisibility() && !e.closest("span.math"))
  .filter((e) => e.scrollWidth > Math.min(e.parentElement.clientWidth, innerWidth) + 1)
  .map((e) => e.parentElement.textContent.slice(0, 80))"""


@cache
def parse_page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@cache
def collect_anchors(path):
    return {tag["id"] for tag in parse_page(path).select("[id]")}


def test_every_page_is_in_toc():
    chapter_page_names = {
        f"chapters/{path.stem}" for path in (get_source_directory() / "chapters").glob("*.md")
    }
    assert chapter_page_names == set(PAGES) >= set(QUICK_PAGES)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK_PAGES else pytest.mark.slow) for n in PAGES]
)
def test_page_has_no_math_accessibility_or_overflow_errors(open_page, find_axe_violations, name):
    page = open_page(f"{name}.html")
    page.evaluate("async () => { await window.MathJax?.startup?.promise }")
    page.wait_for_function("!document.querySelector('.pk-explorer:not([data-state])')")
    assert (
        re.findall(r".{0,30}(?:\\[(\[a-zA-Z]|\$\S[^$]*\$).{0,30}", page.evaluate(GET_PROSE_SCRIPT))
        == []
    )
    assert page.locator('mjx-merror, mjx-mtext[style*="red"]').all_text_contents() == []
    assert page.evaluate(FIND_OVERFLOW_SCRIPT) == []
    assert find_axe_violations(page) == []

    page.set_viewport_size({"width": 320, "height": 800})
    page.add_style_tag(content="* { transition: none !important }")
    page.emulate_media(color_scheme="dark")
    page.locator("html[data-theme=dark]").wait_for()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate(FIND_OVERFLOW_SCRIPT) == []
    assert (
        find_axe_violations(page, rule_ids=["color-contrast", "scrollable-region-focusable"]) == []
    )

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less a browser's usual margins
    assert page.evaluate(FIND_CLIPPED_SCRIPT) == []


@pytest.mark.xdist_group("links")
@pytest.mark.parametrize("name", PAGES)
def test_links_resolve_and_figures_have_alt_text(site_directory, name):
    path = site_directory / f"{name}.html"
    for tag in parse_page(path).select("[href], [src]"):
        url = urlsplit(tag.get("href") or tag.get("src") or "")
        if url.scheme:
            assert tag.name == "a", f"{tag} loads from another host"
            continue
        target = (path.parent / unquote(url.path)).resolve() if url.path else path
        assert target.is_file(), tag
        assert not url.fragment or unquote(url.fragment) in collect_anchors(target), tag
    for image in parse_page(path).select("article img"):
        assert "_images/" not in image.get("alt", "_images/"), f"{image} has no alt text"


@pytest.mark.xdist_group("links")
@pytest.mark.parametrize("name", CHAPTERS)
def test_chapter_has_self_checks_folded_solutions_and_a_download(site_directory, name):
    page = parse_page(site_directory / f"{name}.html")
    assert len(page.select("form.pk-question")) >= 3
    assert len(page.select(".solution.dropdown")) == len(page.select(".exercise")) > 0
    assert page.select(f'a[href$="_sources/{name}.ipynb"]')


def test_root_redirects_to_front_page(open_page, site_directory):
    assert (
        site_directory
        / parse_page(site_directory / "index.html").select_one("link[rel=icon]")["href"]
    ).is_file()
    page = open_page("")
    page.wait_for_url("**/chapters/index.html")
    assert page.locator("article h1").is_visible()


@pytest.mark.xdist_group("links")
def test_text_page_stays_under_size_limit_without_explorer_assets(
    open_page, site_directory, site_url
):
    def sum_figure_bytes(path):
        return sum(
            (path.parent / image_tag["src"]).stat().st_size
            for image_tag in parse_page(path).select("img[src]")
        )

    paths = [site_directory / f"{name}.html" for name in PAGES]
    largest_page_path = max(
        (path for path in paths if not parse_page(path).select(".pk-explorer")),
        key=sum_figure_bytes,
    )
    recorded_requests = []
    page = open_page(
        f"chapters/{largest_page_path.name}",
        prepare=lambda c: c.on("request", recorded_requests.append),
    )
    page.evaluate("async () => { await window.MathJax?.startup?.promise }")
    page.evaluate("async () => { document.body.offsetWidth; await document.fonts.ready }")
    downloaded_urls = (
        request.url for request in recorded_requests if not request.url.startswith("blob:")
    )
    downloaded_paths = {urlsplit(url.removeprefix(site_url)).path for url in downloaded_urls}
    assert not [file for file in downloaded_paths if re.search("pyodide|widgets|vega", file)]
    assert (
        sum(len(gzip.compress((site_directory / file).read_bytes())) for file in downloaded_paths)
        <= 1.5e6
    )
