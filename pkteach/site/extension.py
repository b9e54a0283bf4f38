"""The book's Sphinx extension. ``_config.yml`` names it, so Jupyter Book's own command works."""

import json
import shutil
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config

from pkteach.explorers.widget import read_static_file, read_vega_script
from pkteach.notebooks.pages import list_runnable_pages
from pkteach.paths import PACKAGE_DIRECTORY
from pkteach.site import assets, launch, reading_time, search
from pkteach.site.execution import compute_library_fingerprint, execute_uncached_pages
from pkteach.site.files import iter_files
from pkteach.site.licences import write_notices
from pkteach.site.lite.app import write_app
from pkteach.site.printed import format_printed_outputs
from pkteach.site.wheel import write_wheel

STATIC_DIRECTORY = Path(__file__).with_name("static")


def setup(app: Sphinx) -> dict[str, Any]:
    """Declare the book's own settings, and hook into each stage of the build."""
    app.add_config_value("pkteach_assignment_after", {}, "html")
    app.add_config_value("pkteach_runnable", [], "html")
    app.add_config_value("pkteach_url", "", "env")
    reading_time.setup(app)
    search.setup(app)
    app.connect("config-inited", _configure_paths)
    app.connect("builder-inited", _redirect_output_files, priority=600)
    app.connect("env-before-read-docs", _execute_chapters)
    app.connect("source-read", _substitute_wheel_url)
    app.connect("doctree-read", _detect_output_math)
    app.connect("doctree-resolved", _add_notebook_links)
    app.connect("doctree-resolved", format_printed_outputs, priority=600)
    app.connect("html-page-context", _add_page_assets, priority=400)
    app.connect("build-finished", _write_root_page)
    app.connect("build-finished", _write_manifests)
    app.connect("build-finished", _substitute_wheel_url_in_downloads)
    app.add_js_file("book.js", loading_method="defer")
    app.add_css_file("book.css", priority=900)
    return {"parallel_read_safe": False}


def _configure_paths(app: Sphinx, config: Config) -> None:
    config.html_static_path = [str(STATIC_DIRECTORY), str(assets.get_vendor_root())]
    config.html_favicon = str(STATIC_DIRECTORY / "favicon.svg")
    config.pkteach_runnable = list_runnable_pages(Path(app.srcdir))
    # One cache for each version of the library, so that a change to it reruns every chapter.
    cache_root = config.nb_execution_cache_path or app.doctreedir
    execution_cache_directory = Path(cache_root, f"executed-{compute_library_fingerprint()}")
    config.nb_execution_cache_path = str(execution_cache_directory)
    for stale_cache_directory in set(execution_cache_directory.parent.glob("executed-*")) - {
        execution_cache_directory
    }:
        shutil.rmtree(stale_cache_directory)


def _redirect_output_files(app: Sphinx) -> None:
    """Keep MyST-NB's output files with the doctrees, not beside the output directory."""
    env: Any = app.env
    env.mystnb_config = env.mystnb_config.copy(output_folder=str(Path(app.doctreedir, "outputs")))


def _execute_chapters(app: Sphinx, env: Any, docnames: list[str]) -> None:
    page_paths = [Path(env.doc2path(docname)) for docname in docnames]
    execution_cache_directory = Path(app.config.nb_execution_cache_path)
    timeout = app.config.nb_execution_timeout
    execute_uncached_pages(
        page_paths,
        execution_cache_directory,
        timeout,
        concurrent_task=lambda: _write_downloads(app),
    )


def _write_downloads(app: Sphinx) -> None:
    """Write the wheel, the notebooks and JupyterLite, none of which needs a cell output."""
    site_directory = Path(app.outdir)
    static_directory = site_directory / "_static"
    static_directory.mkdir(exist_ok=True)
    _write_explorer_files(static_directory)
    write_app(site_directory / "lite", write_wheel(static_directory))
    launch.write_notebooks(Path(app.srcdir), site_directory, app.config.pkteach_url)


