"""Release, grading and feedback at nbgrader's extension points, for Formgrader's buttons.

``nbgrader_config.py`` names these classes. Without them, one click would run a submission with the
instructor's privileges, release a file of solutions, or write hidden tests into a feedback page.
"""

from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter
from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor

from pkteach.course.directory import Course
from pkteach.course.feedback.page import render_feedback_page
from pkteach.course.grading import records
from pkteach.course.grading.grade import grade_submission
from pkteach.course.grading.grade_status import compute_grade_status
from pkteach.course.grading.grader import Grader
from pkteach.course.locking import lock_assignment
from pkteach.course.master import load_masters
from pkteach.course.release import FinaliseNotebook, Resources, partition_source_files
from pkteach.course.sandbox.launcher import Sandbox
from pkteach.course.stamping import prepare_source
from pkteach.errors import InputError


class Release(FinaliseNotebook):
    """Preprocessor that deletes the withheld files that ``generate_assignment`` has copied."""

    def __init__(self, **options: Any) -> None:
        # nbgrader creates its preprocessors before it deletes the old release or reads the source.
        super().__init__(**options)
        for source_directory in self.parent.parent.assignments:
            for preparation_message in prepare_source(self.course, Path(source_directory).name):
                self.log.warning(preparation_message)

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        """Delete the withheld files from the release, and finalise ``nb``."""
        course, nbgrader_ids = self.course, resources["nbgrader"]
        for path, reason in partition_source_files(course, nbgrader_ids["assignment"])[1].items():
            if path.name == f"{nbgrader_ids['notebook']}.ipynb":
                raise InputError(f"{path} {reason}. Name it, or move it out of its directory")
            self.log.warning("Not released: %s %s.", path, reason)
            (course.get_step_directory("release", nbgrader_ids["assignment"]) / path).unlink(
                missing_ok=True
            )
        return super().preprocess(nb, resources)


class Grade(NbGraderPreprocessor):  # type: ignore[misc]  # nbgrader is untyped
    """Preprocessor that replaces all of ``nbgrader autograde``'s processing of one notebook."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        """Grade the submission in the sandbox, store its scores, and return the graded notebook."""
        course = Course(self.parent.parent.coursedir, self.config)
        nbgrader_ids = resources["nbgrader"]
        with (
            lock_assignment(course, nbgrader_ids["assignment"]),
            course.open_gradebook() as gradebook,
            Sandbox(course.list_protected_paths(), parent=self) as sandbox,
        ):
            masters = load_masters(course, gradebook, nbgrader_ids["assignment"])
            master = next(
                (master for master in masters if master.name == nbgrader_ids["notebook"]), None
            )
            if master is None:  # a notebook without questions
                return nb, resources
            records.invalidate_record(master, nbgrader_ids["student"])
            file_digests, graded_notebook = grade_submission(
                nbgrader_ids["student"], Grader(master, sandbox)
            )
            records.save_graded_notebook(
                gradebook, master, nbgrader_ids["student"], file_digests, graded_notebook
            )
        for reason in graded_notebook.review_reasons:
            self.log.warning("%s needs attention: %s", nbgrader_ids["student"], reason)
        return graded_notebook.notebook, resources


class Feedback(Exporter):
    """Exporter of the page that ``nbgrader generate_feedback`` writes."""

    def _file_extension_default(self) -> str:
        return ".html"

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Resources, **options: Any
    ) -> tuple[str, Resources]:
        """Render the feedback page of the submission that ``resources`` identifies."""
        converter: Any = self.parent
        course, nbgrader_ids = Course(converter.coursedir, self.config), resources["nbgrader"]
        with course.open_gradebook() as gradebook:
            masters = load_masters(course, gradebook, nbgrader_ids["assignment"])
            # A notebook without questions has no page of its own.
            master = next(
                (master for master in masters if master.name == nbgrader_ids["notebook"]),
                masters[0],
            )
            status = compute_grade_status(gradebook, masters, nbgrader_ids["student"])
            if not status.records:
                raise InputError(
                    f"the work of {nbgrader_ids['student']} has to be graded again first"
                )
            return render_feedback_page(master, status), resources | {"output_extension": ".html"}
