"""pytest runs the examples in the package's docstrings, each in an empty directory."""

import sys

import matplotlib
import pytest

matplotlib.use("agg")  # an example's figure must not open a window
collect_ignore = [] if sys.platform == "linux" else ["pkteach/course/sandbox"]


@pytest.fixture(autouse=True)
def _run_doctests_in_empty_directory(request: pytest.FixtureRequest) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
