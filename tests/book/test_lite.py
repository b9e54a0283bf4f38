"""Notebooks in the browser, on the static site under a sub-path, with other hosts blocked."""

import hashlib
import io
import json
import re
import zipfile
from importlib.metadata import requires

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pkteach import explorers
from pkteach.cli import main
from pkteach.notebooks.pages import list_page_names, list_runnable_pages
from pkteach.paths import get_source_directory
from pkteach.questions.key import load_keys
from pkteach.site.lite.packages import DISTRIBUTION_PACKAGES, DISTRIBUTION_URL
from tests.book.explorer_driver import assert_matches_native, wait_for_explorer
from tests.book.lite_driver import (
    open_offline_page,
    press_and_reload,
    press_button,
    read_versions,
    upload_files,
)
from tests.course.kit import Classroom
from tools.lite import Notebook, make_notebook_url

pytestmark = pytest.mark.xdist_group("lite")
SOURCES = {
    path.stem: nbformat.read(path, as_version=4)
    for path in sorted(get_source_directory().glob("exercises/source/*/*.ipynb"))
}


@pytest.fixture
def external_requests():
    """The URLs that the page requested from other hosts."""
    return []


@pytest.fixture
def page(browser, site_url, external_requests):
    with open_offline_page(browser, site_url, external_requests) as page:
        yield page


@pytest.fixture
def lock_file(site_directory):
    return json.loads((site_directory / "lite/packages/pyodide-lock.json").read_bytes())


@pytest.fixture
def classroom(tmp_path):
    assert main(["course", "init", str(tmp_path / "pk101")]) == 0
    classroom = Classroom(tmp_path / "pk101")
    assert classroom.run_command("release", "moments") == 0
    return classroom


def start_assignment(page, student):
    notebook = Notebook(page)
    notebook.run_cell("student_id", f"student_id = {student!r}")
    notebook.run_cell("setup")
    return notebook


def download_notebook(page):
    with page.expect_download() as file:
        press_button(page, "Download")
    assert file.value.suggested_filename == "moments.ipynb"
    return file.value.path().read_bytes()


def sum_points(*cell_ids):
    cells = (cell for cell in SOURCES["moments"].cells if cell.id in cell_ids)
    return sum(cell.metadata.nbgrader.points for cell in cells)


def test_assignment_is_checked_persisted_and_gradable(page, site_url, external_requests, classroom):
    page.goto(f"{site_url}chapters/03-moments.html")
    page.get_by_role("link", name="Open the assignment").click()
    notebook = start_assignment(page, "s1")
    assert "in this browser alone" in page.locator("#pk-bar").inner_text()
    notebook.run_cell("sigma2", "sigma2 = 0.14")
    assert notebook.run_cell("test_sigma2").startswith("Not yet. You have put the whole variance")
    notebook.run_cell("sigma2", "sigma2 = 0.12")
    assert notebook.run_cell("test_sigma2").startswith("sigma2 is right.")

    notebook.reload()
    assert "sigma2 = 0.12" in notebook.locate_cell("sigma2").inner_text()
    classroom.submit_papers({"s1": download_notebook(page)}, "moments")
    assert classroom.run_command("grade", "moments") == 0
    assert float(classroom.export_grades("moments")["s1"]["autograded"]) == sum_points(
        "test_sigma2"
    )
    assert external_requests == []


@pytest.mark.slow
def test_uploaded_release_matches_grader_numbers_and_score(page, site_url, classroom, tmp_path):
    page.goto(f"{site_url}chapters/learner-guide.html")
    page.get_by_role("link", name="your notebooks").click()
    (tmp_path / "notes.ipynb").write_text("not a notebook")
    upload_files(page, tmp_path / "notes.ipynb")
    page.get_by_text("notes.ipynb is not a Jupyter notebook").wait_for()

    upload_files(page, classroom.root / "release/moments/moments.ipynb")
    notebook = start_assignment(page, "s2")
    # An answer that depends on the student's own numbers, typed as the browser printed it.
    work, variable_names_by_test = load_keys(SOURCES["moments"])
    test_id, variable = next(
        (candidate_test_id, candidate_variable)
        for candidate_test_id, candidate_variable in variable_names_by_test.items()
        if callable(work.keys[candidate_variable])
    )
    model_answer_source = next(
        cell.source for cell in SOURCES["moments"].cells if cell.id == variable
    )
    printed_answer = notebook.run_cell(variable, f"{model_answer_source}\nprint({variable})")
    notebook.run_cell(variable, f"{variable} = {printed_answer}")
    assert "is right" in notebook.run_cell(test_id)
    submission = download_notebook(page)
    classroom.submit_papers({"s2": submission}, "moments")
    assert classroom.run_command("grade", "moments") == 0
    assert float(classroom.export_grades("moments")["s2"]["autograded"]) == sum_points(test_id)

    upload_files(page, classroom.root / "release/moments/moments.ipynb")
    press_and_reload(page, "Replace")
    assert [printed_answer in text for text in read_versions(page, "moments")] == [True, False]


