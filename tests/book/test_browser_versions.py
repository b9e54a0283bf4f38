"""Every chapter, with only the packages that the browser has, in the browser's versions.

matplotlib, scipy and pandas for the browser come from another host, which the tests do not call.
Their native builds are the nearest thing.
"""

import json
import os
import shutil
import subprocess

import pytest
from jupyterlite_pyodide_kernel.constants import PYODIDE_PYTHON_VERSION
from jupytext.myst import myst_to_notebook
from uv import find_uv_bin

from pkteach.notebooks.pages import list_runnable_pages, read_page_source
from pkteach.paths import get_source_directory

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser versions")]
BROWSER_ONLY_PACKAGES = {"ipykernel", "micropip", "piplite", "pyodide-kernel"}
# As in the browser, the cells run in IPython with no ipykernel, and can start no process or thread.
RUNNER = """
import json, sys, threading, tqdm
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

config = Config(HistoryManager={"enabled": False})
shell = InteractiveShell.instance(colors="nocolor", config=config)
tqdm.tqdm.monitor_interval = 0  # in a browser it gives up its thread by itself
def refuse(*_):
    raise RuntimeError("a browser can start no process or thread")
threading.Thread.start = shell.system = refuse
for code in json.load(sys.stdin):
    if not shell.run_cell(code).success:
        sys.exit("a cell failed")
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
        pyplot.close("all")
"""


@pytest.fixture(scope="module")
def browser_python(site_directory, tmp_path_factory):
    """The browser's version of Python, with the packages of the site's lock file and no others."""
    environment_directory, interpreter = tmp_path_factory.mktemp("browser"), PYODIDE_PYTHON_VERSION
    if shutil.which("micromamba"):  # or else uv finds that Python, or downloads it
        create_command = [
            "micromamba",
            "create",
            "-qy",
            "-c",
            "conda-forge",
            "-p",
            environment_directory / "base",
        ]
        subprocess.run([*create_command, f"python={interpreter}"], check=True)
        interpreter = environment_directory / "base/bin/python"
    subprocess.run(
        [find_uv_bin(), "venv", "-q", "--python", interpreter, environment_directory / "venv"],
        check=True,
    )
    lock_entries = json.loads((site_directory / "lite/packages/pyodide-lock.json").read_bytes())[
        "packages"
    ]
    wheel_path = (
        site_directory / "lite/packages" / lock_entries.pop("pkteach")["file_name"]
    ).resolve()
    pinned_requirements = [
        f"{package_name}=={lock_entry['version']}"
        for package_name, lock_entry in lock_entries.items()
        if package_name not in BROWSER_ONLY_PACKAGES
    ]
    install_command = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--compile-bytecode"]
    subprocess.run(
        [
            *install_command,
            "--python",
            environment_directory / "venv",
            wheel_path,
            *pinned_requirements,
        ],
        check=True,
    )
    # Built natively, matplotlib starts a thread the first time that it lists the fonts.
    subprocess.run(
        [environment_directory / "venv/bin/python", "-c", "import matplotlib.font_manager"],
        check=True,
    )
    return environment_directory / "venv/bin/python"


@pytest.mark.parametrize("name", list_runnable_pages(get_source_directory()))
def test_chapter_runs_under_browser_package_versions(browser_python, name, tmp_path):
    cells = myst_to_notebook(read_page_source(get_source_directory(), name)).cells
    cell_sources_json = json.dumps([cell.source for cell in cells if cell.cell_type == "code"])
    environment = {"MPLBACKEND": "agg", "TQDM_DISABLE": "1", "IPYTHONDIR": str(tmp_path)}
    process = subprocess.run(
        [browser_python, "-I", "-c", RUNNER],
        input=cell_sources_json,
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (process.returncode, process.stderr) == (0, ""), process.stdout[-3000:]
