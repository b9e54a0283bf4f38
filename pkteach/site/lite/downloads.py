"""In the browser's kernel, load a package on its first import.

JupyterLite loads only the packages that a cell's own ``import`` lines name. That misses
``pk.plots``, which imports matplotlib, and it is silent when a download fails.
"""

import hashlib
import sysconfig
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any
from urllib.parse import urljoin, urlsplit


class DownloadError(ImportError):
    """The package ``name`` could not be downloaded."""


class LockFileFinder:
    """The last of ``sys.meta_path``: installs a missing package if the lock file has it."""

    def __init__(self, pyodide: Any) -> None:
        self._pyodide = pyodide
        self._entries = pyodide.lockfile.packages.to_py()
        self._packages = {
            module: name for name, entry in self._entries.items() for module in entry["imports"]
        }

    def find_spec(self, module: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Install the package that provides ``module``, and return the module's spec."""
        if module not in self._packages:
            return None
        package = self._packages[module]
        try:
            self._install(package)
        except OSError as error:
            raise DownloadError(
                f"{package} could not be loaded: {error}.\nCells that do without it still work. "
                "To try again, check your connection and run the notebook from the top.",
                name=package,
            ) from None
        invalidate_caches()
        return PathFinder.find_spec(module)

    def _install(self, package: str) -> None:
        entry = self._entries[package.replace("_", "-")]
        if hasattr(self._pyodide.loadedPackages, entry["name"]):
            return
        for dependency in entry["depends"]:
            self._install(dependency)
        wheel = _download(urljoin(self._pyodide.lockfileBaseUrl, entry["file_name"]))
        if hashlib.sha256(wheel.to_bytes()).hexdigest() != entry["sha256"]:
            raise OSError(f"the download of {package} is not the expected file")
        self._pyodide.unpackArchive(wheel, "wheel", extractDir=sysconfig.get_path("purelib"))
        setattr(self._pyodide.loadedPackages, entry["name"], "default channel")


def _download(url: str) -> Any:
    """Download ``url`` as an ArrayBuffer, synchronously because an import cannot await."""
    from js import XMLHttpRequest
    from pyodide.ffi import JsException

    host, request = urlsplit(url).hostname, XMLHttpRequest.new()
    request.open("GET", url, False)
    request.responseType = "arraybuffer"
    try:
        request.send()
    except JsException:
        raise OSError(f"{host} could not be reached") from None
    if request.status != 200:
        raise OSError(f"{host} answered with error {request.status}")
    return request.response
