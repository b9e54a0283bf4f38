"""Test helpers: a private assignment with ``assert`` tests, submissions, and a course driver."""

import copy
import csv
import json
import zipfile
from contextlib import chdir

import nbformat

from pkteach.cli import main
from pkteach.course.directory import Course

HIDDEN_TEST_INPUT = "7.654321"  # an input of a hidden test
MODEL_SOLUTION = "np.log(2) / k  # model answer"


def make_cell(name, source, kind="code", *, points=None, solution=False):
    new_cell = (nbformat.v4.new_code_cell if kind == "code" else nbformat.v4.new_markdown_cell)(
        source
    )
    new_cell.id = name
    new_cell.metadata.nbgrader = {
        "grade_id": name,
        "grade": points is not None,
        "solution": solution,
        "locked": not solution,
        "task": False,
        "schema_version": 3,
    } | ({} if points is None else {"points": points})
    return new_cell


def wrap_solution(text, indent=""):
    return f"{indent}### BEGIN SOLUTION\n{indent}{text}\n{indent}### END SOLUTION"


def wrap_hidden_tests(text):
    return f"### BEGIN HIDDEN TESTS\n{text}\n### END HIDDEN TESTS"


def make_quiz():
    """Build a notebook with 10 autograded points (2 + 3 + 1 + 4), and 5 for a written answer."""
    cells = [
        nbformat.v4.new_markdown_cell(r"# Half-lives, $t_{1/2}$", id="title"),
        make_cell("imports", "import numpy as np"),
        make_cell("rate", wrap_solution("rate = 0.12"), solution=True),
        make_cell("test_rate", "assert np.isclose(rate, 0.12)\nrate", points=2),
        make_cell(
            "half",
            "def half_life(k):\n" + wrap_solution(f"return {MODEL_SOLUTION}", "    "),
            solution=True,
        ),
        make_cell(
            "test_half",
            "assert half_life(1) > 0\n"
            + wrap_hidden_tests(
                f"assert np.isclose(half_life({HIDDEN_TEST_INPUT}), 0.0905563, atol=1e-6)"
            ),
            points=3,
        ),
        make_cell("steps", wrap_solution("steps = 4"), solution=True),
        make_cell("test_enough", "abs(steps - 4) < 1", points=1),
        make_cell("test_steps", "steps", points=4),
        make_cell("why", wrap_solution("Because."), "markdown", points=5, solution=True),
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})


CORRECT_ANSWERS = {
    "rate": "rate = 0.12",
    "half": "def half_life(k):\n    return np.log(2) / k",
    "steps": "steps = 4",
}


class Paper:
    """A student's copy of a released notebook."""

    def __init__(self, released, **answers):
        self.notebook = copy.deepcopy(released)
        for name, source in answers.items():
            self[name]["source"] = source

    def __getitem__(self, name):
        return next(cell for cell in self.notebook["cells"] if cell.get("id") == name)

    def find_cell_index(self, name):
        return self.notebook["cells"].index(self[name])

    def add_cell(self, source, *, after, kind="code", **fields):
        new_cell = {"cell_type": kind, "source": source, "metadata": {}, **fields}
        self.notebook["cells"].insert(self.find_cell_index(after) + 1, new_cell)
        return self

    def duplicate_cell(self, name, source=None):
        duplicate_cell = copy.deepcopy(self[name]) | {"id": f"{name}-copy"}
        self.notebook["cells"].insert(
            self.find_cell_index(name) + 1,
            duplicate_cell | {"source": source or duplicate_cell["source"]},
        )
        return self

    def delete_cell(self, name):
        self.notebook["cells"].remove(self[name])
        return self

    def move_cell(self, name, position):
        self.notebook["cells"].insert(
            position, self.notebook["cells"].pop(self.find_cell_index(name))
        )
        return self

    def edit_all_cells(self, edit_cell):
        for cell in self.notebook["cells"]:
            edit_cell(cell)
        return self

    def __bytes__(self):
        return json.dumps(self.notebook).encode()


class Classroom:
    """A course directory, driven through the command line."""

    def __init__(self, root):
        self.root = root

    @property
    def course(self):
        return Course.open(self.root)

    def run_command(self, *arguments):
        with chdir(self.root):
            return main(["course", *map(str, arguments)])

    def enrol(self, students):
        roster_path = self.root.parent / "roster.csv"
        roster_path.write_text("\n".join(["Student ID", *students]))
        assert self.run_command("roster", roster_path) == 0

    def make_paper(self, assignment="quiz", **answers):
        released_path = self.root / "release" / assignment / f"{assignment}.ipynb"
        default_answers = CORRECT_ANSWERS if assignment == "quiz" else {}
        return Paper(json.loads(released_path.read_bytes()), **default_answers | answers)

    def write_zip(self, files):
        path = self.root.parent / "submissions.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, bytes(content))
        return path

    def submit_papers(self, papers, assignment="quiz"):
        self.enrol(papers)
        files = {f"{student}/{assignment}.ipynb": paper for student, paper in papers.items()}
        assert self.run_command("collect", assignment, self.write_zip(files)) == 0

    def read_export_csv(self, name):
        with (self.root / "export" / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def export_grades(self, assignment="quiz"):
        assert self.run_command("export", assignment) == 0
        return {row["student_id"]: row for row in self.read_export_csv("grades.csv")}

    def read_student_file(self, step, student, name="quiz.ipynb"):
        return (self.root / step / student / name.split(".")[0] / name).read_text("utf-8")

    def save_mark(self, student, name, score, comment=None):
        """Save a manual mark as Formgrader does."""
        with self.course.open_gradebook() as gradebook:
            grade = gradebook.find_grade(name, "quiz", "quiz", student)
            grade.manual_score, grade.needs_manual_grade = score, False
            if comment:
                gradebook.find_comment(name, "quiz", "quiz", student).manual_comment = comment
            gradebook.db.commit()
