"""JupyterLite itself. It is built once, into the user's cache, and copied into each site."""

import json
import shutil
from datetime import UTC, datetime
from importlib.metadata import files, version
from pathlib import Path
from typing import Any

from jupyterlite_pyodide_kernel.constants import PYODIDE_KERNEL_PLUGIN_ID, PYODIDE_PYTHON_VERSION

from pkteach.site import assets
from pkteach.site.lite import packages

_MODULE_DIRECTORY = Path(__file__).parent
_APPS = ("edit", "notebooks", "tree")
_EXTENSION_PACKAGES = ("anywidget", "jupyterlab-widgets", "jupyterlite-pyodide-kernel")
_KERNEL_WHEELS = "extensions/@jupyterlite/pyodide-kernel-extension/static/pypi"
_ZIP_PACKAGE = "@zip.js/zip.js@2.54.0"
_HEAD_TAGS = """<link rel="icon" href="../../_static/favicon.svg">
<link rel="stylesheet" href="../bar.css"><script type="module" src="../bar.js"></script>
</head>"""
_STARTUP_SCRIPT = f"/lib/python{PYODIDE_PYTHON_VERSION}/site-packages/pkteach/site/lite/startup.ipy"
# In JupyterLite's bundle: the end of the condition on which an error cancels the waiting cells.
_CANCEL_CONDITION = '"interrupt"!==e.metadata.cause&&'
_STOP_ON_ERROR_CONDITION = "this._kernels.get(l)?.parent?.content.stop_on_error!==false&&"
_CONFIG = {
    "appName": "pkteach",
    "appUrl": "./tree",
    "contentsAllJsonFile": "all.json",
    # It asks for icons that JupyterLite does not have.
    "disabledExtensions": ["@jupyter-notebook/notebook-extension:tab-icon"],
    "exposeAppInBrowser": True,  # for bar.js
    "faviconUrl": "./../_static/favicon.svg",
    "litePluginSettings": {
        PYODIDE_KERNEL_PLUGIN_ID: {
            "disablePyPIFallback": True,
            "pyodideUrl": "./../_static/vendor/pyodide/pyodide.mjs",
            "loadPyodideOptions": {
                "env": {"PYTHONSTARTUP": _STARTUP_SCRIPT},
                "lockFileURL": f"./packages/{packages.LOCK_FILENAME}",
                "packages": packages.PRELOADED_PACKAGES,
            },
        }
    },
    "settingsOverrides": {
        "@jupyterlab/notebook-extension:tracker": {
            "autoStartDefaultKernel": True,  # whatever kernel an instructor's notebook names
            "windowingMode": "none",  # or the browser's search misses the cells out of sight
        },
    },
}


def write_app(lite_directory: Path, wheel_path: Path) -> None:
    """Put JupyterLite into the site's ``lite_directory``, with pkteach from ``wheel_path``."""
    package_names = ("jupyterlite-core", *_EXTENSION_PACKAGES, *packages.ADDED_DEPENDENCIES)
    cache_key = [
        *map(version, package_names),
        assets.get_vendor_root().name,
        *(
            Path(module_path).read_text(encoding="utf-8")
            for module_path in (__file__, packages.__file__)
        ),
    ]
    cached_app_directory = assets.get_cached_directory(
        "lite", cache_key, _build_app, "Building the notebooks' app (once)"
    )
    shutil.rmtree(lite_directory, ignore_errors=True)
    shutil.copytree(cached_app_directory, lite_directory)
    shutil.copytree(_MODULE_DIRECTORY / "static", lite_directory, dirs_exist_ok=True)
    packages.add_pkteach(lite_directory / "packages", wheel_path)


