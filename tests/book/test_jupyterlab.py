"""Every explorer, and a self-check, in a real JupyterLab that asks no other host for anything."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from pkteach import explorers
from pkteach.questions import build_self_study_notebook
from tests.book.explorer_driver import assert_matches_native, wait_for_explorer, wait_for_state
from tests.exercises.solving import fill_in_answers

SELF_CHECK = """import pkteach as pk
from pkteach.questions import Numeric, self_check
self_check(Numeric("What is $1/4$?", 0.25, 0.001))"""
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
# Between them, these explorers have every kind of control.
QUICK_EXPLORER_NAMES = ("selection", "designer", "game")


@pytest.fixture
def jupyterlab_server(tmp_path):
    """Yield the URL of a private JupyterLab, and the path in it of ``all.ipynb``."""
    for name, setting_values in SETTINGS.items():
        path = tmp_path / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(setting_values))
    token = secrets.token_hex()
    jupyter_directories = {
        f"JUPYTER_{k}_DIR": str(tmp_path / k.lower()) for k in ("CONFIG", "DATA", "RUNTIME")
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0"]
    command += ["--ip=127.0.0.1", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    environment = os.environ | jupyter_directories | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            # The server writes this page last, once it has written its address beside it.
            while not any(tmp_path.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.2)
            server_info = json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())
            yield server_info["url"], f"lab/tree/all.ipynb?token={token}"
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [QUICK_EXPLORER_NAMES, explorers.NAMES], ids=["each_control", "each_explorer"]
)
def test_explorers_and_self_checks_work_in_jupyterlab(
    jupyterlab_server, open_page, tmp_path, names
):
    cells = [SELF_CHECK, *(f'pk.explorers.show("{explorer_name}")' for explorer_name in names)]
    kernelspec = {"name": "python3", "display_name": "Python 3"}
    notebook = new_notebook(
        cells=list(map(new_code_cell, cells)), metadata={"kernelspec": kernelspec}
    )
    nbformat.write(notebook, tmp_path / "all.ipynb")
    root, path = jupyterlab_server
    page = open_page(path, root=root, expect_errors=True)  # JupyterLab logs errors of its own
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

    question = page.locator("form.pk-question")
    question.locator("legend mjx-container").wait_for()
    question.get_by_label("Your answer").fill("1/4")
    question.get_by_label("Your answer").press("Enter", delay=300)
    assert question.get_by_role("status").inner_text().startswith("Correct.")

    for explorer_name in names:
        explorer, explorer_locator = (
            explorers.load(explorer_name),
            wait_for_explorer(page, explorer_name),
        )
        if explorer.guides:
            explorer_locator.locator(".pk-preset").first.click()
            assert_matches_native(explorer_locator, explorer_name, explorer.guides[0].settings)
        else:
            explorer_locator.get_by_role("button", name="Mixed SDE").press("Enter")
            assert_matches_native(explorer_locator, explorer_name, {"guess": "me_sde"})

    explorer_locator = wait_for_explorer(page, "selection")
    explorer_locator.locator(".pk-reset").click()
    control = explorers.load("selection").controls[0]
    explorer_locator.locator("[role=slider]").first.press("ArrowRight")
    assert_matches_native(
        explorer_locator, "selection", {control.name: control.default + control.step}
    )

    # After a reload, the numbers belong to the settings on show, and the game keeps its score.
    large_study_guide = explorers.load("selection").guides[1]
    explorer_locator.get_by_role("button", name=large_study_guide.preset).click()
    readout = explorer_locator.locator('[data-name="sigma2"] .widget-readout')
    readout.fill("0.005")  # between two steps
    readout.press("Enter")
    wait_for_state(explorer_locator)
    assert page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => true)")
    page.reload()
    explorer_locator = wait_for_explorer(page, "selection")
    assert_matches_native(
        explorer_locator, "selection", {**large_study_guide.settings, "sigma2": 0.005}
    )
    assert explorer_locator.get_by_role("radio", name="BIC").is_checked()
    assert_matches_native(wait_for_explorer(page, "game"), "game", {"guess": "me_sde"})

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    explorer_locator.locator(".pk-reset").click()
    wait_for_state(explorer_locator, "error")
    assert "Run this cell again" in explorer_locator.locator(".pk-error").inner_text()


def test_run_all_continues_past_wrong_answers_to_score(jupyterlab_server, open_page, tmp_path):
    wrong_answers = {"sigma2": "sigma2 = 0.14", "long_change": "long_change = 1 / 0"}
    reveal_cells = {"reveal_interpretation": 'work.reveal("1a")\nwork.reveal("4c")'}
    notebook = fill_in_answers(
        build_self_study_notebook("moments"), "moments", **wrong_answers, **reveal_cells
    )
    nbformat.write(notebook, tmp_path / "moments.ipynb")
    server_root_directory, path = jupyterlab_server
    page = open_page(
        path.replace("all.ipynb", "moments.ipynb"), root=server_root_directory, expect_errors=True
    )
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    outputs = page.locator(".jp-OutputArea")
    expect(outputs.last).to_contain_text("Score so far: 16 of 20", timeout=60_000)
    assert outputs.get_by_text("Not yet. You have put the whole variance").is_visible()
    assert outputs.get_by_text("Worked solution.").count() == 1
