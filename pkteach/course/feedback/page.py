"""A student's feedback page: their notebook, with marks, hints and comments.

Code that a hidden test has called can print or plot what it saw, in that cell or any later one. So
the page takes no output from the run that scored the tests. It shows what the student saved and,
for answers that a person marks, what the marker saw, which comes from a run without them.
"""

from functools import cache, lru_cache
from pathlib import Path

import jinja2
from markupsafe import Markup
from nbconvert.filters import strip_ansi
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from pkteach.course.directory import write_atomically
from pkteach.course.feedback.sanitise import (
    make_image_url,
    sanitise_comment,
    sanitise_markdown,
    sanitise_output,
)
from pkteach.course.grading.autograded import read_graded_outputs
from pkteach.course.grading.grade_status import GradeStatus
from pkteach.course.grading.grader import OTHER_COPY_REASON
from pkteach.course.grading.outputs import Output, OutputFilter, get_output_text
from pkteach.course.grading.submission import read_slots
from pkteach.course.master import Master
from pkteach.course.submissions.repair import Slot
from pkteach.questions.outline import get_grade_id


def write_feedback(masters: list[Master], status: GradeStatus) -> None:
    """Write a student's page for each graded notebook, and remove any that is out of date.

    Args:
        masters: The notebooks of one assignment.
        status: The student's status on it.
    """
    for master in masters:
        feedback_path = master.get_step_path("feedback", status.student, ".html")
        if status.records:
            write_atomically(
                feedback_path, render_feedback_page(master, status).encode(errors="replace")
            )
        else:
            feedback_path.unlink(missing_ok=True)


def render_feedback_page(master: Master, status: GradeStatus) -> str:
    """Render one notebook's feedback as a self-contained page without scripts.

    Args:
        master: The assignment's notebook.
        status: The status of a student whose work has been graded.

    Returns:
        The page's HTML.
    """
    grading_record, slots = status.records[master.name], list[Slot]()
    if not grading_record["failed"]:
        slots = read_slots(master, status.student)
    return _load_template().render(
        master=master,
        status=status,
        record=grading_record,
        addressee=_format_addressee(master, status),
        is_other_copy=OTHER_COPY_REASON in grading_record["attention"],
        cells=zip(slots, select_feedback_outputs(master, status.student, slots), strict=True),
        scores=status.scores[master.name],
        comments=group_comments_by_question(master, status),
    )


def select_feedback_outputs(
    master: Master, student_id: str, slots: list[Slot]
) -> list[list[Output]]:
    """Return the sanitised outputs to show under each cell.

    A test cell shows none, because its saved verdict could contradict the score.
    """
    outputs_by_source = read_graded_outputs(master, student_id, for_student=True)
    filter_outputs = OutputFilter()
    outputs_by_slot = [
        []
        if slot.name in master.test_ids
        else outputs_by_source.get(slot.cell.source, slot.cell.outputs)
        for slot in slots
    ]
    return [
        list(map(sanitise_output, filter_outputs(cell_outputs))) for cell_outputs in outputs_by_slot
    ]


def group_comments_by_question(master: Master, status: GradeStatus) -> dict[str, list[str]]:
    """Group the comments by question ID, with the key "" for cells outside any question."""
    comments_by_question: dict[str, list[str]] = {
        question_id: [] for question_id in (*master.questions, "")
    }
    for cell_index, cell in enumerate(master.released.cells):
        if comment := status.comments[master.name].get(get_grade_id(cell)):
            comments_by_question[master.find_question_id(cell_index)].append(comment)
    return comments_by_question


def _format_addressee(master: Master, status: GradeStatus) -> str:
    """Return "name (ID)", or the ID alone if the roster has no name."""
    first_grade = next(iter(status.grades[master.name].values()), None)
    name_parts = (
        (first_grade.student.first_name, first_grade.student.last_name) if first_grade else ()
    )
    full_name = " ".join(filter(None, name_parts))
    return f"{full_name} ({status.student})" if full_name else status.student


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "render_text_cell": _render_text_cell,
        "render_comment": lambda comment: Markup(sanitise_comment(comment)),
        "render_code": _render_code,
        "make_image_url": make_image_url,
        "extract_text": lambda output: strip_ansi(get_output_text(output)),  # type: ignore[no-untyped-call]
        "format_points": lambda points: f"{round(points, 4):g}",
    }
    highlight_css = Markup(HtmlFormatter().get_style_defs("pre"))
    template_source = Path(__file__).with_name("page.html").read_text("utf-8")
    return environment.from_string(template_source, {"code_style": highlight_css})


def _render_text_cell(slot: Slot) -> Markup:
    attachments = slot.cell.attachments or (slot.released and slot.released.get("attachments"))
    if attachments:
        return Markup(sanitise_markdown(slot.cell.source, attachments))
    return _render_markdown(slot.cell.source)


@lru_cache(1024)  # most cells are the same for the whole class
def _render_markdown(source: str) -> Markup:
    return Markup(sanitise_markdown(source))


@lru_cache(1024)
def _render_code(source: str) -> Markup:
    return Markup(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)))