@pytest.mark.slow
def test_library_call_in_answer_is_detected_in_pyodide(page, site_url):
    page.goto(site_url + make_notebook_url("assignments/moments"))
    notebook = Notebook(page)
    notebook.execute(
        "import json, pkteach as pk\nfrom pkteach.questions.probe import collect_evidence"
    )
    probe_code_template = (
        "print(json.loads(collect_evidence({'f': lambda: %s}, 'f', [{}]))['library'])"
    )
    assert "pkteach.model.moments" in notebook.execute(
        probe_code_template % "pk.process_variance(var_d=0.5, t1=1, t2=4, r2=0)"
    )
    assert notebook.execute(probe_code_template % "0.5 / 3") == "[]\n"


@pytest.mark.slow
def test_run_all_stops_only_at_errors_outside_answer_cells(page, site_url):
    page.goto(site_url + make_notebook_url("assignments/moments"))
    notebook = start_assignment(page, "s1")
    notebook.run_cell("sigma2", "sigma2 = 1 / 0")
    notebook.run_cell("intercept", "not Python (")
    notebook.run_all()
    notebook.execute("pass")  # it waits behind the cells
    outputs = {cell["id"]: cell.get("outputs") for cell in notebook.get_cells()}
    assert outputs["sigma2"][0]["output_type"] == outputs["intercept"][0]["output_type"] == "error"
    assert outputs["score"]

    notebook.run_cell("student_id", "student_id = 1 / 0")
    notebook.run_all()
    assert notebook.execute("print(1)") == "1\n"
    assert notebook.get_cells()[-1]["outputs"] == []


def test_every_model_answer_passes_on_numpy_alone(
    page, site_url, site_directory, external_requests
):
    page.goto(site_url + make_notebook_url("assignments/moments"))
    notebook = Notebook(page)
    for assignment_name, source in SOURCES.items():
        model_sources_by_cell_id = {cell.id: cell.source for cell in source.cells}
        released = nbformat.read(
            site_directory / f"lite/files/assignments/{assignment_name}.ipynb", as_version=4
        )
        notebook.execute("%reset -f")
        check_count = 0
        for cell in released.cells:
            nbgrader_metadata = cell.metadata.get("nbgrader", {})
            is_manually_graded = nbgrader_metadata.get("solution") and nbgrader_metadata.get(
                "grade"
            )
            if cell.cell_type == "code" and not is_manually_graded:
                output = notebook.execute(
                    model_sources_by_cell_id[cell.id]
                    if nbgrader_metadata.get("solution")
                    else cell.source
                )
                assert "Error" not in output, (assignment_name, cell.id, output)
                assert external_requests == [], (assignment_name, cell.id)
                if nbgrader_metadata.get("grade"):
                    assert " is right" in output, (assignment_name, cell.id, output)
                    check_count += 1
        work, variable_names_by_test = load_keys(source)
        assert check_count == len(variable_names_by_test)
        student_ids = [f"student-{number}" for number in range(20)]
        browser_output = notebook.execute(
            f"print([work.draw_numbers(student) for student in {student_ids}])"
        )
        assert browser_output.strip() == str(
            [work.draw_numbers(student) for student in student_ids]
        )


@pytest.mark.slow
def test_chapter_runs_offline_and_reports_missing_matplotlib(page, site_url):
    page.goto(f"{site_url}chapters/03-moments.html")
    page.get_by_role("link", name="Run in your browser").click()
    notebook = Notebook(page)
    notebook.run_all()
    page.locator(".jp-OutputArea").first.get_by_text("matplotlib could not be loaded").wait_for()
    assert page.locator(".jp-Notebook details[open]").count() == 0

    explorer_locator, guide = (
        wait_for_explorer(page, "moments"),
        explorers.load("moments").guides[0],
    )
    assert_matches_native(explorer_locator, "moments", {})
    explorer_locator.locator(".pk-preset").first.click()
    assert_matches_native(explorer_locator, "moments", guide.settings)

    question = page.locator("form.pk-question:has([type=radio])").first
    right_answer = question.locator(".pk-right").get_attribute("data-low")
    question.locator(f"input[value='{float(right_answer):.0f}']").check()
    question.get_by_role("button").click()
    assert question.get_by_role("status").inner_text().startswith("Correct.")


