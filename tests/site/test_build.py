"""The build, on a book of two small pages with the real settings."""

import re
import shutil
import subprocess
import sys
import time

import pytest

from pkteach.cli import main
from pkteach.paths import get_source_directory
from pkteach.site.execution import compute_library_fingerprint, execute_uncached_pages
from pkteach.site.files import iter_files
from pkteach.site.wheel import WHEEL_FILENAME

TOC = "{format: jb-book, root: chapters/index, parts: [chapters: [file: chapters/one]]}"
NOTEBOOK = """---
jupytext: {{text_representation: {{extension: .md, format_name: myst}}}}
kernelspec: {{name: python3, display_name: Python 3}}
---
# One

{prose}

```{{code-cell}}
{code}
```
"""


@pytest.fixture
def build(tmp_path):
    """Write the second page, build in a fresh process, and return what was printed."""
    root = tmp_path / "book"
    (root / "chapters").mkdir(parents=True)
    shutil.copy(get_source_directory() / "_config.yml", root)
    (root / "_toc.yml").write_text(TOC)
    (root / "chapters/references.bib").touch()
    (root / "chapters/index.md").write_text("(front)=\n# Front")

    def run(code="print(6 * 7)", prose="", fingerprint="a", site="site"):
        page, text = root / "chapters/one.md", NOTEBOOK.format(code=code, prose=prose)
        if not page.exists() or page.read_text() != text:
            page.write_text(text)
        program = f"""
from pathlib import Path
from pkteach.site import build, extension
extension.compute_library_fingerprint = lambda: {fingerprint!r}
build.build_site(Path({site!r}), book_root=Path("book").resolve())"""
        command = [sys.executable, "-c", program]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return re.sub(r".*\(once\)\n", "", process.stdout) + process.stderr

    return run


def test_chapter_reruns_only_if_code_or_library_changes(build, tmp_path):
    assert build().splitlines()[-1].startswith("Ran one.md")
    assert build(prose="New words.") == ""
    page = (tmp_path / "site/chapters/one.html").read_text(encoding="utf-8")
    assert "New words." in page
    assert '"pk-columns">42' in page
    assert build(prose="New words.", fingerprint="b").startswith("Ran one.md")
    assert {path.name for path in tmp_path.iterdir()} == {"book", "site"}


def test_rebuild_updates_cross_references_and_fails_on_removed_label(build, tmp_path):
    (tmp_path / "book/chapters/other.md").write_text("# Other\n\nSee {ref}`part`.")
    (tmp_path / "book/_toc.yml").write_text(TOC.replace("one]", "one, file: chapters/other]"))
    build(prose="(part)=\n## Old title")
    build(prose="(part)=\n## New title")
    assert "New title" in (tmp_path / "site/chapters/other.html").read_text(encoding="utf-8")
    for _ in range(2):  # a warning fails every build, not only the first
        assert "undefined label: 'part'" in build(prose="## New title")


def test_rebuilt_site_equals_fresh_build(build, tmp_path):
    root = tmp_path / "book"
    bibtex_entry_template = (
        "@book{key, author={Fisher, R.}, title={Methods}, publisher={Oliver}, year={%s}}"
    )
    (root / "chapters/references.bib").write_text(bibtex_entry_template % 1924)
    (root / "chapters/references.md").write_text("# References\n```{bibliography}\n```")
    (root / "chapters/other.md").write_text("# Other\n\nSee {cite:t}`key`.")
    (root / "chapters/gone.md").write_text("# Gone")
    toc = TOC.replace("one]", "one, file: chapters/other, file: chapters/references]")
    (root / "_toc.yml").write_text(toc.replace("one,", "one, file: chapters/gone,"))
    figure = "from PIL import Image\nImage.new('RGB', (9, 9), {!r})"
    build(code=figure.format("red"))
    (root / "_toc.yml").write_text(toc)
    build(code=figure.format("blue"))
    (root / "chapters/references.bib").write_text(bibtex_entry_template % 1925)
    assert build(code=figure.format("blue")) == ""
    assert build(code=figure.format("blue"), site="new").startswith("Ran one.md")
    rebuilt_file_hashes, fresh_file_hashes = (
        hash_published_files(tmp_path / "site"),
        hash_published_files(tmp_path / "new"),
    )
    assert rebuilt_file_hashes.keys() == fresh_file_hashes.keys()
    timestamped_names = {"all.json", "pyodide-lock.json", WHEEL_FILENAME}
    assert {
        name.name
        for name in fresh_file_hashes
        if fresh_file_hashes[name] != rebuilt_file_hashes[name]
    } <= timestamped_names


def hash_published_files(site):
    return {path.relative_to(site): hash(path.read_bytes()) for path in iter_files(site)}


def test_stray_notebook_is_not_published(build, tmp_path):
    checkpoint_directory = tmp_path / "book/course/.ipynb_checkpoints"
    checkpoint_directory.mkdir(parents=True)
    shutil.copy(
        get_source_directory() / "exercises/source/moments/moments.ipynb",
        checkpoint_directory / "stray.ipynb",
    )
    assert build().splitlines()[-1].startswith("Ran one.md")
    assert not list((tmp_path / "site").rglob("stray*"))
    published_notebook_paths = list((tmp_path / "site").rglob("moments*.ipynb"))
    assert published_notebook_paths
    assert not any("BEGIN SOLUTION" in path.read_text("utf-8") for path in published_notebook_paths)


def test_failed_cell_fails_every_build_and_leaves_published_site_unchanged(build, tmp_path):
    build()
    (tmp_path / "site/CNAME").write_text("example.org")
    initial_files = hash_published_files(tmp_path / "site")
    for _ in range(2):
        assert "one.md failed" in build(code="assert 1 > 2")
    assert hash_published_files(tmp_path / "site") == initial_files
    assert build(code="print(7 * 8)").startswith("Ran one.md")
    assert '"pk-columns">56' in (tmp_path / "site/chapters/one.html").read_text(encoding="utf-8")
    assert (tmp_path / "site/CNAME").read_text() == "example.org"
    assert (tmp_path / "site/.nojekyll").exists()


def test_interrupt_cancels_pending_chapters(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    pages, started_executions = [tmp_path / "one.md"] * 20, []
    pages[0].write_text(NOTEBOOK.format(code="", prose=""))
    monkeypatch.setattr(
        "pkteach.site.execution.execute_notebook",
        lambda *_: (started_executions.append(1), time.sleep(0.5)),
    )
    with pytest.raises(KeyboardInterrupt):
        execute_uncached_pages(pages, tmp_path / "cache", 1, concurrent_task=interrupt)
    assert 0 < len(started_executions) < len(pages)


def test_fingerprint_changes_with_any_library_file(tmp_path):
    fingerprints = {compute_library_fingerprint(tmp_path)}
    for name, text in [("fit.py", "a"), ("fit.py", "b"), ("set.csv", "1")]:
        (tmp_path / name).write_text(text)
        fingerprints.add(compute_library_fingerprint(tmp_path))
    assert len(fingerprints) == 4


def test_non_empty_output_directory_is_rejected(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["book", str(tmp_path)]) == 1
    assert "is not empty" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_unknown_page_error_lists_valid_pages(tmp_path, capsys):
    assert main(["book", str(tmp_path / "site"), "--only", "moments"]) == 1
    assert "03-moments" in capsys.readouterr().err
