import pytest

from pkteach.notebooks.chapter import build_chapter_notebook
from pkteach.notebooks.labels import collect_label_texts

CHAPTER = """---
kernelspec: {name: python3, display_name: Python 3}
---
(ch-one)=
# One

By {eq}`one-var`, {prf:ref}`one-result` and {ref}`ch-two` {cite:p}`key`.

$$
a = b
$$ (one-var)

```{prf:proposition} Equality
:label: one-result
They are equal.
```

```python
shown_not_run()
```

```{code-cell} ipython3
---
tags: [hide-input]
mystnb: {figure: {caption: A line.}}
---
plot()
```

```{code-cell} ipython3
:tags: [remove-cell]
assert guarded
```

````{solution} one-exercise
:class: dropdown
```{note}
Easy.
```
````

```{solution-start} another
```
{prf:ref}`one-result` helps.

```{code-cell} ipython3
solve()
```

```{solution-end}
```
"""
TOC = """root: chapters/two
parts: [{numbered: 2, chapters: [file: chapters/one]}]"""


def test_myst_is_converted_to_markdown_and_code_cells(tmp_path):
    chapters = tmp_path / "chapters"
    chapters.mkdir()
    (tmp_path / "_toc.yml").write_text(TOC)
    (chapters / "one.md").write_text(CHAPTER)
    (chapters / "two.md").write_text("(ch-two)=\n# Two\n")
    (chapters / "a.bib").write_text(r"@book{key, author = {M{\"o}ller, R. A.}, year = {1925}}")
    cells = build_chapter_notebook(CHAPTER, collect_label_texts(tmp_path)).cells
    solution_start = "<details><summary><b>Solution</b></summary>"
    assert [cell.source.split("\n\n") for cell in cells] == [
        [
            "# One",
            "By (1.1), the proposition “Equality” and “Two” (Möller 1925).",
            "$$\na = b\n\\tag{1.1}\n$$",
            "**Proposition (Equality).**",
            "They are equal.",
            "```python\nshown_not_run()\n```",
        ],
        ["plot()"],
        ["**Figure.** A line."],
        ["# Your turn."],
        [solution_start, "**Note.**", "Easy.", "</details>"],
        ["# Your turn."],
        [
            solution_start,
            "The proposition “Equality” helps.",
            "```python\nsolve()\n```",
            "</details>",
        ],
    ]
    assert cells[1].metadata == {"jupyter": {"source_hidden": True}}


@pytest.mark.parametrize(
    "literal",
    [
        "`` {ref}`two` ``",
        '`f"{a}` and `b`',
        r"\{ref}`two`",
        r"$\text{ref}`two`$",
        "$$\n\\text{ref}`two`\n$$",
        "```text\n{ref}`two`\n```",
        "- A point.\n\n  ```\n  {ref}`two`\n  ```",
        "A stray ` and a stray $ reach no further than their paragraph.",
    ],
)
def test_role_syntax_in_code_or_math_is_unchanged(literal):
    text = f"{{ref}}`two`\n\n{literal}\n\n> - See\n>   {{ref}}`two`, {{ref}}``a`b <two>`` or $x$."
    (cell,) = build_chapter_notebook(text, {"two": "“Two”"}).cells
    assert cell.source == f"“Two”\n\n{literal}\n\n> - See\n>   “Two”, a`b or $x$."


@pytest.mark.parametrize("call", ["use_style()", "pk.plots.use_style()"])
def test_setup_after_style_call_moves_to_a_separate_cell(call):
    text = f"```{{code-cell}}\n:tags: [hide-input]\nimport numpy as np\n{call}\n\nx = 1\n```"
    cells = build_chapter_notebook(text, {}).cells
    assert [cell.source for cell in cells] == [f"import numpy as np\n{call}", "x = 1"]
    assert all(cell.metadata.jupyter.source_hidden for cell in cells)
