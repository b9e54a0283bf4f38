"""What submitted code may do, tried on this test's own files, listeners and processes."""

import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from pkteach.course.grading.execute import CellStep, execute_steps
from pkteach.course.sandbox import confine, launcher
from pkteach.course.sandbox.launcher import Sandbox
from pkteach.paths import get_source_directory

pytestmark = pytest.mark.xdist_group("course-sandbox")


@pytest.fixture(scope="module")
def run_cells(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("files")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INSTRUCTOR_NOTE", "private")
        with Sandbox([get_source_directory() / "exercises"], memory_mb=500) as sandbox:
            yield lambda *cells: execute_steps(
                sandbox, data_directory, [CellStep(cell, False) for cell in cells]
            )[-1]


@pytest.mark.parametrize(
    "code",
    [
        "open(path).read()",
        "len(os.listdir(os.path.dirname(path)))",  # alone, its failure is skipped as set-up
        "open(path, 'a')",
        "open(path + '.new', 'w')",
        "os.truncate(path, 0)",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.link(path, 'mine')",
        "os.symlink(path, 'mine')",
        "os.chmod(path, 0o777)",
        "os.utime(path, (0, 0))",
    ],
)
def test_instructor_files_are_inaccessible(run_cells, tmp_path, code):
    path = tmp_path / "gradebook.db"
    path.write_text("private")
    original_stat = path.stat()
    assert run_cells(f"import os; path = {str(path)!r}", code).error == "PermissionError"
    assert (list(tmp_path.iterdir()), path.stat()) == ([path], original_stat)


def test_bundled_solutions_are_unreadable(run_cells):
    paths = list(get_source_directory().glob("exercises/source/*/*.ipynb"))
    assert paths
    assert {run_cells(f"open({str(path)!r})").error for path in paths} == {"PermissionError"}


def test_read_rules_exclude_installed_solutions(tmp_path, monkeypatch):
    package = tmp_path / "site-packages/pkteach"
    (package / "_sources").mkdir(parents=True)
    (package / "fit.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    readable_files = [
        path for path, access in confine.list_readable_paths([]) if access & access.READ_FILE
    ]
    assert package / "fit.py" in readable_files
    assert not any((package / "_sources").is_relative_to(path) for path in readable_files)


def test_libraries_are_read_only(run_cells):
    library_file_path = Path(sysconfig.get_path("purelib"), "pytest/__init__.py")
    assert run_cells(f"open({str(library_file_path)!r}).read()").error is None
    assert run_cells(f"open({str(library_file_path)!r}, 'r+')").error == "PermissionError"


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_socket_connections_are_denied(run_cells, tmp_path, family, kind):
    with socket.socket(family, kind) as listener:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(tmp_path / "s"))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = (
            f"import socket\nwith socket.socket({family:d}, {kind:d}) as s:\n"
            f"    s.connect({listener.getsockname()!r}); s.send(b'x')"
        )
        exec(code, {})  # it works outside
        assert run_cells(code).error == "PermissionError"


def test_other_processes_are_inaccessible(run_cells):
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as other_process:
        for code in (
            f"os.kill({other_process.pid}, 15)",
            f"open('/proc/{other_process.pid}/environ')",
            f"resource.prlimit({other_process.pid}, resource.RLIMIT_CORE, (0, 0))",
            "os.fork()",
            "str(subprocess.run([sys.executable, '-V']))",
        ):
            assert (
                run_cells("import os, resource, subprocess, sys", code).error == "PermissionError"
            ), code
        assert other_process.poll() is None
        other_process.communicate(b"\n")


def test_environment_is_not_inherited(run_cells):
    environment_names_repr = run_cells("import os; list(os.environ)").value
    assert "HOME" in environment_names_repr
    assert "INSTRUCTOR_NOTE" not in environment_names_repr


def test_library_is_preloaded(run_cells):
    setup_code = "import sys; before = set(sys.modules); pk = sys.modules['pkteach']"
    assert run_cells(setup_code, "set(pk.__all__) - set(vars(pk))").value == "set()"
    analysis_code = (
        "data = pk.data.load('warfarin', filter='time>=24')\n"
        "pk.compare(data, mean='linear', population=True), pk.schedules, pk.plots, pk.rivals"
    )
    assert run_cells(setup_code, analysis_code).error is None
    assert (
        run_cells(
            setup_code, analysis_code, "[m for m in set(sys.modules) - before if 'pkteach' in m]"
        ).value
        == "[]"
    )


def test_submissions_share_no_state(run_cells):
    run_cells("import math; math.note = 1; open('note', 'w').close()")
    assert run_cells("import math, os; hasattr(math, 'note'), os.listdir()").value == "(False, [])"
    for random_draw_code in ("import numpy; numpy.random.rand()", "import random; random.random()"):
        assert run_cells(random_draw_code).value != run_cells(random_draw_code).value


def test_memory_and_disk_are_limited(run_cells):
    raise_limit_code = "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))"
    assert run_cells("len(bytes(400_000_000))").error is None
    assert run_cells(raise_limit_code, "len(bytes(600_000_000))").error == "MemoryError"
    assert run_cells("with open('big', 'wb') as f: f.truncate(60_000_000)").error == "OSError"
    fill_disk_code = "for i in range(10**6):\n    with open(str(i), 'w') as f: f.truncate(10**6)"
    assert run_cells(fill_disk_code).stop_reason == "filled its scratch folder"


@pytest.mark.parametrize(
    "code",
    [
        "import pandas as pd; pd.DataFrame({'a': [1]}).to_csv('a.csv'); pd.read_csv('a.csv')",
        "import scipy.optimize; scipy.optimize.brentq(lambda x: x, -1, 1)",
        "%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1]); plt.savefig('a.png')",
        "from concurrent.futures import ThreadPoolExecutor as T; T().submit(abs, 1).result()",
        "import asyncio; await asyncio.sleep(0)",
        "import tempfile\nwith tempfile.TemporaryDirectory() as d: open(d + '/a', 'w').close()",
        "import ipywidgets; ipywidgets.interact(lambda x: x, x=1)",
    ],
)
def test_common_library_operations_are_allowed(run_cells, code):
    outcome = run_cells(code)
    assert (outcome.error, outcome.stop_reason) == (None, None), outcome.outputs


def test_unsupported_system_requires_no_sandbox_option(classroom, monkeypatch, capsys):
    monkeypatch.setattr(launcher, "get_unsupported_reason", lambda: "the sandbox needs Linux")
    classroom.submit_papers({"student-01": classroom.make_paper()})
    assert classroom.run_command("grade", "quiz") == 1
    assert "--no-sandbox" in capsys.readouterr().err
    assert classroom.export_grades()["student-01"]["status"] == "not graded"
    assert classroom.run_command("grade", "quiz", "--no-sandbox") == 0
    assert classroom.export_grades()["student-01"]["score"] == "10"
