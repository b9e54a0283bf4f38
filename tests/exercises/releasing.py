"""Build the students' version of a bundled notebook without creating a course."""

import copy

from nbgrader.preprocessors import ComputeChecksums, LockCells

from pkteach.course.directory import Course, create_silent_logger
from pkteach.course.release import CLEARING_PREPROCESSORS
from pkteach.paths import get_source_directory
from pkteach.questions.key import set_course


def build_student_version(source, course_id):
    notebook, resources = copy.deepcopy(source), {"nbgrader": {}}
    set_course(notebook, course_id)
    config = Course.open(get_source_directory() / "exercises").config
    for preprocessor in [LockCells, *CLEARING_PREPROCESSORS, ComputeChecksums]:
        notebook, resources = preprocessor(config=config, log=create_silent_logger()).preprocess(
            notebook, resources
        )
    return notebook
