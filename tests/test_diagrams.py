"""The diagrams in chapters/diagrams, and their embedding in the chapters' notebooks."""

import re
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import pytest

from pkteach.notebooks.directory import iter_self_study_notebooks
from pkteach.palette import COLOURS
from pkteach.paths import get_source_directory

DIAGRAM_DIRECTORY = get_source_directory() / "chapters" / "diagrams"
DIAGRAM_NAMES = sorted(path.name for path in DIAGRAM_DIRECTORY.glob("*.svg"))
PHONE_COLUMN_WIDTH = 340  # pixels, on a screen of 390
CHAPTER = """---
kernelspec: {name: python3, display_name: Python 3}
---
(ch-one)=
# One

See {numref}`one-figure`.

```{figure} diagrams/a.svg
:name: one-figure
:alt: A "wide" curve: P < 1 & more.

The variance $P$ of {ref}`ch-one`.
```

```{code-cell} ipython3
x = 1
```
"""


@pytest.mark.parametrize("name", DIAGRAM_NAMES)
def test_diagram_uses_palette_colours_and_legible_font_sizes(name):
    svg_source = (DIAGRAM_DIRECTORY / name).read_text(encoding="utf-8")
    assert set(re.findall(r"#[0-9A-Fa-f]{6}\b", svg_source)) <= {
        *COLOURS.values(),
        "#1A1A1A",
        "#FFFFFF",
    }
    view_box_width = float(ElementTree.fromstring(svg_source).get("viewBox").split()[2])
    min_font_size = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg_source)))
    assert min_font_size * PHONE_COLUMN_WIDTH / view_box_width >= 10


def test_notebook_embeds_figure_with_alt_text_and_caption(tmp_path):
    (tmp_path / "chapters" / "diagrams").mkdir(parents=True)
    (tmp_path / "_toc.yml").write_text(
        "root: chapters/index\nparts: [{chapters: [file: chapters/one]}]"
    )
    (tmp_path / "chapters" / "index.md").write_text("# Index\n")
    (tmp_path / "chapters" / "one.md").write_text(CHAPTER)
    image_bytes = (DIAGRAM_DIRECTORY / "predict-and-update.svg").read_bytes()
    (tmp_path / "chapters" / "diagrams" / "a.svg").write_bytes(image_bytes)

    _, notebook = next(iter_self_study_notebooks(tmp_path))

    _, reference, image_tag, caption = re.split(r"\n{2,}", notebook.cells[0].source)
    assert (reference, caption) == ("See the figure.", "**Figure.** The variance $P$ of “One”.")
    match = re.search(r'src="data:image/svg\+xml;base64,([^"]+)" alt="([^"<]+)">', image_tag)
    assert b64decode(match[1]) == image_bytes
    assert unescape(match[2]) == 'A "wide" curve: P < 1 & more.'
