"""Locate manually marked answers, in whichever cells a student wrote them."""

import base64
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from nbconvert.filters import strip_ansi
from nbgrader.utils import is_solution

from pkteach.course.grading.autograded import read_graded_outputs
from pkteach.course.grading.outputs import (
    INLINE_IMAGE_PATTERN,
    RASTER_MIME_TYPES,
    Output,
    extract_attached_images,
    get_output_text,
    is_image_output,
)
from pkteach.course.grading.records import read_current_record
from pkteach.course.grading.submission import read_slots
from pkteach.course.master import Master, compute_digest
from pkteach.course.sandbox.setup_lines import is_setup_only
from pkteach.course.submissions.repair import Slot
from pkteach.questions.outline import get_grade_id, is_task

SENTENCE_COMMENT = re.compile(r"#[^\w#]*\w+[^\w#]+\w+[^\w#]+\w")  # of three words or more
# A comment, a long string, a string of several words, or a sentence that is not Python at all.
PROSE = re.compile(r"""#[^\w#]*\w|\"\"\"|'''|["']\w+,? \w+,? \w|\b(\w+,? ){6}""")
DEFINITION = re.compile(r"(?m)^(?:def (\w+)|(\w+) *=(?!=))")
COLAB_BADGE = re.compile(r'\s*<a href="https://colab\.[^<>]*><img [^<>]*></a>\s*')
ATTACHMENT_LINK = re.compile(r"!\[picture\]\(attachment:\w+\)")
OTHER_QUESTION_NOTE = "[Nothing was written under this question. This is from elsewhere.]"
INSTALL_COMMAND = re.compile(r"\b(pip|conda|piplite|micropip|google\.colab)\b|%matplotlib")


@dataclass(frozen=True)
class Answer:
    """One student's answer to a question that a person marks.

    Attributes:
        text: What they wrote, or what their code printed. It is not escaped in any way.
        code: Their code, if the question asks for code.
        pictures: Their plots and pasted pictures, each the content of a PNG or JPEG file.
        digest: Changes when the answer does, and so when a mark for it no longer holds.
    """

    text: str
    code: str
    pictures: list[bytes]
    digest: str


def read_answers(master: Master, student_id: str) -> dict[str, Answer]:
    """Read a student's written answers and plots, as Formgrader shows them to the marker.

    Args:
        master: The notebook that was set.
        student_id: The student's ID.

    Returns:
        An answer for each question that a person marks, by nbgrader's ID; one that was not given
        is empty. There are none if the work has not been graded as it now is, or is unreadable.
    """
    grading_record = read_current_record(master, student_id)
    if grading_record is None or grading_record["failed"]:
        return {}
    slots = read_slots(master, student_id)
    outputs_by_source = read_graded_outputs(master, student_id, for_student=False)
    answer_digests = grading_record["answers"]
    return {
        question_id: _build_answer(
            master,
            question_id,
            [slots[slot_index] for slot_index in slot_indices],
            outputs_by_source,
            answer_digests[question_id],
        )
        for question_id, slot_indices in find_answers(master, slots).items()
    }


def _build_answer(
    master: Master,
    question_id: str,
    answer_slots: list[Slot],
    outputs_by_source: dict[str, list[Output]],
    answer_digest: str,
) -> Answer:
    text_parts, code_parts = list[str](), list[str]()
    image_bundles: list[dict[str, str]] = []
    asks_for_code = _is_code_question(master, question_id) or _is_task_question(master, question_id)
    if answer_slots and all(
        master.find_question_id(slot.released_index) != question_id for slot in answer_slots
    ):
        text_parts.append(OTHER_QUESTION_NOTE)
    for cell in (slot.cell for slot in answer_slots):
        source_without_images = ATTACHMENT_LINK.sub(
            "[picture]", INLINE_IMAGE_PATTERN.sub("picture", cell.source)
        )
        (code_parts if asks_for_code and cell.kind == "code" else text_parts).append(
            source_without_images
        )
        image_bundles += [
            {image_mime_type: mime_bundle}
            for image_mime_type, mime_bundle in INLINE_IMAGE_PATTERN.findall(cell.source)
        ]
        image_bundles += extract_attached_images(cell.attachments).values()
        for output in outputs_by_source.get(cell.source, []) if cell.kind == "code" else []:
            mime_bundle = output.get("data", {})
            if mime_bundle.keys() & RASTER_MIME_TYPES:
                image_bundles.append(mime_bundle)
            else:
                text_parts.append(strip_ansi(get_output_text(output)))  # type: ignore[no-untyped-call]
    decoded_images = []
    for mime_bundle in image_bundles:
        with suppress(ValueError):  # invalid base64, which a browser cannot display either
            decoded_images.append(
                base64.b64decode(
                    next(
                        mime_bundle[mime_type]
                        for mime_type in RASTER_MIME_TYPES
                        if mime_type in mime_bundle
                    )
                )
            )
    return Answer(
        "\n\n".join(filter(None, map(str.strip, text_parts))),
        "\n\n".join(code_parts),
        decoded_images,
        answer_digest,
    )


