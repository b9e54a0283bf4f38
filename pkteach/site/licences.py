"""Collect the licence notices of the files that the site serves."""

import json
from collections.abc import Iterator
from importlib.metadata import files
from pathlib import Path

# The Python packages whose scripts, styles or fonts the site serves.
SERVED_PACKAGES = (
    "anywidget",
    "ipywidgets",
    "jupyterlite-core",
    "jupyterlite-pyodide-kernel",
    "myst-nb",
    "pydata-sphinx-theme",
    "pygments",
    "sphinx",
    "sphinx-book-theme",
    "sphinx-copybutton",
    "sphinx-design",
    "sphinx-exercise",
    "sphinx-proof",
    "sphinx-togglebutton",
)


def write_notices(site_directory: Path) -> None:
    """Write every notice into ``_static/notices.txt``, except those that wheels contain."""
    notice_sections = (
        f"===== {notice_title} =====\n\n{notice}"
        for notice_title, notice in dict(_iter_notices(site_directory)).items()
    )
    (site_directory / "_static" / "notices.txt").write_text(
        "\n\n".join(notice_sections), encoding="utf-8"
    )


def _iter_notices(site_directory: Path) -> Iterator[tuple[str, str]]:
    for path in sorted((site_directory / "_static").rglob("*LICENSE*")):
        yield (
            path.relative_to(site_directory / "_static").as_posix(),
            path.read_text(encoding="utf-8"),
        )
    for package in SERVED_PACKAGES:
        for file in files(package) or ():
            if file.parts[0].endswith(".dist-info") and "LICENSE" in file.name:
                yield f"{package}/{file.name}", file.read_text(encoding="utf-8")
    for licence_report_path in sorted((site_directory / "lite").rglob("third-party-licenses.json")):
        for bundled in json.loads(licence_report_path.read_bytes())["packages"]:
            yield f"{bundled['name']} ({bundled['licenseId']})", bundled["extractedText"]
