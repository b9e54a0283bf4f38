"""Grade one submitted file: compute its scores, and any reasons for manual review."""

import re
from dataclasses import replace
from pathlib import PurePath

import nbformat
from nbgrader.utils import is_locked

from pkteach.course.grading import rerun
from pkteach.course.grading.answers import compute_answer_digests, find_answers, is_misplaced
from pkteach.course.grading.autograded import build_autograded_notebook
from pkteach.course.grading.execute import CellOutcome, CellStep, execute_steps
from pkteach.course.grading.graded_notebook import GradedNotebook
from pkteach.course.grading.outputs import (
    Output,
    get_output_text,
    make_error_output,
    make_stream_output,
)
from pkteach.course.grading.pictures import insert_pictures
from pkteach.course.grading.scoring import CellScore, score_assertions, score_evidence
from pkteach.course.grading.submission import Submission
from pkteach.course.handout import is_referenced_in
from pkteach.course.master import Master
from pkteach.course.revisions import Stamp
from pkteach.course.sandbox.launcher import Sandbox
from pkteach.course.submissions.identify import (
    describe_mismatch,
    has_other_name,
    has_released_prompts,
    upgrade_cells,
)
from pkteach.course.submissions.notebooks import Cell, UnreadableNotebookError, read_cells
from pkteach.course.submissions.repair import Slot, repair_submission
from pkteach.errors import InputError
from pkteach.questions.key import AnswerKey
from pkteach.questions.outline import get_grade_id, is_answer
from pkteach.questions.personal import normalise_id

COURSE_ARGUMENT = re.compile(r'course="(?:[^"\\]|\\.)*"')  # the argument in a set-up cell
MISSING_ID_REASON = "the notebook gives no student ID"
OTHER_COPY_REASON = (
    "this is the self-study copy or another course's, so the student saw other numbers"
)


