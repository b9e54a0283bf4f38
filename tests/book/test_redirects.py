"""The former addresses of renamed chapters."""

import pytest


@pytest.mark.parametrize(
    ("old_name", "new_name", "anchor"),
    [
        ("population", "12-population", "ch-population"),
        ("sde-tool", "13-sde-tool", "ch-sde-tool"),
        ("12-case-studies", "14-case-studies", "ch-case-studies"),
        ("13-own-data", "15-own-data", "ch-own-data"),
        ("14-summary", "16-summary", "ch-summary"),
    ],
)
def test_old_address_redirects_and_keeps_fragment(open_page, old_name, new_name, anchor):
    page = open_page(f"chapters/{old_name}.html#{anchor}", expect_errors=True)
    page.wait_for_url(f"**/chapters/{new_name}.html#{anchor}", wait_until="domcontentloaded")
    assert page.locator(f"#{anchor}").count() == 1
