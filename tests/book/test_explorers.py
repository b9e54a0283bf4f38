"""Explorers on the static site, with Python running in the browser."""

import pytest
from playwright.sync_api import expect

from pkteach import explorers
from pkteach.explorers.controls import Counter, Slider
from tests.book.explorer_driver import (
    assert_matches_native,
    find_explorer_page,
    wait_for_explorer,
    wait_for_state,
)

SELECTION_PAGE = find_explorer_page("selection")


def get_first_slider(name):
    return next(control for control in explorers.load(name).controls if isinstance(control, Slider))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("selection", "population") else pytest.mark.slow)
        for name in explorers.NAMES
        if name != "game"
    ],
)
def test_browser_frame_matches_native_frame(open_page, name):
    explorer = explorers.load(name)
    explorer_locator = wait_for_explorer(open_page(find_explorer_page(name)), name)
    settings = {}
    if explorer.guides:
        explorer_locator.locator(".pk-preset").last.click()
        settings = dict(explorer.guides[-1].settings)
        assert (
            explorer_locator.locator(".pk-answer").inner_text().endswith(explorer.guides[-1].answer)
        )
    control = next(
        (
            candidate_control
            for candidate_control in explorer.controls
            if isinstance(candidate_control, Slider | Counter)
        ),
        None,
    )
    if control:
        control_value, control_selector = (
            explorer.parse_settings(settings)[control.name],
            f'[data-name="{control.name}"]',
        )
        if isinstance(control, Counter):
            explorer_locator.locator(f"{control_selector} button").click()
            settings[control.name] = control_value + 1
        else:
            control_stops, can_increase = control.list_stops(), control_value < control.high
            explorer_locator.locator(f"{control_selector} [role=slider]").press(
                "ArrowRight" if can_increase else "ArrowLeft"
            )
            settings[control.name] = control_stops[
                control_stops.index(control_value) + (1 if can_increase else -1)
            ]
            handle_value = explorer_locator.locator(
                f"{control_selector} [role=slider]"
            ).get_attribute("aria-valuenow")
            assert float(handle_value) == settings[control.name]
        if explorer.guides:
            answer_text = explorer_locator.locator(".pk-answer").inner_text()
            assert explorer.guides[-1].answer in answer_text
            assert answer_text.endswith("You have since changed the settings.")
    assert settings
    assert_matches_native(explorer_locator, name, settings)
    explorer_locator.locator(".pk-reset").click()
    assert explorer_locator.locator(".pk-answer").inner_text() == ""


@pytest.mark.slow
def test_drag_renders_final_value_and_url_restores_it(open_page, site_url):
    requests = []
    page = open_page(
        SELECTION_PAGE, prepare=lambda c: c.on("request", lambda r: requests.append(r.url))
    )
    explorer_locator = wait_for_explorer(page, "selection")
    assert not [url for url in requests if "pyodide" in url]
    control = get_first_slider("selection")
    slider_handle = explorer_locator.locator(f'[data-name="{control.name}"] [role=slider]')
    slider_handle.hover()
    explorer_locator.locator("progress").wait_for()
    explorer_locator.locator(".pk-reset").click()
    wait_for_state(explorer_locator)

    explorer_locator.evaluate("""root => { window.states = [];
        new MutationObserver(() => states.push(root.dataset.state))
          .observe(root, { attributeFilter: ["data-state"] }) }""")
    slider_handle.hover()
    handle_bounding_box = slider_handle.bounding_box()
    page.mouse.down()
    page.mouse.move(handle_bounding_box["x"] + 400, handle_bounding_box["y"], steps=40)
    page.mouse.up()
    assert_matches_native(explorer_locator, "selection", {control.name: control.high})
    assert page.evaluate("states")[-3:] == ["stale", "draft", "done"]
    assert len([url for url in requests if url.endswith(".wasm")]) == 1

    shared_root = wait_for_explorer(open_page(page.url.removeprefix(site_url)), "selection")
    assert_matches_native(shared_root, "selection", {control.name: control.high})
    shared_handle = shared_root.locator(f'[data-name="{control.name}"] [role=slider]')
    assert float(shared_handle.get_attribute("aria-valuenow")) == pytest.approx(
        control.high, abs=0.05
    )


