"""What Python can import in the browser: a Pyodide lock file, and the wheels that the site serves.

numpy, pkteach and pure Python come from the site. matplotlib, scipy and pandas are built for the
browser only by Pyodide, so they come from its distribution.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jupyterlite_pyodide_kernel.constants import PYODIDE_CDN_URL, PYODIDE_VERSION
from packaging.utils import canonicalize_name, parse_wheel_filename

from pkteach import __version__
from pkteach.site import assets

LockEntry = dict[str, Any]
LOCK_FILENAME = "pyodide-lock.json"
DISTRIBUTION_URL = PYODIDE_CDN_URL.replace(PYODIDE_VERSION, assets.PYODIDE_VERSION)
DISTRIBUTION_PACKAGES = ("matplotlib", "pandas", "scipy")
# Pyodide's lock file names these, but PyPI has them too, so the site can serve them.
_PYPI_PACKAGES = ("beautifulsoup4", "ipython", "jedi", "micropip", "tqdm", "typing-extensions")
# Pyodide's lock file lacks these. Each takes the installed version, and has what it depends on.
ADDED_DEPENDENCIES = {
    "anywidget": ["ipywidgets", "psygnal", "typing-extensions"],
    "comm": [],
    "et-xmlfile": [],
    "ipywidgets": ["comm", "ipython"],
    "openpyxl": ["et-xmlfile"],
    "psygnal": [],
}
# The kernel's own wheels, which its JupyterLab extension carries.
_KERNEL_PACKAGES = ("ipykernel", "piplite", "pyodide-kernel")
# Loaded in parallel as the kernel starts. The rest waits for its first import.
PRELOADED_PACKAGES = (*_KERNEL_PACKAGES, "comm", "ipython", "jedi", "micropip", "numpy", "pkteach")


def fetch_packages(directory: Path, kernel_wheels: Path) -> None:
    """Download the wheels that the site serves into ``directory``, and write the lock file there.

    Args:
        directory: The future ``lite/packages/``.
        kernel_wheels: The directory of wheels in the Pyodide kernel's JupyterLab extension.
    """
    runtime_directory = assets.get_vendor_root() / "vendor" / "pyodide"
    lock_file_content = json.loads((runtime_directory / LOCK_FILENAME).read_bytes())
    upstream_entries = lock_file_content["packages"]
    pinned_versions_by_package = {
        package_name: entry["version"]
        for package_name, entry in _resolve_dependencies(_PYPI_PACKAGES, upstream_entries).items()
    }
    pinned_versions_by_package |= {
        package_name: version(package_name) for package_name in ADDED_DEPENDENCIES
    }
    assets.fetch_wheels(
        [
            f"{package_name}=={package_version}"
            for package_name, package_version in pinned_versions_by_package.items()
        ],
        directory,
    )
    for package_name in _KERNEL_PACKAGES:
        shutil.copy(next(kernel_wheels.glob(f"{package_name.replace('-', '_')}-*.whl")), directory)

    served_lock_entries = _resolve_dependencies(DISTRIBUTION_PACKAGES, upstream_entries)
    for package_name, entry in served_lock_entries.items():
        entry["file_name"] = f"{DISTRIBUTION_URL}/{entry['file_name']}"
        if package_name not in (*DISTRIBUTION_PACKAGES, *pinned_versions_by_package):
            entry["imports"] = []  # or openpyxl, which only looks for Pillow, would download it
    for wheel_path in sorted(directory.glob("*.whl")):
        package_name, package_version, *_ = parse_wheel_filename(wheel_path.name)
        entry = upstream_entries.get(package_name) or _make_entry(
            package_name, str(package_version), ADDED_DEPENDENCIES.get(package_name, [])
        )
        served_lock_entries[package_name] = entry | _describe_served_file(
            wheel_path, wheel_path.name
        )
    # The explorers' copy of numpy, which a reader of the book has downloaded already.
    served_lock_entries["numpy"] = _make_entry(
        "numpy", assets.NUMPY_VERSION, []
    ) | _describe_served_file(
        runtime_directory / "numpy.zip", "../../_static/vendor/pyodide/numpy.zip"
    )
    (directory / LOCK_FILENAME).write_text(
        json.dumps(lock_file_content | {"packages": served_lock_entries}), encoding="utf-8"
    )


def add_pkteach(directory: Path, wheel_path: Path) -> None:
    """Enter the ``wheel_path`` in the site's ``_static/`` in the lock file of ``directory``."""
    lock_file_content = json.loads((directory / LOCK_FILENAME).read_bytes())
    lock_entry = _make_entry("pkteach", __version__, ["numpy"])
    lock_file_content["packages"]["pkteach"] = lock_entry | _describe_served_file(
        wheel_path, f"../../_static/{wheel_path.name}"
    )
    (directory / LOCK_FILENAME).write_text(json.dumps(lock_file_content), encoding="utf-8")


def _resolve_dependencies(
    package_names: Iterable[str], upstream_entries: dict[str, LockEntry]
) -> dict[str, LockEntry]:
    lock_entries_by_package: dict[str, LockEntry] = {}
    for package_name in map(canonicalize_name, package_names):
        lock_entries_by_package |= {
            str(package_name): upstream_entries[package_name]
        } | _resolve_dependencies(upstream_entries[package_name]["depends"], upstream_entries)
    return lock_entries_by_package


def _make_entry(package_name: str, package_version: str, dependency_names: list[str]) -> LockEntry:
    return {
        "name": package_name,
        "version": package_version,
        "depends": dependency_names,
        "imports": [package_name.replace("-", "_")],
        "install_dir": "site",
        "package_type": "package",
    }


def _describe_served_file(file: Path, url: str) -> LockEntry:
    """Return the lock file's fields for ``file``: its relative ``url`` and its checksum."""
    return {"file_name": url, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
