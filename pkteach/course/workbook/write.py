"""Write a marking workbook: a sheet for each question, and a row for each answer."""

import io
import itertools
import math
import re
from pathlib import Path

from IPython.core.latex_symbols import latex_symbols
from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.styles import Alignment, Border, Font, NamedStyle, PatternFill, Protection, Side
from openpyxl.utils import get_column_letter
from openpyxl.utils.units import pixels_to_EMU, pixels_to_points
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from PIL import Image as PillowImage

from pkteach.course.directory import Course, replace_atomically
from pkteach.course.grading.answers import Answer, read_answers
from pkteach.course.grading.grade_status import GradeStatus, compute_grade_statuses
from pkteach.course.master import Master, load_masters
from pkteach.course.workbook.rows import (
    COMMENT_HEADING,
    KEY_HEADING,
    MARK_HEADING,
    STUDENT_HEADING,
    RowKey,
    normalise_cell_text,
)
from pkteach.errors import InputError
from pkteach.questions.outline import Question

ANSWER_HEADING, PLOT_HEADING, CODE_HEADING = "Answer", "Plot", "Code"
# Widths in characters. A sheet with plots has narrower text columns.
TEXT_COLUMN_WIDTHS = {
    STUDENT_HEADING: 14,
    ANSWER_HEADING: 90,
    MARK_HEADING: 8,
    COMMENT_HEADING: 45,
    KEY_HEADING: 10,
}
PLOT_COLUMN_WIDTHS = {
    STUDENT_HEADING: 14,
    PLOT_HEADING: 68,
    ANSWER_HEADING: 40,
    MARK_HEADING: 8,
    COMMENT_HEADING: 35,
    CODE_HEADING: 90,
    KEY_HEADING: 10,
}
PLOT_SIZE_PIXELS, MARGIN_PIXELS, MAX_IMAGE_PIXELS = (460, 320), 4, 25_000_000
# A row is at most 409 points high, so a long answer continues in further rows.
LINE_HEIGHT_POINTS, MAX_LINES_PER_ROW, MAX_ROWS_PER_ANSWER = 15, 26, 8
HEADING_ROW = 3
INSTRUCTIONS = (
    "Each sheet is one question. Type a mark, and a comment if you like, in the yellow cells. "
    "Students see both. A mark that is left blank changes nothing, so several people can each "
    "mark a part of their own copy. Save it as .xlsx. This workbook holds model answers and the "
    "work of the whole class: keep it from students."
)

AnswerEntry = tuple[RowKey, Answer, str | None]  # with the comment so far


def write_workbook(
    course: Course, assignment: str, *, unmarked_only: bool = False
) -> tuple[Path, int]:
    """Write a new workbook in ``marking``, without overwriting an existing one.

    Args:
        course: The course.
        assignment: The name of an assignment that has been graded.
        unmarked_only: Whether to omit the answers that have a mark.

    Returns:
        The workbook's path, and the number of answers in it that await a mark.

    Raises:
        InputError: If there is no answer to include.
    """
    workbook, unmarked_count = _create_workbook(), 0
    with course.open_gradebook() as gradebook:
        masters = load_masters(course, gradebook, assignment)
        statuses = compute_grade_statuses(gradebook, masters)
    _add_note(workbook.active, f"Marking {assignment}", INSTRUCTIONS)
    for master in masters:
        for question_id_or_file_stem, answer_entries in _group_entries_by_question(
            master, statuses, unmarked_only
        ).items():
            question = master.questions[question_id_or_file_stem]
            sheet_title = question.label if len(masters) == 1 else f"{master.name} {question.label}"
            _add_note(workbook.active, f"Model answer, {sheet_title}", question.model_answer)
            _fill_sheet(
                workbook.create_sheet(_make_sheet_name(sheet_title, workbook)),
                question,
                answer_entries,
            )
            unmarked_count += sum(row_key.mark is None for row_key, _, _ in answer_entries)
    if len(workbook.worksheets) == 1:
        raise InputError(
            f"{assignment} has no written answer or plot to mark. "
            f"If work has been collected, run `pkteach course grade {assignment}` first"
        )
    candidate_file_stems = itertools.chain(
        [assignment], (f"{assignment}-{copy_number}" for copy_number in itertools.count(2))
    )
    candidate_paths = (
        course.root / "marking" / f"{question_id_or_file_stem}.xlsx"
        for question_id_or_file_stem in candidate_file_stems
    )
    workbook_path = next(
        workbook_path for workbook_path in candidate_paths if not workbook_path.exists()
    )
    with replace_atomically(workbook_path) as temporary_path:
        workbook.save(temporary_path)
    return workbook_path, unmarked_count


