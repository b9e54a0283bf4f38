"""The notebooks and the PDF that a reader can take away."""

import re
import subprocess
import sys

import nbformat
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

from pkteach.notebooks.pages import list_page_names, list_runnable_pages
from pkteach.paths import get_source_directory

PAGES = list_page_names(get_source_directory())
NOTEBOOKS = list_runnable_pages(get_source_directory())
FAST_CHAPTER = "chapters/03-moments"


def test_downloads_have_no_myst_syntax_or_undefined_names(site_directory):
    notebook_paths = [
        site_directory / "_sources" / f"{notebook_name}.ipynb" for notebook_name in NOTEBOOKS
    ]
    for path in notebook_paths:
        notebook = nbformat.read(path, as_version=4)
        nbformat.validate(notebook)
        prose = "\n".join(
            notebook_cell.source
            for notebook_cell in notebook.cells
            if notebook_cell.cell_type == "markdown"
        )
        assert re.findall(r"(?m)\{[\w:]+\}`.*|^[`:]{3,}\{.*|^\(\S+\)=$|^:\w+:.*", prose) == [], path
    ruff_command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--select=F821",
        *notebook_paths,
    ]
    subprocess.run(ruff_command, check=True)


def test_download_starts_with_install_line_for_site(open_page, site_url):
    page = open_page(f"{FAST_CHAPTER}.html")
    page.get_by_label("Download this page").click()
    with page.expect_download() as download:
        page.locator('a[href$=".ipynb"][href*="_sources"]').click()
    assert download.value.suggested_filename == "03-moments.ipynb"
    install_note = nbformat.read(download.value.path(), as_version=4).cells[0].source
    (wheel_url,) = re.findall(r"%pip install (\S+)", install_note)
    assert wheel_url.startswith(site_url)
    assert page.request.get(wheel_url).ok
    guide_page = open_page("chapters/learner-guide.html")
    assert guide_page.locator(".pk-install pre").first.inner_text().split() == [
        "pip",
        "install",
        wheel_url,
    ]


def test_markdown_download_has_wheel_url(open_page, site_url):
    page = open_page("chapters/learner-guide.html")
    page.get_by_label("Download this page").click()
    with page.expect_download() as download:
        page.locator('a[href$=".md"][href*="_sources"]').click()
    assert download.value.suggested_filename == "learner-guide.md"
    source = download.value.path().read_text(encoding="utf-8")
    assert "wheel_url" not in source
    assert page.request.get(re.search(rf"pip install ({site_url}\S+)", source)[1]).ok


def test_every_solution_is_folded_in_its_download(site_directory):
    for name in NOTEBOOKS:
        cells = nbformat.read(site_directory / "_sources" / f"{name}.ipynb", as_version=4).cells
        details_tags = [re.findall(r"</?details>", cell.source) for cell in cells]
        assert all(tags == ["<details>", "</details>"] * (len(tags) // 2) for tags in details_tags)
        page = BeautifulSoup(
            (site_directory / f"{name}.html").read_text(encoding="utf-8"), "html.parser"
        )
        assert sum(map(len, details_tags)) == 2 * len(page.select(".solution")), name


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == FAST_CHAPTER else pytest.mark.slow) for n in NOTEBOOKS],
)
def test_download_runs_in_empty_directory(site_directory, name):
    from pkteach.site.execution import execute_notebook

    notebook = nbformat.read(site_directory / "_sources" / f"{name}.ipynb", as_version=4)
    execute_notebook(notebook, timeout=300)
    assert any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
def test_the_pdf_holds_every_page_with_solutions_open(site_directory, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tools.pdf", site_directory, tmp_path / "b.pdf"], check=True
    )
    pdf_reader = PdfReader(tmp_path / "b.pdf")
    assert len(pdf_reader.outline) == len(PAGES)
    assert b"127.0.0.1" not in (tmp_path / "b.pdf").read_bytes().replace(b"\\056", b".")
    text = re.sub("[^a-z]", "", "".join(page.extract_text() for page in pdf_reader.pages))
    page = BeautifulSoup(
        (site_directory / f"{FAST_CHAPTER}.html").read_text(encoding="utf-8"), "html.parser"
    )
    for solution in page.select(".solution"):
        text_runs = [
            t
            for paragraph in solution.select("section p")
            for t in paragraph.find_all(string=True, recursive=False)
        ]
        longest_text_fragment = max(
            (
                text_fragment
                for text_run in text_runs
                for text_fragment in re.split("f[fil]", text_run)
            ),
            key=len,
        )  # no ligatures
        assert re.sub("[^a-z]", "", longest_text_fragment) in text