def _write_explorer_files(static_directory: Path) -> None:
    """Write the explorers' view script, Vega and a zip of this package."""
    (static_directory / "view.js").write_text(read_static_file("view.js"), encoding="utf-8")
    (static_directory / "vega.js").write_text(read_vega_script(), encoding="utf-8")
    with ZipFile(
        static_directory / "pkteach.zip", "w", ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for path in iter_files(
            PACKAGE_DIRECTORY, excluded_names=("_sources", "cli", "course", "site")
        ):
            if path.suffix == ".py":
                archive.write(path, path.relative_to(PACKAGE_DIRECTORY.parent))


def _substitute_wheel_url(app: Sphinx, page: str, source: list[str]) -> None:
    """Replace ``{{ wheel_url }}``, since MyST's substitutions skip code blocks."""
    source[0] = source[0].replace("{{ wheel_url }}", launch.get_wheel_url(app.config.pkteach_url))


def _substitute_wheel_url_in_downloads(app: Sphinx, error: Exception | None) -> None:
    """Replace ``{{ wheel_url }}`` in the ``.md`` downloads, which Sphinx copies from disk."""
    if error:
        return
    for path in Path(app.outdir, "_sources").rglob("*.md"):
        source = [path.read_text(encoding="utf-8")]
        _substitute_wheel_url(app, path.stem, source)
        path.write_text(source[0], encoding="utf-8")


def _add_notebook_links(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """Add a run button below the title, and a link to the chapter's assignment at the end."""
    if page not in app.config.pkteach_runnable:
        return
    chapter_section = next(doctree.findall(nodes.section))
    chapter_section.insert(1, nodes.raw("", launch.render_run_button(page), format="html"))
    for section_label in chapter_section["names"]:
        if assignment_name := app.config.pkteach_assignment_after.get(section_label):
            chapter_section += nodes.raw(
                "", launch.render_assignment_link(assignment_name), format="html"
            )


def _has_raw_html(doctree: nodes.document, html_substring: str) -> bool:
    return any(html_substring in node.astext() for node in doctree.findall(nodes.raw))


def _detect_output_math(app: Sphinx, doctree: nodes.document) -> None:
    """Enable MathJax on a page whose cell outputs contain math, which Sphinx does not detect."""
    if _has_raw_html(doctree, 'class="math"'):
        app.env.get_domain("math").data["has_equations"][app.env.docname] = True


def _add_page_assets(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None
) -> None:
    if doctree is not None and _has_raw_html(doctree, 'class="pk-explorer'):
        app.add_css_file("vendor/controls/widgets.built.css")
        app.add_js_file("page.js", loading_method="defer")
    if is_runnable := page in app.config.pkteach_runnable:
        context["ipynb_source"] = f"{page}.ipynb"  # the theme adds it to the download menu
    if not app.config.pkteach_url and (is_runnable or "pk-install" in context.get("body", "")):
        app.add_js_file("address.js", loading_method="defer")


def _write_root_page(app: Sphinx, error: Exception | None) -> None:
    """Redirect index.html to the first page, with an icon so that none is requested from /."""
    if error:
        return
    Path(app.outdir, "index.html").write_text(
        '<link rel="icon" href="_static/favicon.svg">\n'
        f'<meta http-equiv="Refresh" content="0; url={app.config.root_doc}.html">\n',
        encoding="utf-8",
    )


def _write_manifests(app: Sphinx, error: Exception | None) -> None:
    """Write the list of the explorers' runtime files, and the licence notices."""
    if error:
        return
    static_directory = Path(app.outdir, "_static")
    # The worker downloads these, and reports its progress against their sizes.
    runtime_files = [
        *sorted(static_directory.glob("vendor/pyodide/*")),
        static_directory / "pkteach.zip",
        static_directory / "vega.js",
    ]
    byte_sizes_by_path = {
        path.relative_to(static_directory).as_posix(): path.stat().st_size for path in runtime_files
    }
    (static_directory / "runtime.json").write_text(json.dumps(byte_sizes_by_path), encoding="utf-8")
    write_notices(Path(app.outdir))
    Path(app.outdir, ".nojekyll").touch()  # Jekyll, on GitHub Pages, would omit _static/
