"""Reading times, and the front page's description of them and of the core path."""

import re
from types import SimpleNamespace

import pytest
import yaml
from docutils import nodes

from pkteach.paths import get_source_directory
from pkteach.site.reading_time import (
    WORDS_PER_MINUTE,
    _insert_reading_time,
    estimate_reading_minutes,
)

FRONT_PAGE = (get_source_directory() / "chapters/index.md").read_text(encoding="utf-8")
FIVE_MINUTES_OF_WORDS = "word " * 5 * WORDS_PER_MINUTE


def test_reading_time_counts_prose_and_visible_code_and_rounds_up():
    code_cell = f"```{{code-cell}} ipython3\n{FIVE_MINUTES_OF_WORDS}\n```"
    assert estimate_reading_minutes(f"{FIVE_MINUTES_OF_WORDS}\n\n{code_cell}") == 10
    assert estimate_reading_minutes(f"{FIVE_MINUTES_OF_WORDS} extra\n\n{code_cell}") == 15


def test_reading_time_excludes_hidden_code_and_exercises():
    hidden_cell = f"```{{code-cell}} ipython3\n:tags: [hide-input]\n{FIVE_MINUTES_OF_WORDS}\n```"
    source = f"Text.\n\n{hidden_cell}\n\n## Exercises\n\n{FIVE_MINUTES_OF_WORDS}"
    assert estimate_reading_minutes(source) == 5


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("core", ["Title", "Reading time: about 5 minutes. On the core path.", "Text."]),
        ("optional", ["Title", "Reading time: about 5 minutes.", "Text."]),
        ("guide", ["Title", "Text."]),
    ],
)
def test_reading_time_follows_the_title_of_a_runnable_page(tmp_path, page, expected):
    (tmp_path / f"{page}.md").write_text("# Title\n\nText.")
    config = SimpleNamespace(pkteach_runnable=["core", "optional"], pkteach_core_path=["ch-core"])
    section = nodes.section(
        "", nodes.title(text="Title"), nodes.paragraph(text="Text."), names=[f"ch-{page}"]
    )
    _insert_reading_time(SimpleNamespace(config=config, srcdir=tmp_path), section, page)
    assert [node.astext() for node in section] == expected


def test_front_page_matches_configured_core_path_and_reading_speed():
    config = yaml.safe_load((get_source_directory() / "_config.yml").read_text(encoding="utf-8"))
    core_path_section = FRONT_PAGE.partition("## The core path")[2].partition("\n#")[0]
    table_rows = "\n".join(re.findall(r"^\|.*", core_path_section, re.MULTILINE))
    labels = re.findall(r"<(ch-[a-z-]+)>", table_rows)
    assert labels == config["sphinx"]["config"]["pkteach_core_path"]
    assert f"{WORDS_PER_MINUTE} words a minute" in FRONT_PAGE
