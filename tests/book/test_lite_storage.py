"""Work stored in the browser: tabs, backups, imported files and fresh copies. No Python runs."""

import json
import zipfile
from contextlib import contextmanager
from urllib.parse import unquote

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.book.lite_driver import (
    open_offline_page,
    press_and_reload,
    press_button,
    read_stored_files,
    read_versions,
    upload_files,
    wait_for_toolbar,
)
from tools.lite import make_notebook_url

pytestmark = pytest.mark.xdist_group("lite")
# The database, store and record that JupyterLite 0.8.8 writes.
STORE_LEGACY_RECORD_JS = """([baseUrl, record]) => new Promise((resolve, reject) => {
  const request = indexedDB.open(`JupyterLite Storage - ${baseUrl}`);
  request.onerror = reject;
  request.onupgradeneeded = () => request.result.createObjectStore("files").put(record, record.path);
  request.onsuccess = () => resolve(request.result.close());
})"""  # noqa: E501


@pytest.fixture
def page(browser, site_url):
    with open_offline_page(browser, site_url, [], block_python=True) as page:
        yield page


def write_notebook(path, source):
    path.write_text(json.dumps(new_notebook(cells=[new_code_cell(source)])))
    return path


def locate_editor(page):
    return page.locator(".jp-CodeCell .cm-content").first


def type_and_save(page, text):
    locate_editor(page).fill(text)
    page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    page.get_by_text("Saved.", exact=True).wait_for()


def upload_and_open(page, *paths):
    with page.expect_event("load"):
        upload_files(page, *paths)
    wait_for_toolbar(page)


@contextmanager
def expect_save(page, path):
    """Wait, after the block, until the contents manager has saved ``path``."""
    page.evaluate(
        """(path) => void jupyterapp.serviceManager.contents.fileChanged.connect((_, change) => {
          if (change.type == "save" && change.newValue.path == path) window.savedPath = path;
        })""",
        path,
    )
    yield
    page.wait_for_function("(path) => window.savedPath == path", arg=path)


def start_command(page, name):
    page.evaluate("(name) => void jupyterapp.commands.execute(name)", name)


def test_one_tab_edits_and_another_can_take_over(page, site_url):
    url = site_url + make_notebook_url("assignments/moments")
    page.goto(url)
    wait_for_toolbar(page)
    second_page = page.context.new_page()
    second_page.goto(url)
    second_page.get_by_role("dialog", name="Open in another tab").wait_for()
    second_page.keyboard.type("a b\n")
    second_page.keyboard.press("Escape")
    type_and_save(page, "first tab")
    second_page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    press_button(second_page, "Edit here")
    page.get_by_role("dialog", name="Open in another tab").wait_for()
    second_page.get_by_text("You are editing in this tab").wait_for()
    assert locate_editor(second_page).inner_text() == "first tab"
    type_and_save(second_page, "second tab")
    (version,) = read_versions(page, "moments", "assignments")
    assert "second tab" in version

    # An edit that the first tab had not saved when it lost the lock.
    page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(0).sharedModel.source = 'late'")
    press_button(page, "Edit here")
    page.get_by_text("You are editing in this tab").wait_for()
    assert locate_editor(page).inner_text() == "second tab"
    backup, _ = read_versions(page, "moments", "assignments")
    assert '"late"' in backup


def test_without_locks_each_replaced_version_is_kept(page, site_url):
    page.context.add_init_script("delete Navigator.prototype.locks")  # as over plain HTTP
    second_page = page.context.new_page()
    for tab in (page, second_page):
        tab.goto(site_url + make_notebook_url("assignments/moments"))
        wait_for_toolbar(tab)
    type_and_save(page, "first tab")
    type_and_save(second_page, "second tab")
    backup, current = read_versions(page, "moments", "assignments")
    assert "first tab" in backup
    assert "second tab" in current
    assert "Another version is kept" in second_page.locator("#pk-bar").inner_text()


def test_revert_save_as_rename_and_upload_keep_the_replaced_version(page, site_url, tmp_path):
    page.goto(f"{site_url}lite/tree/index.html")
    upload_and_open(
        page,
        *(write_notebook(tmp_path / f"{stem}.ipynb", f"old {stem}") for stem in ("a", "b", "c")),
    )
    type_and_save(page, "reverted work")
    start_command(page, "docmanager:restore-checkpoint")
    press_button(page, "Revert to Checkpoint")
    page.get_by_text("old a").wait_for()
    assert "reverted work" in read_versions(page, "a", "a")[0]

    page.evaluate("jupyterapp.shell.currentWidget.context.rename('c.ipynb')")
    assert ["old c" in text for text in read_versions(page, "c", "a")] == [True, False]

    start_command(page, "docmanager:save-as")
    page.locator(".jp-Dialog input").fill("a/b.ipynb")
    press_button(page, "Save")
    with page.expect_popup() as popup:
        press_button(page, "Overwrite")
    assert unquote(popup.value.url).endswith("a/b.ipynb")
    popup.value.close()
    assert "old b" in read_versions(page, "b", "a")[0]

    page.goto(f"{site_url}lite/tree/index.html?path=a")
    page.get_by_text("c.ipynb", exact=True).wait_for()
    with page.expect_file_chooser() as chooser:
        press_button(page, "Upload")
    chooser.value.set_files(write_notebook(tmp_path / "b.ipynb", "uploaded"))
    with expect_save(page, "a/b.ipynb"):
        page.get_by_role("button", name="Overwrite").click()
    assert any("old a" in text for text in read_versions(page, "b", "a"))