def find_answers(master: Master, slots: list[Slot]) -> dict[str, list[int]]:
    """Find the cells that a marker must read for each manual question.

    They are the cells of that question that the student changed or added. If those do not include
    an answer, the cells elsewhere that could hold it are added.

    Args:
        master: The notebook that was set.
        slots: A repaired submission.

    Returns:
        Indices into ``slots`` for each manual question. An empty list means no answer.
    """
    work_slots_by_question = defaultdict(list)
    for slot_index, slot in enumerate(slots):
        question_id = master.find_question_id(slot.released_index)
        if _has_student_work(slot) or _is_edit_below_task(master, slot, question_id):
            work_slots_by_question[question_id].append(slot_index)
    slot_indices_by_question, preceding_slot_indices = {}, list[int]()
    for question_id, question in master.questions.items():
        if question.is_manual:
            answer_slot_indices = [
                i for i in work_slots_by_question[question_id] if slots[i].name != "student_id"
            ]
            if _is_task_question(master, question_id):
                other_indices = (
                    [] if answer_slot_indices else _find_task_work(master, slots, question_id)
                )
            elif any(slots[i].name == question_id for i in answer_slot_indices):
                other_indices = []
            else:
                asks_for_code = _is_code_question(master, question_id)
                other_indices = [
                    i
                    for i in _list_unclaimed_indices(master, slots, question_id)
                    if _is_answer_candidate(slots[i], asks_for_code)
                ]
                if not asks_for_code:  # text is often typed as a comment in the previous answer
                    other_indices += [i for i in preceding_slot_indices if _has_comment(slots[i])]
            slot_indices_by_question[question_id] = sorted({*answer_slot_indices, *other_indices})
        if any(slots[i].name for i in work_slots_by_question[question_id]):
            preceding_slot_indices = []
        if not _is_task_question(master, question_id):
            preceding_slot_indices += work_slots_by_question[question_id]
    return slot_indices_by_question


def _is_edit_below_task(master: Master, slot: Slot, name: str) -> bool:
    """Return whether a cell was edited below the task ``name``, which may ask for set-up code."""
    return (
        _is_task_question(master, name)
        and slot.released_index >= master.questions[name].cell_indices[-1]
        and not slot.is_untouched
        and bool(slot.student_text.strip())
        and not INSTALL_COMMAND.search(slot.student_text)
    )


def _find_task_work(master: Master, slots: list[Slot], question_id: str) -> list[int]:
    """Find the possible work for a task that has none under it.

    A task with no cell for its answer may be about the other answers, such as their style.
    """
    unclaimed_slot_indices = _list_unclaimed_indices(master, slots, question_id)
    if unclaimed_slot_indices or master.questions[question_id].trailing_indices:
        return unclaimed_slot_indices
    return [
        slot_index
        for slot_index, slot in enumerate(slots)
        if slot.name not in ("", "student_id")
        and not _is_task_question(master, master.find_question_id(slot.released_index))
        and _has_student_work(slot)
    ]


def _list_unclaimed_indices(master: Master, slots: list[Slot], name: str) -> list[int]:
    """List the student's cells without an nbgrader ID that may answer the question ``name``.

    Work under a task is that task's, unless it starts a line with the label of ``name``, or is one
    of several cells added at the end of the notebook, where students often put every answer.
    """
    escaped_label = re.escape(master.questions[name].label)
    label_pattern = re.compile(rf"(?im)^[#* ]*(?:(?:question|task|q) ?)?{escaped_label}(?!\w|\.\d)")
    unnamed_work_slot_indices = [
        slot_index
        for slot_index, slot in enumerate(slots)
        if not slot.name and _has_student_work(slot)
    ]
    last_released_index = len(master.released.cells) - 1
    appended_slot_indices = [
        slot_index
        for slot_index in unnamed_work_slot_indices
        if slots[slot_index].released is None
        and slots[slot_index].released_index == last_released_index
    ]
    return [
        slot_index
        for slot_index in unnamed_work_slot_indices
        if not _is_task_question(master, master.find_question_id(slots[slot_index].released_index))
        or label_pattern.search(slots[slot_index].student_text)
        or (slot_index in appended_slot_indices and len(appended_slot_indices) > 1)
    ]


