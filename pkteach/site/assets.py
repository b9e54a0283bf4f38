"""The third-party files that the site serves itself, so that no page calls another host.

They are fetched once, at pinned versions, into the user's cache directory.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from platformdirs import user_cache_path

from pkteach.errors import InputError

PYODIDE_VERSION = "314.0.8"
NUMPY_VERSION = "2.6.0"
MATHJAX_VERSION = "4.1.3"
# Directory in vendor/: (npm package, path prefix inside it, pattern of the files to copy).
NPM_PACKAGES = {
    "controls": ("@jupyter-widgets/controls@5.0.13", "css/", r"widgets\.built\.css"),
    "mathjax": (
        f"mathjax@{MATHJAX_VERSION}",
        "",
        r"LICENSE|tex-chtml\.js|(input/tex/extensions|a11y|sre)/.*",
    ),
    "mathjax/fonts/mathjax-newcm-font": (
        f"@mathjax/mathjax-newcm-font@{MATHJAX_VERSION}",
        "",
        r"chtml/(dynamic|woff2)/.*",
    ),
    "minisearch": ("minisearch@7.3.1", "dist/es/", r"index\.js"),
    "pyodide": (
        f"pyodide@{PYODIDE_VERSION}",
        "",
        r"pyodide(\.mjs|\.asm\.mjs|\.asm\.wasm|-lock\.json)|python_stdlib\.zip",
    ),
    "widgets": (
        "@jupyter-widgets/html-manager@1.0.15",
        "dist/",
        r"embed(-amd\.js|\.js\.LICENSE\.txt)",
    ),
}
# Only for their licences: the code is above, or inside Vega's bundle, the widgets or the theme.
LICENCE_ONLY_PACKAGES = """
    vega@6.2.0 vega-lite@6.4.1 vega-embed@7.0.2 d3@7.9.0 nouislider@15.4.0 backbone@1.4.0
    jquery@3.7.1 lodash@4.17.21 bootstrap@5.3.3 clipboard@2.0.11 minisearch@7.3.1
"""
_WIDGET_MODULES = ("base", "controls")
# Wheels must be built for the Python and the Emscripten of that Pyodide.
_WHEEL_TAGS = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]


def get_vendor_root() -> Path:
    """Return the directory that holds ``vendor/``, and fetch it if these pins are new."""
    progress_message = "Fetching MathJax, the widgets and Python for the browser (once)"
    return get_cached_directory(
        "assets",
        [Path(__file__).read_text(encoding="utf-8")],
        _fetch_vendor_files,
        progress_message,
    )


def get_cached_directory(
    directory_prefix: str,
    cache_key: list[str],
    populate_directory: Callable[[Path, Path], None],
    progress_message: str,
) -> Path:
    """Return a directory in the user's cache, which is populated once for each ``cache_key``.

    Args:
        directory_prefix: The prefix of the directory's name.
        cache_key: Everything that its content depends on.
        populate_directory: Takes the directory to create, and a scratch directory.
        progress_message: Printed before ``populate_directory`` is called.
    """
    cache_key_digest = hashlib.sha256("\n".join(cache_key).encode()).hexdigest()[:12]
    cached_directory = (
        user_cache_path("pkteach", ensure_exists=True) / f"{directory_prefix}-{cache_key_digest}"
    )
    if not cached_directory.is_dir():
        print(progress_message, flush=True)
        with TemporaryDirectory(dir=cached_directory.parent) as scratch_directory:
            staging_directory = Path(scratch_directory, "staged")
            populate_directory(staging_directory, Path(scratch_directory))
            if not cached_directory.is_dir():  # another build may have finished first
                staging_directory.rename(cached_directory)
    return cached_directory


def _fetch_vendor_files(static_directory: Path, scratch_directory: Path) -> None:
    vendor_directory = static_directory / "vendor"
    for vendor_subdirectory, (package_spec, path_prefix, file_name_pattern) in NPM_PACKAGES.items():
        fetch_npm(
            package_spec, path_prefix, file_name_pattern, vendor_directory / vendor_subdirectory
        )
    for package_spec in LICENCE_ONLY_PACKAGES.split():
        fetch_npm(
            package_spec, "", r"LICENSE(\.\w+)?", vendor_directory / package_spec.partition("@")[0]
        )
    _trim_widget_bundle(vendor_directory / "widgets" / "embed-amd.js")
    fetch_wheels([f"numpy=={NUMPY_VERSION}"], scratch_directory)
    _strip_numpy_wheel(
        next(scratch_directory.glob("numpy-*.whl")), vendor_directory / "pyodide" / "numpy.zip"
    )


def fetch_wheels(pinned_requirements: list[str], directory: Path) -> None:
    """Download the browser's wheel of each pin, such as ``comm==0.2.3``, into ``directory``."""
    directory.mkdir(exist_ok=True)
    run_module(
        ["pip", "download", "--no-deps", "--only-binary=:all:", *_WHEEL_TAGS, *pinned_requirements],
        directory,
    )


