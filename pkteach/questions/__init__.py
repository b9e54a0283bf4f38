"""Questions for the book's self-checks and the graded notebooks."""

from pkteach import chi2
from pkteach.questions.assignment import Assignment
from pkteach.questions.checks import check_questions, process_variance_mistakes
from pkteach.questions.kinds import (
    Choice,
    Function,
    Mistake,
    Numeric,
    Option,
    Simulator,
    Slip,
    letter,
    number,
)
from pkteach.questions.personal import Numbers
from pkteach.questions.selfcheck import self_check
from pkteach.questions.selfstudy import SelfStudy, build_self_study_notebook

__all__ = [
    "Assignment",
    "Choice",
    "Function",
    "Mistake",
    "Numbers",
    "Numeric",
    "Option",
    "SelfStudy",
    "Simulator",
    "Slip",
    "build_self_study_notebook",
    "check_questions",
    "chi2",
    "letter",
    "number",
    "process_variance_mistakes",
    "self_check",
]
