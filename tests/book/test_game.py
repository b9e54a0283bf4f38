"""The guessing game, played with a keyboard, with double clicks and on a slow connection."""

from playwright.sync_api import expect

from tests.book.explorer_driver import (
    assert_matches_native,
    find_explorer_page,
    wait_for_explorer,
    wait_for_state,
)


def test_game_accepts_one_guess_per_round(open_page):
    pending_routes = []
    page = open_page(
        find_explorer_page("game"),
        viewport={"width": 390, "height": 700},
        prepare=lambda context: context.route("**/numpy.zip", pending_routes.append),
    )
    explorer_locator = wait_for_explorer(page, "game")
    ode_button, sde_button, next_button = (
        explorer_locator.get_by_role("button", name=button_label, exact=True)
        for button_label in ("ODE", "SDE only", "Next dataset")
    )
    pressed_buttons, verdict = (
        explorer_locator.locator('[aria-pressed="true"]'),
        explorer_locator.locator(".pk-text"),
    )

    explorer_locator.evaluate("root => root.scrollIntoView({ behavior: 'instant' })")
    ode_button.press("ArrowRight")
    next_button.click(force=True)
    assert pressed_buttons.count() == 0
    assert explorer_locator.get_attribute("data-state") == "ready"

    # While Python loads, neither a second guess nor the next round replaces the first guess.
    sde_button.press("Enter")
    ode_button.click(force=True)
    next_button.click(force=True)
    expect(explorer_locator.locator(".pk-status")).to_contain_text(" of ")
    while not pending_routes:
        page.wait_for_timeout(50)
    pending_routes[0].continue_()
    page.context.unroute("**/numpy.zip")
    assert_matches_native(explorer_locator, "game", {"guess": "sde"})
    expect(verdict).to_be_in_viewport(ratio=1)
    assert 0 < verdict.bounding_box()["y"] - sde_button.bounding_box()["y"] < 150

    ode_button.click(force=True)
    assert pressed_buttons.all_inner_texts() == ["SDE only"]

    next_button.dblclick(delay=100, force=True)
    wait_for_state(explorer_locator)
    assert verdict.inner_text().startswith("Round 2 of")
    assert pressed_buttons.count() == 0
    ode_button.dblclick(force=True)
    assert_matches_native(
        explorer_locator, "game", {"dataset": 2, "guess": "ode", "played": "0.1---------"}
    )

    page.reload()
    assert_matches_native(
        wait_for_explorer(page, "game"), "game", {"dataset": 2, "played": "0.10--------"}
    )
    assert pressed_buttons.all_inner_texts() == ["ODE"]