def run_module(arguments: list[str], working_directory: Path) -> None:
    """Run ``python -m`` with ``arguments`` in ``working_directory``."""
    _run_command([sys.executable, "-m", *arguments], working_directory)


def _run_command(command: list[str], working_directory: Path) -> str:
    process = subprocess.run(
        command,
        cwd=working_directory,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if process.returncode:
        raise InputError(
            f"a step of the book's first build, which needs the network, failed:\n{process.stderr}"
        )
    return process.stdout.strip()


def fetch_npm(package_spec: str, prefix: str, pattern: str, target: Path) -> None:
    """Copy the files below ``prefix`` in an npm package that match ``pattern`` into ``target``."""
    npm_executable = shutil.which("npm")
    if npm_executable is None:
        raise InputError("the book's first build needs npm: install Node.js, then try again")
    with TemporaryDirectory() as scratch_directory:
        tarball_name = _run_command(
            [npm_executable, "pack", package_spec], Path(scratch_directory)
        ).splitlines()[-1]
        with tarfile.open(Path(scratch_directory, tarball_name)) as tar:
            for member in tar:
                relative_path = member.name.removeprefix(f"package/{prefix}")
                if re.fullmatch(pattern, relative_path) and (
                    member_stream := tar.extractfile(member)
                ):
                    (target / relative_path).parent.mkdir(parents=True, exist_ok=True)
                    (target / relative_path).write_bytes(member_stream.read())


def _trim_widget_bundle(bundle_path: Path) -> None:
    """Keep only the AMD modules of ipywidgets 8's controls: a quarter of the bundle."""
    # The split alternates the start of a definition, the module's name, and its body.
    _, *split_bundle_parts = re.split(
        r'(define\("@jupyter-widgets/([^"]+)")', bundle_path.read_text(encoding="utf-8")
    )
    source_by_module = {
        module_name: define_call_prefix + module_body
        for define_call_prefix, module_name, module_body in batched(
            split_bundle_parts, 3, strict=True
        )
    }
    if missing := [
        module_name for module_name in _WIDGET_MODULES if module_name not in source_by_module
    ]:
        raise RuntimeError(
            f"{bundle_path.name} must define {missing}; it defines {list(source_by_module)}"
        )
    trimmed_bundle_code = "\n".join(
        source_by_module[module_name] for module_name in _WIDGET_MODULES
    )
    bundle_path.write_text(
        f"export default (define) => {{\n{trimmed_bundle_code}\n}};", encoding="utf-8"
    )


def _strip_numpy_wheel(wheel_path: Path, output_path: Path) -> None:
    """Copy numpy's wheel without its tests, type stubs, headers and static libraries."""
    with ZipFile(wheel_path) as source, ZipFile(output_path, "w", ZIP_DEFLATED) as stripped_archive:
        for entry in source.infolist():  # with their dates, so that the result is reproducible
            if not re.search(r"/(tests|f2py|include)/|\.(pyi|a)$", entry.filename):
                stripped_archive.writestr(entry, source.read(entry))
