"""Drive an explorer in a browser, and compare its frame with that of native Python."""

import json
import re

import vl_convert
from bs4 import BeautifulSoup

from pkteach import explorers
from pkteach.explorers.charts import apply_theme
from pkteach.paths import get_source_directory


def find_explorer_page(name):
    """Return the first page, in order of file name, that shows the explorer ``name``."""
    for page in sorted((get_source_directory() / "chapters").glob("*.md")):
        if f'explorers.show("{name}")' in page.read_text(encoding="utf-8"):
            return f"chapters/{page.stem}.html"
    raise AssertionError(f"no page shows the explorer {name}")


def wait_for_explorer(page, name):
    explorer_locator = page.locator(f"#explorer-{name}[data-state]")
    explorer_locator.wait_for()
    return explorer_locator


def wait_for_state(root, state="done"):
    """Wait until the last change has been computed, and assert the resulting state."""
    root.locator('.pk-view[aria-busy="false"]').wait_for(state="attached")
    assert root.get_attribute("data-state") == state, root.locator(".pk-error").text_content()


def assert_matches_native(root, name, settings):
    """Assert that the caption and the chart's marks match native Python."""
    wait_for_state(root)
    view_width_pixels = root.locator(".pk-view").evaluate("view => Math.min(view.clientWidth, 760)")
    *_, frame = explorers.load(name).iter_frames(settings, view_width_pixels)
    assert root.locator(".pk-text").text_content().split() == frame.text.split()
    native_spec_json = json.dumps(apply_theme(frame.spec), default=lambda array: array.tolist())
    browser_svg = root.locator(".pk-view").inner_html()
    assert _summarise_marks(browser_svg) == _summarise_marks(
        vl_convert.vegalite_to_svg(native_spec_json)
    )


def _summarise_marks(svg):
    """Return the text and element count of each mark group. Axis labels vary with the fonts."""
    mark_groups = BeautifulSoup(svg, "html.parser").select("g.role-mark")
    assert mark_groups
    return [
        (len(mark_group.find_all(True)), re.sub(r"\s", "", mark_group.get_text()))
        for mark_group in mark_groups
    ]