def is_misplaced(master: Master, slots: list[Slot], test_slot_index: int) -> bool:
    """Return whether the answer for the test at ``slots[test_index]`` may be in the wrong cell.

    That is so if the student wrote no code above the test, but added text to the question, or
    code below the test, or defined one of the test's names in a later cell.
    """
    test_id = slots[test_slot_index].name
    work_slot_indices = [
        slot_index for slot_index, slot in enumerate(slots) if _has_student_work(slot)
    ]
    question_slot_indices = [
        slot_index
        for slot_index in work_slot_indices
        if master.find_question_id(slots[slot_index].released_index) == test_id
        and slots[slot_index].name != "student_id"
    ]
    if any(
        slot_index < test_slot_index and slots[slot_index].cell.kind == "code"
        for slot_index in question_slot_indices
    ):
        return False
    later_names = {
        "".join(definition_groups)
        for slot_index in work_slot_indices
        if slot_index > test_slot_index
        for definition_groups in DEFINITION.findall(slots[slot_index].student_text)
    }
    return bool(question_slot_indices or later_names & _list_answer_names(master, test_id))


def _list_answer_names(master: Master, test_id: str) -> set[str]:
    """List the names that the model answer defines and the test ``test_id`` uses."""
    if answer_variable := master.questions[test_id].variable:
        return {answer_variable}
    answer_grade_ids = {
        get_grade_id(master.released.cells[cell_index])
        for cell_index in master.questions[test_id].cell_indices
    }
    return {
        "".join(definition_groups)
        for cell in master.source.cells
        if is_solution(cell) and get_grade_id(cell) in answer_grade_ids
        for definition_groups in DEFINITION.findall(cell.source)
    } & set(re.findall(r"\w+", master.locked_sources[test_id]))


def _is_task_question(master: Master, question_id: str) -> bool:
    question = master.questions.get(question_id)
    return question is not None and is_task(master.released.cells[question.cell_indices[-1]])


def _has_comment(slot: Slot) -> bool:
    return slot.cell.kind == "code" and bool(SENTENCE_COMMENT.search(slot.student_text))


def _is_code_question(master: Master, question_id: str) -> bool:
    return bool(
        master.released.cells[master.questions[question_id].cell_indices[-1]].cell_type == "code"
    )


def _has_student_work(slot: Slot) -> bool:
    """Return whether a cell holds the student's work, as opposed to only set-up code."""
    if slot.is_untouched or not COLAB_BADGE.sub("", slot.cell.source).strip():
        return False
    if slot.name or slot.cell.kind != "code" or not is_setup_only(slot.cell.source):
        return True
    return bool(PROSE.search(slot.student_text)) and not INSTALL_COMMAND.search(slot.cell.source)


def _is_answer_candidate(slot: Slot, asks_for_code: bool) -> bool:
    """Return whether a cell elsewhere could hold the answer: a plot or its code, or else text."""
    cell = slot.cell
    if not asks_for_code:
        return cell.kind != "code" or bool(PROSE.search(slot.student_text))
    if cell.kind == "code":
        return not is_setup_only(cell.source)
    return bool(
        cell.attachments or INLINE_IMAGE_PATTERN.search(cell.source) or "```" in cell.source
    )


def compute_answer_digests(
    master: Master, slots: list[Slot], outputs_by_slot: list[list[Output]]
) -> dict[str, str]:
    """Hash what each mark applies to, so that a resubmission cannot inherit the wrong mark.

    Args:
        master: The notebook that was set.
        slots: A repaired submission.
        outputs_by_slot: What the marker sees under each of its cells.

    Returns:
        A digest for each cell that has an nbgrader ID. That of a test covers all the code. That of
        a manual answer covers all added text, and its code and plots, which other code can change.
    """
    edited_slots = [slot for slot in slots if not slot.is_untouched]
    code_digest = compute_digest(
        *(slot.cell.source for slot in edited_slots if slot.cell.kind == "code")
    )
    added_markdown_sources = [
        slot.cell.source for slot in edited_slots if not slot.name and slot.cell.kind != "code"
    ]
    slot_indices_by_question, digests_by_grade_id = find_answers(master, slots), {}
    for slot in slots:
        if slot.name in master.test_ids:
            digests_by_grade_id[slot.name] = code_digest
        elif slot.name:
            related_slots = [
                slots[slot_index]
                for slot_index in slot_indices_by_question.get(slot.name, [])
                if slots[slot_index] is not slot
            ]
            related_contents = [
                related_slot.cell.source
                for related_slot in related_slots
                if related_slot.cell.kind == "code" or related_slot.name
            ]
            related_contents += [
                str(output)
                for slot_index in slot_indices_by_question.get(slot.name, [])
                for output in outputs_by_slot[slot_index]
                if is_image_output(output)
            ]
            primary_content = slot.cell.source if is_solution(slot.released) else code_digest
            digests_by_grade_id[slot.name] = compute_digest(
                primary_content, *added_markdown_sources, *related_contents
            )
    return digests_by_grade_id
