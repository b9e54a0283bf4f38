"""Tests that student content renders faithfully, and can neither run nor fetch anything."""

import pytest
from bs4 import BeautifulSoup
from nbconvert.filters import markdown2html_mistune
from nbformat.v4 import new_markdown_cell, new_notebook

from pkteach.course.feedback.sanitise import (
    sanitise_comment,
    sanitise_markdown,
    sanitise_output,
    wrap_for_formgrader,
)
from pkteach.questions.outline import build_outline
from tests.course.kit import make_cell

ACTIVE_CONTENT_SOURCES = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '<p style="position:fixed" id="why" class="score" onclick="alert(1)">a</p>',
    "[a](javascript:alert(1)) <a href='data:text/html,a'>b</a>",
    "![](http://127.0.0.1/pixel.png)",
    "<b>a&#13;&#13;[a](javascript:alert(1))</b>\n\n</div>\n\n&lt;script&gt;",
    r"$\href{javascript:alert(1)}{a}$ $\text{<img src=x onerror=alert(1)>}$",
    r"$\style{position:fixed}{a} \text{</math><script>alert(1)</script>}$",
    r'$" onmouseover="alert(1)$',
    "<svg onload=alert(1)><iframe src=x></iframe></svg><style>p{}</style><form></form>",
]


@pytest.mark.parametrize("source", ACTIVE_CONTENT_SOURCES)
def test_active_content_is_absent_after_formgrader_reparses(source):
    output_html = sanitise_output({"data": {"text/html": source}})["data"].get("text/html", "")
    page = markdown2html_mistune(wrap_for_formgrader(sanitise_markdown(source))) + output_html
    page += sanitise_comment(source)
    for tag in BeautifulSoup(page, "html.parser").find_all():
        assert tag.name not in ("script", "svg", "iframe", "style", "form")
        assert tag.attrs.keys() <= {"rel", "alttext", "display", "stretchy", "alt", "class"}, tag
        assert tag.get("class") in (None, ["tex2jax_ignore"])


@pytest.mark.parametrize(
    "source",
    [
        r"$a\,b_1 < c_2$",
        r"$$a\,b_1 < c_2$$",
        r"so \(a\,b_1 < c_2\)",
        r"\\[a\,b_1 < c_2\\]",
        "\\begin{align}\na\\,b_1 &< c_2\n\\end{align}",
        r"$$\begin{aligned} a\,b_1 &< c_2 \end{aligned}$$",
    ],
)
def test_math_delimiters_render_as_mathml(source):
    formula = BeautifulSoup(sanitise_markdown(source), "html.parser").math
    assert formula.text.startswith("ab1<c2")
    assert formula.mspace["width"] == "0.167em"
    assert len(formula.find_all("msub")) == 2


def test_allowed_tags_and_attachments_are_preserved():
    attachments = {"my plot.png": {"image/png": "AAAA"}}
    page = sanitise_markdown("σ<sup>2</sup> ![](<attachment:my plot.png>) <my answer>", attachments)
    assert "σ<sup>2</sup>" in page
    assert 'src="data:image/png;base64,AAAA"' in page
    assert "&lt;my answer&gt;" in page


@pytest.mark.parametrize(
    ("prompts", "labels"),
    [
        (["## 1. Fit\n**1a** (2 points). A", "**1a, in words** B"], ["1a", "1a, in words"]),
        (["# Exam\n### Question 1 (3 marks)", "**Note:** C\n\n**Q2.** D"], ["Question 1", "Q2"]),
        (["## Clearance", "```\n## code\n```"], ["Clearance (1)", "Clearance (2)"]),
        (["# Exam", "Find k."], ["Question 1", "Question 2"]),
    ],
)
def test_question_labels_are_derived_from_prompts(prompts, labels):
    prompt_test_cell_pairs = [
        (new_markdown_cell(text), make_cell(f"t{prompt_index}", "", points=1))
        for prompt_index, text in enumerate(prompts)
    ]
    notebook = new_notebook(
        cells=[
            cell_node
            for prompt_and_test_cells in prompt_test_cell_pairs
            for cell_node in prompt_and_test_cells
        ]
    )
    assert [question.label for question in build_outline(notebook, notebook).values()] == labels


@pytest.mark.parametrize(
    "comment",
    [
        "Use 2*sigma2*t1, and np.var(y)**2 or t**2",
        "- 1 for the units",
        "+ 1 for __init__\n\n    # indented\n3. `k` > 0 &amp; <b>[a](b)\\*",
        "It costs $5, not $6.",
        "Compare data$time with data$dose.",
    ],
)
def test_comment_is_rendered_as_typed(comment):
    page = BeautifulSoup(sanitise_comment(comment).replace("<br>", "\n"), "html.parser")
    assert (page.text, page.find_all()) == (comment, [])


def test_comment_formulas_are_typeset():
    comment = "2*a*b is $a*b*c$ h$^{-1}$ in the $k$th row, so $ x $:\n$$y\n= 1$$"
    page = BeautifulSoup(sanitise_comment(comment), "html.parser")
    formulas = [formula["alttext"] for formula in page.find_all("math")]
    assert formulas == ["a*b*c", "^{-1}", "k", "x", "y = 1"]
    assert page.text.startswith("2*a*b is ")


def test_feedback_heading_has_student_name(classroom, tmp_path):
    classroom.submit_papers({"a": classroom.make_paper(), "b": b"damaged", "c": b"damaged"})
    (tmp_path / "names.csv").write_text("ID,First name,Last name\na,<Student>,One\nb,,Two\n")
    classroom.run_command("roster", tmp_path / "names.csv")
    classroom.run_command("grade", "quiz")
    for student, addressee in {"a": "<Student> One (a)", "b": "Two (b)", "c": "c"}.items():
        page = classroom.read_student_file("feedback", student, "quiz.html")
        assert BeautifulSoup(page, "html.parser").h1.text == f"Feedback on quiz for {addressee}"


def test_feedback_summary_lists_every_comment(classroom):
    classroom.submit_papers({"a": classroom.make_paper(rate="rate = 1", why="Since.")})
    classroom.run_command("grade", "quiz")
    classroom.save_mark("a", "why", 4, r"Give $t_{1/2}$.")
    with classroom.course.open_gradebook() as gradebook:
        gradebook.find_comment("rate", "quiz", "quiz", "a").manual_comment = "- 2*k*t per hour."
        gradebook.db.commit()
    classroom.export_grades()
    page = BeautifulSoup(classroom.read_student_file("feedback", "a", "quiz.html"), "html.parser")
    first_item, *_, last_item = page.select(".summary > li")
    assert "The test raised AssertionError." in first_item.text
    assert "- 2*k*t per hour." in first_item.text
    assert last_item.math.msub is not None
