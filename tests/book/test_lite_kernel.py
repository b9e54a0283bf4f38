"""The browser's kernel: data files, failed downloads, the output limit and the Stop button."""

import json

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from pkteach.site.lite.output_limit import MAX_CHARACTER_COUNT, MAX_DISPLAY_COUNT
from tests.book.lite_driver import open_offline_page, press_button, upload_files
from tools.lite import Notebook

pytestmark = pytest.mark.xdist_group("lite")
DATA = "time,conc µg/L\r\n1,2.5\r\n".encode("cp1252")


@pytest.fixture(scope="module")
def notebook(browser, site_url, tmp_path_factory):
    """One kernel for all the tests, in a notebook that was imported with a data file."""
    directory = tmp_path_factory.mktemp("assignment")
    content = new_notebook(cells=[new_code_cell(id="cell")])
    (directory / "week1.ipynb").write_text(json.dumps(content))
    (directory / "data.csv").write_bytes(DATA)
    with open_offline_page(browser, site_url, []) as page:
        page.goto(f"{site_url}lite/tree/index.html")
        upload_files(page, *directory.iterdir())
        yield Notebook(page)


def run_code(notebook, code):
    """Run ``code`` in the notebook's cell, and return the outputs."""
    notebook.run_cell("cell", code)
    return notebook.get_cells()[0]["outputs"]


def test_imported_data_file_is_read_byte_for_byte(notebook):
    assert notebook.execute("print(open('data.csv', 'rb').read())") == f"{DATA}\n"


def test_failed_download_affects_only_the_names_that_need_it(notebook):
    code = "import os, pandas as pd, json\nimport pkteach as pk\ntable = pd.DataFrame()\nrows = 1"
    assert notebook.execute(code).count("pandas could not be loaded") == 1
    assert notebook.execute("print(pk.__name__, json.__name__)") == "pkteach json\n"
    message = "'{}' is not defined, because pandas could not be loaded.\n"
    assert notebook.execute("total = table.sum()") == message.format("table")
    assert notebook.execute("total") == message.format("total")

    for code, error_name in (("misspelt", "NameError"), ("import misspelt", "ModuleNotFound")):
        (error,) = run_code(notebook, f"x = 1\n{code}")
        assert error_name in error["ename"]
        assert "----> 2" in notebook.locate_cell("cell").get_by_text("Traceback").inner_text()
        assert "pandas" not in str(error)


def test_output_is_bounded_and_keeps_its_last_lines(notebook):
    assert notebook.execute("for i in range(1000): print(i)").split() == [*map(str, range(1000))]
    for code in ("for i in range(100_000): print(i)", "print('x' * 10**7)"):
        output = notebook.execute(f"{code}\nprint('result')")
        assert len(output) < 1.1 * MAX_CHARACTER_COUNT
        assert output.count("Output limit reached") == 1
        assert output.endswith("result\n")
    outputs = run_code(notebook, "for i in range(1000): display(i)")
    assert len(outputs) == MAX_DISPLAY_COUNT + 1


def test_stop_button_offers_a_restart_that_ends_a_printing_loop(notebook):
    page = notebook.page
    stop_button = page.locator("[data-command='notebook:interrupt-kernel']")
    notebook.execute("pass")
    stop_button.click()
    page.get_by_text("No cell is running.").wait_for()

    cell = notebook.locate_cell("cell")
    cell.locator(".cm-content").fill("while True: print('again')")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    # An earlier test left the same notice in this cell, so wait for this run's output first.
    cell.locator(".jp-OutputArea").get_by_text("again").first.wait_for()
    cell.get_by_text("Output limit reached").wait_for()
    stop_button.click()
    press_button(page, "Keep running")
    assert "*" in cell.locator(".jp-InputPrompt").inner_text()
    stop_button.click()
    press_button(page, "Restart Python")
    notebook.wait_until_idle()
    assert "*" not in cell.locator(".jp-InputPrompt").inner_text()
    assert "while True" in notebook.get_cells()[0]["source"]
    assert notebook.run_cell("cell", "print(6 * 7)") == "42"