def _group_entries_by_question(
    master: Master, statuses: list[GradeStatus], unmarked_only: bool
) -> dict[str, list[AnswerEntry]]:
    entries: dict[str, list[AnswerEntry]] = {name: [] for name in master.questions}
    for status in statuses:
        answers_by_question = read_answers(master, status.student) if status.records else {}
        for name, answer in answers_by_question.items():
            row_key = RowKey.from_status(master, name, status)
            if row_key.mark is None or not unmarked_only:
                entries[name].append((row_key, answer, status.comments[master.name].get(name)))
    return {
        name: question_entries for name, question_entries in entries.items() if question_entries
    }


def _create_workbook() -> Workbook:
    workbook = Workbook()
    workbook.active.title = "Read me"
    workbook.active.column_dimensions["A"].width = TEXT_COLUMN_WIDTHS[ANSWER_HEADING]
    top_alignment = Alignment(vertical="top", wrap_text=True)
    top_border = Border(top=Side("thin", "999999"))
    centred_alignment = Alignment("center", "top")
    base_style = {
        "alignment": top_alignment,
        "font": Font("Calibri", 11),
        "number_format": "@",
    }  # "@" is text
    input_style = {"fill": PatternFill("solid", "FFF8DC"), "protection": Protection(locked=False)}
    overrides_by_style_name = {
        "text": {},
        "heading": {"font": Font("Calibri", 11, bold=True), "fill": PatternFill("solid", "E8E8E8")},
        "answer": {"border": top_border},
        "comment": {"border": top_border, **input_style},
        "mark": {
            "border": top_border,
            **input_style,
            "number_format": "General",
            "alignment": centred_alignment,
        },
    }
    for style_name, style_overrides in overrides_by_style_name.items():
        workbook.add_named_style(
            NamedStyle(f"pkteach {style_name}", **base_style | style_overrides)
        )
    return workbook


def _make_sheet_name(title: str, workbook: Workbook) -> str:
    """Make a valid Excel sheet name: at most 31 characters, and unique ignoring case."""
    sanitised_title = " ".join(re.sub(r"[\\/:*?\[\]']", " ", normalise_cell_text(title)).split())[
        :26
    ].strip()
    used_names = {
        "",
        "history",
        *map(str.casefold, workbook.sheetnames),
    }  # Excel reserves "History"
    return (
        f"{sanitised_title} ({len(workbook.sheetnames)})"
        if sanitised_title.casefold() in used_names
        else sanitised_title
    )


def _write_cell(
    sheet: Worksheet,
    row_number: int,
    column_number: int,
    value: str | float | None,
    style_name: str,
) -> Cell:
    """Write a cell. A string is stored as text, even if it starts with "=" or is later edited."""
    cell = sheet.cell(row_number, column_number)
    cell.style = f"pkteach {style_name}"
    if not isinstance(value, str):
        cell.value = value
    elif text := normalise_cell_text(value):
        cell.value = text
        cell.data_type = "s"
    return cell


def _add_note(sheet: Worksheet, heading: str, text: str) -> None:
    heading_row_number = sheet.max_row + 2 if sheet["A1"].value else 1
    _write_cell(sheet, heading_row_number, 1, heading, "heading")
    for row_number, row_text in enumerate(
        _split_into_row_chunks(text, TEXT_COLUMN_WIDTHS[ANSWER_HEADING]), heading_row_number + 1
    ):
        _write_cell(sheet, row_number, 1, row_text, "text")
        sheet.row_dimensions[row_number].height = _compute_row_height(
            row_text, TEXT_COLUMN_WIDTHS[ANSWER_HEADING]
        )


