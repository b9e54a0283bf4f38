"""Search, from the query to the highlighted match."""

import re
from urllib.parse import quote

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from pkteach.paths import get_source_directory


def open_search(open_page, query, **options):
    page = open_page(f"search.html?q={quote(query)}", **options)
    expect(page.locator(".search-summary")).to_have_text(re.compile("Found|No s"), timeout=20_000)
    return page


def list_result_urls(page):
    """Return the URL of the best section of each page, in order of rank."""
    return page.locator("ul.search > li > a").evaluate_all("links => links.map((a) => a.href)")


def find_page_path(label):
    """Return the path of the page that has the MyST target ``label``."""
    sources = (get_source_directory() / "chapters").glob("*.md")
    (source,) = (path for path in sources if f"\n({label})=" in f"\n{path.read_text('utf-8')}")
    return f"/chapters/{source.stem}.html"


@pytest.mark.parametrize(
    ("query", "label"),
    [
        ("boundary", "ch-boundary"),
        ("bootstarp", "ch-boundary"),
        ("chi-square", "ch-boundary"),
        ("Ornstein-Uhlenbeck", "ch-rivals"),
        ("held-out scores", "ch-prediction"),
        ("variogram", "ch-diagnostics"),
        ("selection_study", "ch-api"),
        ("pk.compare", "ch-api"),
        ("roster", "ch-instructor-guide"),
    ],
)
def test_search_ranks_expected_page_first_with_excerpts(open_page, query, label):
    page = open_search(open_page, query)
    first_url = list_result_urls(page)[0]
    assert find_page_path(label) in first_url
    assert "#further-reading" not in first_url
    assert page.locator("ul.search .highlighted").count() > 0
    excerpts = page.locator("ul.search > li").first.locator(".context").all_inner_texts()
    assert max(len(text.split()) for text in excerpts) > 10


def test_defining_section_outranks_api(open_page, site_directory):
    urls = list_result_urls(open_search(open_page, "BIC"))[:3]
    assert not [url for url in urls if find_page_path("ch-api") in url]
    path = find_page_path("ch-likelihood")
    (anchor,) = (url.partition("#")[2] for url in urls if path in url)
    chapter = BeautifulSoup((site_directory / path[1:]).read_text("utf-8"), "html.parser")
    assert re.search(r"\\text\{BIC\} *&?=", chapter.find(id=anchor).get_text())


def test_name_of_symbol_finds_every_page_that_symbol_finds(open_page):
    symbol_pages, *name_pages = (
        {url.partition("?")[0] for url in list_result_urls(open_search(open_page, query))}
        for query in ("σ²", "sigma", "sigma squared")
    )
    assert len(symbol_pages) > 20
    assert all(pages >= symbol_pages for pages in name_pages)


@pytest.mark.parametrize("query", ["boundary", "quantification"])
def test_result_link_scrolls_to_match(open_page, query):
    page = open_search(open_page, query, viewport={"width": 390, "height": 700})
    page.locator("ul.search > li > div:has(.highlighted) > a").nth(1).click()
    first_highlight = page.locator("article .highlighted").first
    expect(first_highlight).to_be_in_viewport(timeout=30_000)
    assert first_highlight.inner_text().lower().startswith(query[:6])


def test_query_is_escaped_and_icon_does_not_overlap_input(open_page):
    page = open_search(open_page, "<img src=x> zzqqxx")
    assert "No section" in page.locator(".search-summary").inner_text()
    assert page.locator(".bd-search-container img").count() == 0
    form = page.locator(".bd-search-container form")
    icon_bounding_box, input_bounding_box = (
        form.locator("i").bounding_box(),
        form.locator("input").bounding_box(),
    )
    assert icon_bounding_box["x"] + icon_bounding_box["width"] <= input_bounding_box["x"]