class Grader:
    """Grades submissions of one notebook, after validating the instructor's solutions.

    A submission runs once with the tests, for its scores. If a person marks any of its code, it
    runs again without the hidden tests, so that the marked plots can go back to the student.

    Args:
        master: The notebook that was set.
        sandbox: An open sandbox, which threads may share.

    Raises:
        InputError: If the source has changed since its release, or fails its own tests.
    """

    def __init__(self, master: Master, sandbox: Sandbox) -> None:
        self.master, self._sandbox = master, sandbox
        _check_source_unchanged(master)
        self._data_directory = master.get_step_path("release").parent
        self._key = AnswerKey(
            master.source, sandbox.create_scratch_directory(self._data_directory, master.test_files)
        )
        self._test_files = self._select_test_files()
        source_slots, _ = repair_submission(
            master, read_cells(nbformat.writes(master.source).encode())
        )
        model_run_outcomes = self._run_with_tests(source_slots, {})
        self._model_outcomes = {
            slot.name: outcome
            for slot, outcome in zip(source_slots, model_run_outcomes, strict=True)
        }
        for test_id in master.test_ids:
            if (
                result := self._score_test(test_id, self._model_outcomes[test_id])
            ).score != master.points[test_id]:
                errors = [
                    get_output_text(output)
                    for outcome in model_run_outcomes
                    for output in outcome.outputs
                    if "evalue" in output
                ]
                raise InputError(
                    f"the answers in {master.get_step_path('source')} do not pass its test "
                    f"{test_id}, so its "
                    f"scores could not be trusted. {result.hint}\n{''.join(errors[:1])}".strip()
                )

    def _select_test_files(self) -> dict[str, bytes]:
        """Select the withheld files that tests need in the sandbox. Keys run outside it."""
        test_sources = [
            self.master.locked_sources[test_id]
            for test_id in self.master.test_ids
            if test_id not in self._key.probes
        ]
        combined_test_text = "\n".join([*test_sources, repr(self._key.call_arguments)])
        return {
            test_file_path: content
            for test_file_path, content in self.master.test_files.items()
            if is_referenced_in(combined_test_text, PurePath(test_file_path))
        }

    def score_blank_notebook(self) -> dict[str, float]:
        """Run the released notebook as it stands, and return each test's score by its ID."""
        slots, _ = repair_submission(self.master, self.master.revisions[-1].cells)
        scores_by_test = self._score_tests(slots, self._run_with_tests(slots, {}))
        return {test_id: cell_score.score for test_id, cell_score in scores_by_test.items()}

    def grade(self, submission: Submission, student: str) -> GradedNotebook:
        """Repair, run and score one submission.

        Args:
            submission: The files that were handed in.
            student: The ID of its submitter, which the notebook should give too.

        Returns:
            The graded notebook. A file that cannot be read comes back as failed.
        """
        if submission.content is None:
            return self.make_failure(f"{self.master.name}.ipynb was not handed in")
        try:
            submitted_cells = read_cells(submission.content)
        except UnreadableNotebookError as reason:
            return self.make_failure(str(reason))
        release_stamp = Stamp.parse(submission.content)
        if mismatch_reason := describe_mismatch(self.master, submitted_cells, release_stamp):
            return self.make_failure(mismatch_reason)
        upgraded_cells = upgrade_cells(self.master, submitted_cells, release_stamp)
        slots, repair_descriptions = repair_submission(self.master, upgraded_cells)
        if not release_stamp and not has_released_prompts(self.master, upgraded_cells):
            repair_descriptions.append(
                "most of the questions' text differs, so it may be another assignment"
            )
        slots = insert_pictures(self.master, slots, submission.side_files)
        edited_files = {
            side_file_name: content
            for side_file_name, content in submission.side_files.items()
            if side_file_name in self.master.released_files
        }
        slot_indices_by_question = find_answers(self.master, slots)
        manual_code_slot_indices = {
            slot_index
            for answer_slot_indices in slot_indices_by_question.values()
            for slot_index in answer_slot_indices
            if slots[slot_index].cell.kind == "code"
        }
        outcomes = self._run_submission(slots, manual_code_slot_indices, edited_files)
        scores_by_test = self._score_tests(slots, outcomes)
        fallback_outputs = {
            slot_index: saved_outputs
            for slot_index in manual_code_slot_indices
            if (
                saved_outputs := rerun.get_fallback_outputs(
                    slots[slot_index].cell, outcomes[slot_index]
                )
            )
        }
        errored_slot_indices = {
            slot_index
            for slot_index in manual_code_slot_indices - fallback_outputs.keys()
            if outcomes[slot_index].errors or outcomes[slot_index].stop_reason
        }
        lost_point_indices = {
            slot_index
            for slot_index, slot in enumerate(slots)
            if self._has_lost_points(slot.name, scores_by_test)
        }
        review_reasons = [
            *_check_origin(self.master, submitted_cells, release_stamp),
            *_check_student_identity(scores_by_test, student),
            *(
                f"it was run with the student's own version of {side_file_name}"
                for side_file_name in edited_files
            ),
            *(score.attention for score in scores_by_test.values() if score.attention),
            *(repair_descriptions if lost_point_indices else []),
            *self._describe_differences(slots, outcomes, lost_point_indices, errored_slot_indices),
        ]
        marker_outputs_by_slot = [
            fallback_outputs.get(output_slot_index)
            or self._select_marker_outputs(slot.name, outcome, scores_by_test)
            for output_slot_index, (slot, outcome) in enumerate(zip(slots, outcomes, strict=True))
        ]
        return GradedNotebook(
            build_autograded_notebook(
                self.master, slots, marker_outputs_by_slot, manual_code_slot_indices
            ),
            scores_by_test,
            unanswered={
                side_file_name
                for side_file_name, answer_slot_indices in slot_indices_by_question.items()
                if not answer_slot_indices
            },
            answer_digests=compute_answer_digests(self.master, slots, marker_outputs_by_slot),
            review_reasons=list(dict.fromkeys(review_reasons)),
        )

    def make_failure(self, reason: str) -> GradedNotebook:
        """Create a failed result with the blank notebook, so that Formgrader can take marks."""
        notebook = nbformat.from_dict(self.master.released)
        return GradedNotebook(notebook, review_reasons=[reason], failed=True)

    def _run_submission(
        self, slots: list[Slot], marked_indices: set[int], edited_files: dict[str, bytes]
    ) -> list[CellOutcome]:
        """Run the cells. Outcomes at ``marked_indices`` come from a run without hidden tests."""
        if not marked_indices:
            return self._run_with_tests(slots, edited_files)
        index_after_last_test = max(
            (i + 1 for i, slot in enumerate(slots) if slot.name in self.master.test_ids), default=0
        )
        scored_outcomes = self._run_with_tests(slots[:index_after_last_test], edited_files)
        stopped_indices = {i for i, outcome in enumerate(scored_outcomes) if outcome.stop_reason}
        steps = [
            None
            if i in stopped_indices or slot.name in self._key.probes
            else _make_student_step(slot)
            for i, slot in enumerate(slots)
        ]
        outcomes_without_tests = self._execute_steps(steps, edited_files)
        return [
            scored_outcomes[i]
            if i < index_after_last_test and (i in stopped_indices or i not in marked_indices)
            else outcome
            for i, outcome in enumerate(outcomes_without_tests)
        ]

    def _run_with_tests(
        self, slots: list[Slot], edited_files: dict[str, bytes]
    ) -> list[CellOutcome]:
        steps: list[CellStep | None] = []
        for slot in slots:
            if slot.name in self._key.probes:
                steps.append(CellStep(self._key.probes[slot.name], is_test=False))
            elif slot.cell.kind == "code" and slot.name in self.master.locked_sources:
                steps.append(
                    CellStep(
                        self.master.locked_sources[slot.name], slot.name in self.master.test_ids
                    )
                )
            else:
                steps.append(_make_student_step(slot))
        return self._execute_steps(steps, edited_files | self._test_files)

    def _execute_steps(
        self, steps: list[CellStep | None], extra_files: dict[str, bytes]
    ) -> list[CellOutcome]:
        outcomes = iter(
            execute_steps(
                self._sandbox, self._data_directory, list(filter(None, steps)), extra_files
            )
        )
        return [next(outcomes) if step else CellOutcome() for step in steps]

    def _score_tests(self, slots: list[Slot], outcomes: list[CellOutcome]) -> dict[str, CellScore]:
        """Score each test. The hint of a failed one names any error that its answer cell raised."""
        scores_by_test: dict[str, CellScore] = {}
        answer_errors: dict[str, str] = {}
        for slot, outcome in zip(slots, outcomes, strict=True):
            is_answer_cell = slot.released is not None and is_answer(slot.released)
            if is_answer_cell and outcome.error and not slot.is_untouched:
                answer_errors[self.master.find_question_id(slot.released_index)] = outcome.error
            if slot.name not in self.master.test_ids:
                continue
            cell_score = scores_by_test[slot.name] = self._score_test(slot.name, outcome)
            if cell_score.mistake and (answer_error_name := answer_errors.get(slot.name)):
                # Only the class: the message can quote an earlier hidden test's input.
                original_hint = "" if cell_score.mistake == "no answer" else cell_score.hint
                hint = f"Your answer cell raised {answer_error_name}. {original_hint}".strip()
                scores_by_test[slot.name] = replace(cell_score, hint=hint)
        return scores_by_test

    def _score_test(self, test_id: str, outcome: CellOutcome) -> CellScore:
        max_points = self.master.points[test_id]
        if outcome.stop_reason:
            return CellScore(0, "stopped", f"This test {outcome.stop_reason}.")
        if test_id in self._key.probes:
            return score_evidence(self._key, test_id, outcome, max_points)
        return score_assertions(
            test_id,
            self.master.locked_sources[test_id],
            outcome,
            self._model_outcomes[test_id],
            max_points,
        )

    def _has_lost_points(self, test_id: str, scores_by_test: dict[str, CellScore]) -> bool:
        return (
            test_id in scores_by_test
            and scores_by_test[test_id].score < self.master.points[test_id]
        )

    def _describe_differences(
        self,
        slots: list[Slot],
        outcomes: list[CellOutcome],
        failed_test_slot_indices: set[int],
        errored_slot_indices: set[int],
    ) -> list[str]:
        """Describe how this run may differ from the student's, up to the last affected cell."""
        difference_messages = []
        for slot_index, slot in enumerate(
            slots[: max(failed_test_slot_indices | errored_slot_indices, default=-1) + 1]
        ):
            if slot_index in failed_test_slot_indices:
                is_same_code = self.master.locked_sources[slot.name] == slot.cell.source
                difference_description = rerun.describe_test_difference(
                    slot.cell, outcomes[slot_index], is_same_code=is_same_code
                )
                if is_misplaced(self.master, slots, slot_index):
                    difference_description = (
                        difference_description
                        or "found no answer, but the student added a cell that may hold it"
                    )
            elif slot.name in self.master.test_ids:
                continue
            else:
                difference_description = rerun.describe_difference(slot.cell, outcomes[slot_index])
            if difference_description:
                difference_messages.append(
                    f"cell {slot.name or slot_index + 1} {difference_description}"
                )
        return difference_messages

    def _select_marker_outputs(
        self, grade_id: str, outcome: CellOutcome, scores_by_test: dict[str, CellScore]
    ) -> list[Output]:
        """Return the outputs for the marker. The verdict replaces a probe's evidence."""
        if grade_id not in self._key.probes:
            return outcome.outputs
        cell_score = scores_by_test[grade_id]
        return [
            make_error_output("WrongAnswer", cell_score.hint)
            if cell_score.mistake
            else make_stream_output("Correct.\n")
        ]