@pytest.mark.slow
@pytest.mark.parametrize("name", list_runnable_pages(get_source_directory()))
def test_explorers_and_self_checks_run_without_distribution(page, site_url, name):
    page.goto(site_url + make_notebook_url(name))
    notebook = Notebook(page)
    notebook.run_all()
    for cell in (cell for cell in notebook.get_cells() if cell["cell_type"] == "code"):
        output_types = [output["output_type"] for output in cell["outputs"]]
        assert "error" not in output_types, (cell["source"], cell["outputs"])
        if re.search(r"explorers\.show\(|self_check\(", cell["source"]):
            assert output_types == ["execute_result"], (cell["source"], cell["outputs"])
        for explorer in re.findall(r'explorers\.show\("(\w+)"\)', cell["source"]):
            assert_matches_native(wait_for_explorer(page, explorer), explorer, {})


@pytest.mark.slow
def test_distribution_packages_load_on_first_import(page, site_url, lock_file, external_requests):
    stub_wheels, requested_packages = {}, []
    for entry in lock_file["packages"].values():
        if entry["file_name"].startswith(DISTRIBUTION_URL):
            stub_wheels[entry["file_name"]] = wheel = make_stub_wheel(entry)
            entry["sha256"] = hashlib.sha256(wheel).hexdigest()

    def serve(route):
        requested_packages.append(route.request.url.rpartition("/")[2].partition("-")[0])
        headers = {"Access-Control-Allow-Origin": "*"}
        route.fulfill(body=stub_wheels[route.request.url], headers=headers)

    page.context.route("**/packages/pyodide-lock.json", lambda route: route.fulfill(json=lock_file))
    page.goto(site_url + make_notebook_url("assignments/moments"))
    notebook = Notebook(page)
    assert "scipy could not be loaded" in notebook.execute("import scipy")
    assert external_requests
    assert all(url.startswith(DISTRIBUTION_URL) for url in external_requests)

    page.context.route(f"{DISTRIBUTION_URL}/*", serve)
    assert notebook.execute("import scipy; print(scipy.KIND)") == "stub\n"
    assert requested_packages == ["scipy"]
    # As when pkteach imports it, and the cell has no import line.
    assert notebook.execute("print(__import__('pandas').KIND)") == "stub\n"
    assert notebook.execute("import pandas") == ""
    assert sorted(requested_packages) == ["pandas", "python_dateutil", "pytz", "scipy"]
    assert notebook.execute("from tqdm.auto import tqdm; tqdm(disable=None).close()") == ""
    assert notebook.execute("misspelt") == "Error: name 'misspelt' is not defined"


def make_stub_wheel(entry):
    """Return a minimal wheel with the name of a package in Pyodide's distribution."""
    name, archive = entry["name"].replace("-", "_"), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", "KIND = 'stub'")
        metadata = f"Name: {entry['name']}\nVersion: {entry['version']}"
        wheel.writestr(f"{name}-{entry['version']}.dist-info/METADATA", metadata)
    return archive.getvalue()


def test_lock_file_satisfies_requirements_and_checksums_match(lock_file, site_directory):
    packages = lock_file["packages"]
    for requirement in map(Requirement, requires("pkteach")):
        if requirement.marker is None:
            assert packages[canonicalize_name(requirement.name)]["version"] in requirement.specifier
    for name, entry in packages.items():
        if entry["imports"] and name not in DISTRIBUTION_PACKAGES:
            file = site_directory / "lite/packages" / entry["file_name"]
            assert hashlib.sha256(file.read_bytes()).hexdigest() == entry["sha256"]


def test_guide_and_chapter_link_to_each_assignment(site_directory):
    html_by_page = {
        name.removeprefix("chapters/"): (site_directory / f"{name}.html").read_text("utf-8")
        for name in list_page_names(get_source_directory())
    }
    for assignment_name in SOURCES:
        linking_pages = {
            page
            for page, html in html_by_page.items()
            if f"path=assignments/{assignment_name}.ipynb" in html
        }
        assert "learner-guide" in linking_pages, assignment_name
        assert len(linking_pages) >= 2, assignment_name
    for page, html in html_by_page.items():
        if page[0].isdigit():
            assert f"path=chapters/{page}.ipynb" in html
            assert (site_directory / f"lite/files/chapters/{page}.ipynb").is_file()
