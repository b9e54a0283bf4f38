import shutil

import nbformat
import pytest

from pkteach.cli import main
from tests.course.kit import Classroom, make_quiz


@pytest.fixture(scope="session")
def new_classroom(tmp_path_factory):
    """Return a factory of copies of a course in which the private assignment is released."""
    template_directory = tmp_path_factory.mktemp("template") / "course"
    assert main(["course", "init", str(template_directory), "--course-id", "pk101"]) == 0
    (template_directory / "source/quiz").mkdir()
    quiz = make_quiz()
    quiz.cells[0].source += "\n\nThe dose is in doses.txt."
    nbformat.write(quiz, template_directory / "source/quiz/quiz.ipynb")
    (template_directory / "source/quiz/doses.txt").write_text("100")
    assert Classroom(template_directory).run_command("release", "quiz") == 0
    return lambda: Classroom(
        shutil.copytree(template_directory, tmp_path_factory.mktemp("class") / "course")
    )


@pytest.fixture
def classroom(new_classroom):
    return new_classroom()