def _make_student_step(slot: Slot) -> CellStep | None:
    """Create the step for a code cell as submitted, or None for another kind of cell."""
    return CellStep(slot.cell.source, is_test=False) if slot.cell.kind == "code" else None


def _check_origin(master: Master, cells: list[Cell], stamp: Stamp | None) -> list[str]:
    """List signs that the notebook was released for another assignment or course."""
    if stamp and has_other_name(master, stamp):
        return [f"the notebook was released as {f'{stamp.assignment}/{stamp.notebook}.ipynb'!r}"]
    has_other_course = stamp and stamp.course != master.course.directory.course_id
    return [OTHER_COPY_REASON] if has_other_course or _is_another_copy(master, cells) else []


def _check_student_identity(scores: dict[str, CellScore], student: str) -> list[str]:
    """List signs that the student saw other numbers, which written answers would then quote."""
    entered_ids = {score.entered_student_id for score in scores.values()}
    return [
        f"the ID in the notebook is {entered_id!r}" if entered_id else MISSING_ID_REASON
        for entered_id in entered_ids - {None, normalise_id(student)}
    ]


def _is_another_copy(master: Master, cells: list[Cell]) -> bool:
    """Return whether the set-up cell names a different course from the released one."""
    for cell in cells:
        released_cell_index = master.find_released_index(cell)
        if (
            released_cell_index is not None
            and get_grade_id(released_cell := master.released.cells[released_cell_index]) == "setup"
        ):
            released_course, submitted_course = (
                COURSE_ARGUMENT.findall(released_cell.source),
                COURSE_ARGUMENT.findall(cell.source),
            )
            return (
                bool(released_course and submitted_course) and released_course != submitted_course
            )
    return False


def _check_source_unchanged(master: Master) -> None:
    for cell in master.source.cells:
        is_generated = "AUTOTEST" in cell.source  # nbgrader writes these tests at release
        if (
            is_locked(cell)
            and not is_generated
            and master.locked_sources.get(get_grade_id(cell)) != cell.source
        ):
            raise InputError(
                f"cell {get_grade_id(cell)} of {master.get_step_path('source')} has changed "
                "since the release. "
                f"Run `pkteach course release {master.assignment}` again"
            )