def _fill_sheet(sheet: Worksheet, question: Question, answer_entries: list[AnswerEntry]) -> None:
    has_plots_or_code = any(answer.pictures or answer.code for _, answer, _ in answer_entries)
    widths_by_heading = PLOT_COLUMN_WIDTHS if has_plots_or_code else TEXT_COLUMN_WIDTHS
    _add_header(sheet, question, widths_by_heading)
    next_row_number = HEADING_ROW + 1
    for answer_entry in answer_entries:
        next_row_number += _add_answer(sheet, next_row_number, answer_entry, widths_by_heading)
    mark_column = get_column_letter(list(widths_by_heading).index(MARK_HEADING) + 1)
    range_validation = DataValidation(
        "decimal", 0, question.points, showErrorMessage=True, allowBlank=True
    )
    range_validation.error = f"Give a mark from 0 to {question.points:g}."
    range_validation.add(f"{mark_column}{HEADING_ROW + 1}:{mark_column}{next_row_number - 1}")
    sheet.add_data_validation(range_validation)
    # There is no password. This guards against sorting, which can separate a plot from its row.
    sheet.protection.enable()
    sheet.protection.formatColumns = sheet.protection.formatRows = False


def _add_header(sheet: Worksheet, question: Question, widths_by_heading: dict[str, int]) -> None:
    """Write the question, its rubric and the column headings, in frozen rows."""
    for column_number, (heading, width) in enumerate(widths_by_heading.items(), 1):
        _write_cell(sheet, HEADING_ROW, column_number, heading, "heading")
        column_dimensions = sheet.column_dimensions[get_column_letter(column_number)]
        column_dimensions.width, column_dimensions.hidden = width, heading == KEY_HEADING
    header_texts_by_label = {
        "Question": question.prompt,
        f"Out of {question.points:g}": question.rubric,
    }
    last_column = list(widths_by_heading).index(COMMENT_HEADING) + 1
    for row_number, (heading, markdown) in enumerate(header_texts_by_label.items(), 1):
        text = _strip_markup(markdown)
        _write_cell(sheet, row_number, 1, heading, "heading")
        _write_cell(sheet, row_number, 2, text, "text")
        sheet.merge_cells(
            start_row=row_number, end_row=row_number, start_column=2, end_column=last_column
        )
        row_height = _compute_row_height(text, sum(list(widths_by_heading.values())[1:last_column]))
        sheet.row_dimensions[row_number].height = min(row_height, 8 * LINE_HEIGHT_POINTS)
    sheet.freeze_panes = f"A{HEADING_ROW + 1}"


def _strip_markup(markdown: str) -> str:
    text = re.sub(r"\\[A-Za-z]+", lambda match: latex_symbols.get(match[0], match[0]), markdown)
    return re.sub(r"\*\*|[$`]|\n(?=\n)", "", text)


def _add_answer(
    sheet: Worksheet, first_row_number: int, entry: AnswerEntry, widths_by_heading: dict[str, int]
) -> int:
    """Add one student's rows, and return how many there are."""
    row_key, answer, comment = entry
    column_numbers_by_heading = {
        heading: column_number for column_number, heading in enumerate(widths_by_heading, 1)
    }
    images = [
        image for image in map(_load_scaled_image, answer.pictures[:MAX_ROWS_PER_ANSWER]) if image
    ]
    text = answer.text if answer.text or answer.code or answer.pictures else "[No answer.]"
    if len(images) < len(answer.pictures):
        text = f"[Some pictures are left out: see Formgrader.]\n{text}"
    text_by_row = _split_into_row_chunks(text, widths_by_heading[ANSWER_HEADING])
    first_row_values = {
        STUDENT_HEADING: row_key.student,
        MARK_HEADING: row_key.mark,
        COMMENT_HEADING: comment,
        CODE_HEADING: answer.code,
        KEY_HEADING: str(row_key),
    }
    for heading, column_number in column_numbers_by_heading.items():
        style_name = {MARK_HEADING: "mark", COMMENT_HEADING: "comment"}.get(heading, "answer")
        _write_cell(
            sheet, first_row_number, column_number, first_row_values.get(heading), style_name
        )
    row_contents = list(itertools.zip_longest(text_by_row, images))
    for row_number, (row_text, image) in enumerate(row_contents, first_row_number):
        _write_cell(
            sheet,
            row_number,
            column_numbers_by_heading[ANSWER_HEADING],
            row_text,
            "answer" if row_number == first_row_number else "text",
        )
        row_height = max(
            _compute_row_height(row_text or "", widths_by_heading[ANSWER_HEADING]),
            2 * LINE_HEIGHT_POINTS,
        )
        if image:
            _add_anchored_image(sheet, image, row_number, column_numbers_by_heading[PLOT_HEADING])
            row_height = max(row_height, pixels_to_points(image.height + 2 * MARGIN_PIXELS))
        elif answer.code and row_number == first_row_number:
            row_height = max(
                row_height, _compute_row_height(answer.code, widths_by_heading[CODE_HEADING])
            )
        sheet.row_dimensions[row_number].height = row_height
    return len(row_contents)


