"""The site's notebooks, and the links on its pages that open them in the browser."""

import hashlib
import json
from html import escape
from pathlib import Path

from pkteach.notebooks.directory import Notebook, iter_self_study_notebooks, serialise_notebook
from pkteach.site.lite.app import write_contents_index
from pkteach.site.wheel import WHEEL_FILENAME

# Stands for the site's URL if the build had none. address.js and bar.js substitute it.
URL_PLACEHOLDER = "BOOK_ADDRESS/"
_INSTALL_NOTE = """\
*On the book's site this notebook needs nothing installed. On your own computer or in Colab, first \
run this line in a new cell:*

```text
%pip install {wheel}
```"""
_BUTTON_TEMPLATE = (
    '<p class="d-print-none"><a class="sd-btn sd-btn-outline-primary sd-text-wrap" '
    'href="../lite/notebooks/index.html?path={path}">{label}</a></p>'
)


def get_wheel_url(site_url: str) -> str:
    """Return the wheel's URL on the site at ``site_url``, which may be empty."""
    return f"{(site_url or URL_PLACEHOLDER).rstrip('/')}/_static/{WHEEL_FILENAME}"


def render_run_button(page: str) -> str:
    """Render a button that opens ``page``, such as ``chapters/03-moments``, as a notebook."""
    return _BUTTON_TEMPLATE.format(path=f"{page}.ipynb", label="Run in your browser")


def render_assignment_link(assignment: str) -> str:
    """Render the box at the end of a chapter that links to ``assignment``."""
    name = escape(assignment)
    return (
        '<div class="admonition seealso pk-assignment"><p class="admonition-title">Assignment</p>'
        f"<p>You are ready for the assignment <code>{name}</code>. It checks your answers as you "
        'go, and needs nothing installed. The <a href="learner-guide.html">learner’s guide</a> '
        "says how it works.</p>"
        + _BUTTON_TEMPLATE.format(path=f"assignments/{name}.ipynb", label="Open the assignment")
        + "</div>"
    )


def write_notebooks(root: Path, site: Path, site_url: str) -> None:
    """Write each notebook of the book in ``root`` twice: for JupyterLite, and as a download."""
    install_note = _INSTALL_NOTE.format(wheel=get_wheel_url(site_url))
    edition_hashes_by_path, written_paths = {}, set()
    for relative_path, notebook in iter_self_study_notebooks(root):
        edition_hashes_by_path[relative_path] = _hash_edition(notebook)
        install_cell = {
            "cell_type": "markdown",
            "id": "install",
            "metadata": {},
            "source": install_note,
        }
        notebook["cells"].insert(0, install_cell)
        notebook["metadata"]["pkteach_edition"] = edition_hashes_by_path[relative_path]
        for path in (site / "lite" / "files" / relative_path, site / "_sources" / relative_path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(serialise_notebook(notebook), encoding="utf-8")
            written_paths.add(path)
    for stale_path in {
        *site.glob("lite/files/*/*"),
        *site.glob("_sources/*/*.ipynb"),
    } - written_paths:
        stale_path.unlink()
    (site / "lite" / "editions.json").write_text(
        json.dumps(edition_hashes_by_path), encoding="utf-8"
    )
    write_contents_index(site / "lite")


def _hash_edition(notebook: Notebook) -> str:
    """Hash the cells' sources, so that a reader's saved copy can be recognised as outdated."""
    sources = [cell["source"] for cell in notebook["cells"]]
    return hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:12]
