"""The package as a user installs it: in a clean environment, outside the checkout."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from pkteach.site.wheel import write_wheel

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted(page.stem for page in (ROOT / "chapters").glob("[0-9]*.md"))
pytestmark = pytest.mark.xdist_group("wheel")


class Installation:
    """A new environment, and an empty working directory."""

    def __init__(self, base_directory, requirement):
        self.venv, self.work_directory = base_directory / "venv", base_directory / "work"
        self.work_directory.mkdir()
        # The versions that the other tests use, which uv has in its cache already.
        constraints_path = ROOT / "requirements.txt"
        self.run(find_uv_bin(), "venv", "--python", sys.executable, self.venv)
        install_arguments = [
            "pip",
            "install",
            "--python",
            self.venv,
            "--constraint",
            constraints_path,
        ]
        self.run(find_uv_bin(), *install_arguments, requirement)
        (self.package,) = self.venv.glob("lib/*/site-packages/pkteach")

    def run(self, *command, exit_code=0, subdirectory="."):
        clean_environment = {
            k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")
        }
        process = subprocess.run(
            command,
            cwd=self.work_directory / subdirectory,
            env=clean_environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == exit_code, process.stdout + process.stderr
        return process.stderr if exit_code else process.stdout

    def run_pkteach(self, *arguments, **options):
        return self.run(self.venv / "bin/pkteach", *arguments, **options)


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """The source archive, and the wheel built from it."""
    output_directory = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [find_uv_bin(), "build", "--quiet", "--out-dir", output_directory, ROOT], check=True
    )
    return next(output_directory.glob("*.tar.gz")), next(output_directory.glob("*.whl"))


@pytest.fixture(scope="module")
def full_install(distributions, tmp_path_factory):
    """The wheel, with every extra."""
    return Installation(
        tmp_path_factory.mktemp("full"), f"pkteach[all] @ {distributions[1].as_uri()}"
    )


@pytest.fixture(scope="module")
def base_install(distributions, tmp_path_factory):
    """No extras, from a git URL. The repository is new, so that uncommitted work is tested too."""
    base_directory = tmp_path_factory.mktemp("plain")
    with tarfile.open(distributions[0]) as archive:
        archive.extractall(base_directory, filter="data")
    (repository_directory,) = base_directory.glob("pkteach-*")
    git_command_prefix = [
        "git",
        "-C",
        repository_directory,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    clean_environment = {
        "PATH": os.environ["PATH"]
    }  # a git hook's variables would point at the checkout
    for git_arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git_command_prefix, *git_arguments], check=True, env=clean_environment)
    return Installation(base_directory, f"pkteach @ git+{repository_directory.as_uri()}")


def test_a_git_url_installs_the_same_files_as_the_wheel(distributions, base_install):
    with zipfile.ZipFile(distributions[1]) as wheel:
        package_member_names = [name for name in wheel.namelist() if name.startswith("pkteach/")]
        assert all(
            (base_install.package.parent / member_name).read_bytes() == wheel.read(member_name)
            for member_name in package_member_names
        )
    assert "pkteach/data/sets/COPYING" in package_member_names
    assert not [
        member_name
        for member_name in package_member_names
        if member_name.endswith((".db", ".pyc")) or "checkpoints" in member_name
    ]


def test_the_site_serves_the_same_wheel(distributions, tmp_path):
    with (
        zipfile.ZipFile(distributions[1]) as built,
        zipfile.ZipFile(write_wheel(tmp_path)) as served,
    ):
        assert sorted(served.namelist()) == sorted(built.namelist())
        differing_member_names = [
            name for name in built.namelist() if served.read(name) != built.read(name)
        ]
    # The installed metadata hold the README as it was at the last `make setup`.
    assert {Path(name).name for name in differing_member_names} <= {"METADATA", "RECORD"}


def test_base_install_runs_compare_report_and_study(base_install):
    shutil.copy(
        base_install.package / "data/sets/indometacin.csv", base_install.work_directory / "own.csv"
    )
    report = ["--report", "own.html", "--replicates", "19"]
    assert (
        json.loads(base_install.run_pkteach("compare", "own.csv", "--json", *report))["best"]
        == "pop_ode"
    )
    assert "Bootstrap tests" in (base_install.work_directory / "own.html").read_text()
    assert "Monte Carlo" in base_install.run_pkteach("study", "own.csv", "--replicates", "10")


def test_base_install_omits_extras_and_names_missing_one(base_install):
    assert not {"sphinx", "nbgrader", "vl_convert"} & {
        path.name for path in base_install.package.parent.iterdir()
    }
    assert '"book" extra' in base_install.run_pkteach("book", "site", exit_code=1)
    assert '"course" extra' in base_install.run_pkteach("course", "init", "course", exit_code=1)


def test_learn_writes_every_notebook_and_no_solution(full_install):
    full_install.run_pkteach("learn", "notebooks")
    notebook_texts = {
        path.stem: path.read_text()
        for path in full_install.work_directory.glob("notebooks/**/*.ipynb")
    }
    assignments = [path.name for path in (ROOT / "exercises/source").iterdir() if path.is_dir()]
    assert {*CHAPTERS, *assignments} <= set(notebook_texts)
    assert not any("BEGIN SOLUTION" in text for text in notebook_texts.values())


def test_course_cycle_exports_full_marks(full_install):
    full_install.run_pkteach("course", "init", "course")
    course = full_install.work_directory / "course"
    (course / "class.csv").write_text("Student ID\ninstructor\n")
    with zipfile.ZipFile(course / "work.zip", "w") as archive:
        archive.write(course / "source/moments/moments.ipynb", "instructor/moments.ipynb")
    for course_subcommand in (
        "roster class.csv",
        "release moments",
        "collect moments work.zip",
        "grade moments",
    ):
        full_install.run_pkteach("course", *course_subcommand.split(), subdirectory="course")
    full_install.run_pkteach("course", "export", subdirectory="course")
    with (course / "export/grades.csv").open(encoding="utf-8-sig") as file:
        (row,) = (row for row in csv.DictReader(file) if row["assignment"] == "moments")
    assert float(row["autograded"]) == 20


def test_one_chapter_builds(full_install):
    full_install.run_pkteach(
        "book", "chapter", "--only", "03-moments", "--url", "https://example.org/pk/"
    )
    (wheel,) = full_install.work_directory.glob("chapter/_static/*.whl")
    notebook = (
        full_install.work_directory / "chapter/_sources/chapters/03-moments.ipynb"
    ).read_text()
    assert f"%pip install https://example.org/pk/_static/{wheel.name}" in notebook
    full_install.run(
        find_uv_bin(),
        "pip",
        "install",
        "--python",
        full_install.venv,
        "--reinstall",
        "--no-deps",
        wheel,
    )
    assert full_install.run_pkteach("--version").startswith("pkteach")
    assert (
        "pk-explorer"
        in (full_install.work_directory / "chapter/chapters/03-moments.html").read_text()
    )


@pytest.mark.slow
def test_the_whole_book_builds(full_install):
    full_install.run_pkteach("book", "site")
    assert set(CHAPTERS) <= {
        page.stem for page in full_install.work_directory.glob("site/chapters/*.html")
    }
