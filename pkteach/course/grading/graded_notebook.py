"""The result of grading one submission: ``grader`` creates it, and ``records`` stores it."""

from dataclasses import dataclass, field

from nbformat import NotebookNode

from pkteach.course.grading.scoring import CellScore


@dataclass
class GradedNotebook:
    """One submission, graded.

    Attributes:
        notebook: What Formgrader shows.
        scores: The score of each test, by nbgrader's ID.
        unanswered: The manual questions that have no answer anywhere, and so get 0.
        answer_digests: A digest of what each mark is for.
        attention: Why the instructor must review it before the score counts, if at all.
        failed: Whether the file could not be run as this notebook.
    """

    notebook: NotebookNode
    scores: dict[str, CellScore] = field(default_factory=dict)
    unanswered: set[str] = field(default_factory=set)
    answer_digests: dict[str, str] = field(default_factory=dict)
    review_reasons: list[str] = field(default_factory=list)
    failed: bool = False