def test_new_edition_and_fresh_copy_preserve_stored_work(page, site_url, site_directory):
    page.goto(site_url + make_notebook_url("assignments/moments"))
    wait_for_toolbar(page)
    assert "newer edition" not in page.locator("#pk-bar").inner_text()
    type_and_save(page, "my work")

    name = "assignments/moments.ipynb"
    new_edition = json.loads((site_directory / "lite/files" / name).read_bytes())
    new_edition["cells"][1]["source"] = "# The second edition"
    new_edition["metadata"]["pkteach_edition"] = "second"
    page.context.route(f"**/files/{name}", lambda route: route.fulfill(json=new_edition))
    page.context.route("**/editions.json", lambda route: route.fulfill(json={name: "second"}))
    page.reload()
    page.get_by_text("newer edition").wait_for()
    assert locate_editor(page).inner_text() == "my work"

    press_button(page, "Fresh copy")
    press_and_reload(page, "Start afresh")
    page.get_by_role("heading", name="The second edition").wait_for()
    assert "my work" in read_versions(page, "moments", "assignments")[0]
    assert locate_editor(page).inner_text() != "my work"


def test_legacy_record_at_a_retired_path_is_listed_and_opens(page, site_url):
    record = {
        "name": "retired.ipynb",
        "path": "chapters/retired.ipynb",
        "type": "notebook",
        "format": "json",
        "mimetype": "application/json",
        "writable": True,
        "size": 200,
        "content": new_notebook(cells=[new_code_cell("my work")]),
    } | dict.fromkeys(("created", "last_modified"), "2026-12-01T12:00:00.000Z")
    page.goto(f"{site_url}lite/editions.json")
    base_url = site_url[site_url.index("/", len("http://")) :] + "lite/"
    page.evaluate(STORE_LEGACY_RECORD_JS, [base_url, record])
    page.goto(f"{site_url}lite/tree/index.html?path=chapters")
    with page.expect_popup() as popup:
        page.get_by_text("retired.ipynb", exact=True).dblclick()
    notebook_page = popup.value
    wait_for_toolbar(notebook_page)
    assert locate_editor(notebook_page).inner_text() == "my work"
    type_and_save(notebook_page, "more work")
    (version,) = read_versions(page, "retired", "chapters")
    assert "more work" in version
    press_button(notebook_page, "Fresh copy")
    notebook_page.get_by_text("no untouched copy").wait_for()


def test_course_zip_is_imported_and_can_be_started_afresh(page, site_url, tmp_path):
    notebook_path = write_notebook(tmp_path / "week1.ipynb", "as released")
    with zipfile.ZipFile(tmp_path / "week1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(notebook_path, "release/week1/week1.ipynb")
        archive.writestr("release/week1/data/données.csv", b"\xb5g\r\n1")
        archive.writestr("__MACOSX/release/week1/._week1.ipynb", b"\0")
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(100_000_001))
    (tmp_path / "damaged.zip").write_bytes((tmp_path / "week1.zip").read_bytes()[:200])
    page.goto(f"{site_url}lite/tree/index.html")
    for name, message in (("large.zip", "larger than 100 MB"), ("damaged.zip", "be unpacked")):
        upload_files(page, notebook_path, tmp_path / name)
        page.get_by_text(message).wait_for()
    assert read_stored_files(page) == {}

    upload_and_open(page, tmp_path / "week1.zip")
    assert read_stored_files(page, "week1/data") == {"données.csv": "\xb5g\r\n1"}
    type_and_save(page, "my work")

    (tmp_path / "doses.csv").write_text("old")
    upload_files(page, tmp_path / "doses.csv")
    page.get_by_text("Added week1/doses.csv").wait_for()
    (tmp_path / "doses.csv").write_text("corrected")
    upload_files(page, tmp_path / "doses.csv")
    press_button(page, "Replace")
    page.get_by_text("kept as “week1/doses (until").wait_for()

    upload_files(page, notebook_path)
    press_and_reload(page, "Keep earlier work")
    assert read_versions(page, "doses", "week1") == ["old", "corrected"]
    assert locate_editor(page).inner_text() == "my work"

    press_button(page, "Fresh copy")
    press_and_reload(page, "Start afresh")
    assert locate_editor(page).inner_text() == "as released"
    assert ["my work" in text for text in read_versions(page, "week1", "week1")] == [True, False]