def _count_wrapped_lines(text: str, column_width: int) -> int:
    return sum(math.ceil(len(line) / column_width) or 1 for line in text.split("\n"))


def _compute_row_height(text: str, column_width: int) -> float:
    return LINE_HEIGHT_POINTS * min(_count_wrapped_lines(text, column_width), MAX_LINES_PER_ROW) + 6


def _split_into_row_chunks(text: str, column_width: int) -> list[str]:
    """Split ``text`` at word boundaries into chunks that each fit one row."""
    chunks = [""]
    # Each part is a line of the text, or as much of a long line as fills half a row.
    max_part_length = column_width * MAX_LINES_PER_ROW // 2
    for segment_match in re.finditer(
        rf".{{0,{max_part_length}}}(?:\n|$| )|.{{{max_part_length}}}", normalise_cell_text(text)
    ):
        if _count_wrapped_lines(chunks[-1] + segment_match[0], column_width) <= MAX_LINES_PER_ROW:
            chunks[-1] += segment_match[0]
        elif len(chunks) < MAX_ROWS_PER_ANSWER - 1:
            chunks.append(segment_match[0])
        else:
            return [*chunks, "[The rest is left out: see Formgrader.]"]
    return chunks


def _load_scaled_image(image_bytes: bytes) -> Image | None:
    """Load an image scaled to its cell, or return ``None`` if it is damaged or too large."""
    try:
        with PillowImage.open(io.BytesIO(image_bytes), formats=["PNG", "JPEG"]) as source_image:
            if source_image.width * source_image.height > MAX_IMAGE_PIXELS:
                return None
            source_image.load()
            scale_factor = min(
                1,
                PLOT_SIZE_PIXELS[0] / source_image.width,
                PLOT_SIZE_PIXELS[1] / source_image.height,
            )
            scaled_size_pixels = [
                max(1, round(scale_factor * side_pixels)) for side_pixels in source_image.size
            ]
            image_buffer = io.BytesIO(image_bytes)
            if scale_factor < 1 / 2:  # twice the size shown is enough to zoom in on
                image_buffer = io.BytesIO()
                source_image.convert("RGBA").resize(
                    (2 * scaled_size_pixels[0], 2 * scaled_size_pixels[1])
                ).save(image_buffer, "PNG")
    except (OSError, ValueError, SyntaxError, PillowImage.DecompressionBombError):
        return None
    image = Image(image_buffer)
    image.width, image.height = scaled_size_pixels
    return image


def _add_anchored_image(
    sheet: Worksheet, image: Image, row_number: int, column_number: int
) -> None:
    """Anchor both corners of an image in one cell, so that it moves and hides with its row."""
    corner_anchors = [
        AnchorMarker(
            col=column_number - 1,
            colOff=pixels_to_EMU(MARGIN_PIXELS + x_offset_pixels),
            row=row_number - 1,
            rowOff=pixels_to_EMU(MARGIN_PIXELS + y_offset_pixels),
        )
        for x_offset_pixels, y_offset_pixels in [(0, 0), (image.width, image.height)]
    ]
    sheet.add_image(image, TwoCellAnchor("twoCell", *corner_anchors))
