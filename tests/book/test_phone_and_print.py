"""Wide things on a narrow screen, and the colours on paper."""

import re
from io import BytesIO

from playwright.sync_api import expect
from pypdf import PdfReader

PHONE = {"viewport": {"width": 390, "height": 700}}
OPEN_SOLUTION_SELECTOR = ".solution:not(.toggle-hidden)"
SCROLL_SCRIPT = """(top) => new Promise((resolve) => {
  addEventListener("scroll", resolve, { once: true });
  scrollTo({ top, behavior: "instant" });
}).then(() => {})"""
GET_HINT_SCRIPT = "box => getComputedStyle(box, '::before').content"


def test_the_contents_drawer_closes_on_the_chosen_section(open_page):
    page = open_page("chapters/05-comparison.html", **PHONE)
    page.locator(".secondary-toggle").click()
    page.locator("dialog[open] a").nth(2).click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator(":target > h2")).to_be_in_viewport()


def test_tap_anywhere_on_solution_title_toggles_only_that_solution(open_page):
    page = open_page("chapters/05-comparison.html", has_touch=True, **PHONE)
    solutions, open_solutions = page.locator(".solution"), page.locator(OPEN_SOLUTION_SELECTOR)
    for solution in solutions.all()[:2]:
        title = solution.locator("> .admonition-title")
        for target in title, title.locator("button"):  # a tap is at the centre
            target.tap()
            expect(open_solutions).to_have_id(solution.get_attribute("id"))
            expect(title).to_be_in_viewport()
            target.tap()
            expect(open_solutions).to_have_count(0)
    solutions.last.locator("button.toggle-button").press("Enter")
    expect(open_solutions).to_have_id(solutions.last.get_attribute("id"))


def test_no_button_floats_over_text_after_scrolling_up(open_page):
    page = open_page("chapters/game.html", **PHONE)
    for scroll_offset_pixels in 900, 600:
        page.evaluate(SCROLL_SCRIPT, scroll_offset_pixels)
    expect(page.get_by_role("button", name="Back to top")).to_be_hidden()


def test_scroll_hint_shows_only_while_table_overflows(open_page):
    page = open_page("chapters/05-comparison.html", **PHONE)
    table_container = page.locator(".pk-table > div", has_text="log L").first
    expect(table_container).to_have_class(re.compile("pk-more"))
    assert "Scroll sideways" in table_container.evaluate(GET_HINT_SCRIPT)
    table_container.evaluate("box => { box.scrollLeft = box.scrollWidth }")
    expect(table_container).not_to_have_class(re.compile("pk-more"))
    page.set_viewport_size({"width": 1280, "height": 900})
    expect(table_container).not_to_have_class(re.compile("pk-scrolls"))


def test_command_output_wraps_sentences_but_not_columns(open_page):
    page = open_page("chapters/15-own-data.html", **PHONE)
    output = page.locator(".output pre", has_text="Chosen by AIC").first
    assert output.evaluate("pre => pre.scrollWidth <= pre.clientWidth")
    assert "Mixed ODE" in "".join(output.locator(".pk-columns").all_inner_texts())
    assert "•" not in "".join(output.locator(".pk-columns").all_inner_texts())
    titles_and_notes = page.locator(".pk-title, .pk-note, .pk-sentences")
    assert titles_and_notes.evaluate_all("all => all.every((e) => e.scrollWidth <= e.clientWidth)")


def test_dark_mode_prints_with_light_colours(open_page):
    def extract_fill_colours(pdf):
        pdf_page = PdfReader(BytesIO(pdf)).pages[0]
        return set(re.findall(rb"[\d. ]+ rg\b", pdf_page.get_contents().get_data()))

    light_mode_page = open_page("chapters/game.html")
    dark_mode_page = open_page("chapters/game.html", color_scheme="dark")
    assert (
        extract_fill_colours(dark_mode_page.pdf())
        == extract_fill_colours(light_mode_page.pdf())
        != set()
    )
    assert dark_mode_page.locator("html").get_attribute("data-theme") == "dark"