def _build_app(lite_directory: Path, scratch_directory: Path) -> None:
    runtime_settings = {"jupyter-lite-schema-version": 0, "jupyter-config-data": _CONFIG}
    build_config = {
        "apps": _APPS,
        "federated_extensions": [
            str(_find_extension_directory(package)) for package in _EXTENSION_PACKAGES
        ],
        "ignore_sys_prefix": True,  # or every installed extension would come along
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "output_dir": str(lite_directory),
    }
    _write_json(scratch_directory / "jupyter-lite.json", runtime_settings)
    _write_json(scratch_directory / "jupyter_lite_config.json", {"LiteBuildConfig": build_config})
    assets.run_module(["jupyterlite_core", "build"], scratch_directory)
    for app_name in _APPS:
        index_page_path = lite_directory / app_name / "index.html"
        index_html = index_page_path.read_text(encoding="utf-8").replace(
            "<html>", '<html lang="en">'
        )
        index_page_path.write_text(index_html.replace("</head>", _HEAD_TAGS), encoding="utf-8")
    _patch_stop_on_error(lite_directory)
    _fetch_zip_library(lite_directory / "zip")
    packages.fetch_packages(lite_directory / "packages", lite_directory / _KERNEL_WHEELS)


def _fetch_zip_library(directory: Path) -> None:
    """Fetch zip.js, and write its licence in the form that ``licences.write_notices`` collects."""
    assets.fetch_npm(_ZIP_PACKAGE, "", r"LICENSE|index-native\.min\.js", directory)
    licence = (directory / "LICENSE").read_text(encoding="utf-8")
    entry = {"name": _ZIP_PACKAGE, "licenseId": "BSD-3-Clause", "extractedText": licence}
    _write_json(directory / "third-party-licenses.json", {"packages": [entry]})


def _patch_stop_on_error(lite_directory: Path) -> None:
    """Let *Run All* go on past an error in a cell tagged ``raises-exception``, as Jupyter does.

    Every answer cell has that tag. JupyterLite 0.9 ignores it, and has no setting or hook for
    this. In another version the condition may not be found, and then the build fails here.
    """
    script_code_by_path = {
        script_path: script_path.read_text(encoding="utf-8")
        for script_path in lite_directory.glob("build/*.js")
    }
    (script_path,) = (
        script_path
        for script_path, script_code in script_code_by_path.items()
        if _CANCEL_CONDITION in script_code
    )
    patched_code = script_code_by_path[script_path].replace(
        _CANCEL_CONDITION, _CANCEL_CONDITION + _STOP_ON_ERROR_CONDITION
    )
    script_path.write_text(patched_code, encoding="utf-8")


def _find_extension_directory(package: str) -> Path:
    """Find the directory of the JupyterLab extension that ``package`` installed."""
    (package_json_file,) = (
        distribution_file
        for distribution_file in files(package) or ()
        if distribution_file.name == "package.json"
        and {"share", "labextensions"} <= set(distribution_file.parts)
    )
    return Path(package_json_file.locate()).resolve().parent


def write_contents_index(lite_directory: Path) -> None:
    """List ``lite/files/`` as Jupyter's contents API would. JupyterLite sees nothing else."""
    files_directory = lite_directory / "files"
    for directory in (
        files_directory,
        *(path for path in files_directory.iterdir() if path.is_dir()),
    ):
        contents_entries = [
            _make_contents_entry(path, files_directory) for path in sorted(directory.iterdir())
        ]
        index_json_path = (
            lite_directory
            / "api"
            / "contents"
            / directory.relative_to(files_directory)
            / "all.json"
        )
        _write_json(
            index_json_path,
            _make_contents_entry(directory, files_directory) | {"content": contents_entries},
        )


def _make_contents_entry(path: Path, root: Path) -> dict[str, Any]:
    modified_time = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
    return {
        "name": path.name,
        "path": path.relative_to(root).as_posix(),
        "type": "directory" if path.is_dir() else "notebook",
        "size": None if path.is_dir() else path.stat().st_size,
        "created": modified_time,
        "last_modified": modified_time,
        "writable": True,
        **dict.fromkeys(("content", "format", "mimetype")),
    }


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
