"""``pkteach learn``."""

import nbformat

from pkteach.cli import main
from tests.exercises.solving import ASSIGNMENT_NAMES, find_cell


def test_learn_writes_missing_notebooks_without_overwriting(tmp_path, capsys):
    output_directory = tmp_path / "my nötes" / "pk"
    assert main(["learn", str(output_directory)]) == 0
    assert {path.stem for path in output_directory.glob("assignments/*")} == set(ASSIGNMENT_NAMES)
    chapter_path, assignment_path = (
        output_directory / "chapters/03-moments.ipynb",
        output_directory / "assignments/moments.ipynb",
    )
    assert (
        find_cell(nbformat.read(assignment_path, 4), "sigma2").source
        == "sigma2 = ...\n# YOUR ANSWER HERE"
    )
    nbformat.validate(nbformat.read(chapter_path, 4))

    assignment_path.write_text("my work")
    chapter_path.unlink()
    capsys.readouterr()
    assert main(["learn", str(output_directory)]) == 0
    assert assignment_path.read_text() == "my work"
    assert chapter_path.exists()
    assert f"{output_directory}: 1." in capsys.readouterr().out


def test_learn_rejects_file_as_output_directory(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["learn", str(tmp_path / "notes")]) == 1
    assert "is a file" in capsys.readouterr().err