def test_arrow_keys_change_radio_selection(open_page):
    explorer_locator = wait_for_explorer(open_page(SELECTION_PAGE), "selection")
    for _ in range(2):  # before and after a script has set them
        explorer_locator.get_by_role("radio", name="AIC").press("ArrowRight")
        assert explorer_locator.locator("input:checked:focus").get_attribute("data-value") == "BIC"
        explorer_locator.locator(".pk-reset").click()


def test_invalid_setting_shows_escaped_error(open_page):
    control = get_first_slider("selection")
    page = open_page(f"{SELECTION_PAGE}?explorer=selection&{control.name}=<img src=x>")
    explorer_locator = wait_for_explorer(page, "selection")
    wait_for_state(explorer_locator, "error")
    assert "“<img src=x>”" in explorer_locator.locator(".pk-error").inner_text()
    assert explorer_locator.locator("img").count() == 0
    assert explorer_locator.locator(".pk-view svg:visible").count() == 0

    readout = explorer_locator.locator(f'[data-name="{control.name}"] .widget-readout')
    readout.fill("1e9")
    readout.press("Enter")
    wait_for_state(explorer_locator, "error")
    assert f"to {control.high:g}, not “1e9”" in explorer_locator.locator(".pk-error").inner_text()
    assert float(readout.inner_text()) == control.default

    readout.fill(str(control.high).replace(".", ","))
    readout.press("Enter")
    assert_matches_native(explorer_locator, "selection", {control.name: control.high})
    assert explorer_locator.locator(".pk-error").inner_text() == ""


def test_designer_parses_typed_values_and_names_candidates_by_label(open_page):
    explorer_locator = wait_for_explorer(open_page(find_explorer_page("designer")), "designer")
    for control_name, text in ("times_a", "0,1,2,4,8"), ("subjects_a", "10,000"):
        explorer_locator.locator(f'[data-name="{control_name}"] input').fill(text)
        explorer_locator.locator(f'[data-name="{control_name}"] input').press("Enter")
    wait_for_state(explorer_locator)
    assert (
        "times=[0, 1, 2, 4, 8], n_subjects=10000"
        in explorer_locator.locator(".pk-code").text_content()
    )

    for control_name, text in ("times_a", "1, 2"), ("subjects_a", "2"):
        explorer_locator.locator(f'[data-name="{control_name}"] input').fill(text)
        explorer_locator.locator(f'[data-name="{control_name}"] input').press("Enter")
    wait_for_state(explorer_locator, "error")
    assert (
        "cannot identify the Mixed SDE model" in explorer_locator.locator(".pk-error").inner_text()
    )


def test_preset_answer_and_chart_share_phone_viewport(open_page):
    page = open_page(find_explorer_page("rivals"), viewport={"width": 390, "height": 700})
    explorer_locator = wait_for_explorer(page, "rivals")
    explorer_locator.locator(".pk-preset").last.click()
    wait_for_state(explorer_locator)
    expect(explorer_locator.locator(".pk-answer")).to_be_in_viewport(ratio=1)
    expect(explorer_locator.locator(".pk-view")).to_be_in_viewport(ratio=0.3)
    header_bounding_box = page.locator(".bd-header-article").bounding_box()
    assert (
        explorer_locator.locator(".pk-answer").bounding_box()["y"]
        >= header_bounding_box["y"] + header_bounding_box["height"]
    )


def test_rivals_legend_aligns_with_bar_chart(open_page):
    chart = open_page(find_explorer_page("rivals")).locator("#explorer-rivals .pk-wide")
    title, legend = chart.get_by_text("What AIC selects"), chart.locator(".role-legend")
    assert legend.bounding_box()["x"] == pytest.approx(title.bounding_box()["x"], abs=10)


def test_file_url_reports_missing_web_server(open_page, site_directory):
    page = open_page(SELECTION_PAGE, root=f"{site_directory.as_uri()}/", expect_errors=True)
    page.get_by_text("not from a web server").first.wait_for()


@pytest.mark.parametrize("name", explorers.NAMES)
def test_static_frame_renders_without_javascript(open_page, name):
    page = open_page(find_explorer_page(name), java_script_enabled=False)
    chart = page.locator(f"#explorer-{name} .pk-view svg:visible")
    assert chart.count() == 1
    assert chart.locator("g.role-mark").count() > 0
    page.emulate_media(media="print")
    assert chart.count() == 1
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 390, "height": 800})
    # A picture made for a wider screen would be scaled down, and its type with it.
    assert chart.bounding_box()["width"] >= 0.85 * float(chart.get_attribute("width"))
