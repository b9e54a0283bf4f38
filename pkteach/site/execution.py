"""Execute the chapters in parallel, and store their outputs in the cache that MyST-NB reads."""

import os
import re
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn, JupyterCacheAbstract
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from myst_nb.core.read import is_myst_markdown_notebook, read_myst_markdown_notebook
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from PIL import Image

from pkteach.errors import InputError
from pkteach.paths import PACKAGE_DIRECTORY, get_source_directory
from pkteach.site.files import hash_files

_OUTPUT_DEPENDENCIES = ("ipywidgets", "matplotlib", "numpy", "pandas", "scipy", "vl-convert-python")
# A fixed hash seed makes the iteration order of sets reproducible.
_KERNEL_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0", "TQDM_DISABLE": "1"}


def compute_library_fingerprint(package_directory: Path = PACKAGE_DIRECTORY) -> str:
    """Hash everything that a chapter's outputs depend on, except the chapter's code."""
    dependency_versions = [
        *map(version, _OUTPUT_DEPENDENCIES),
        sys.version,
        hash_files(Path(__file__)),
        hash_files(
            get_source_directory() / "exercises" / "source"
        ),  # the learner's guide shows a hint
    ]
    return hash_files(
        package_directory,
        salt=" ".join(dependency_versions),
        excluded_names=("_sources", "notebooks", "site"),
    )


def execute_uncached_pages(
    page_paths: list[Path], cache_directory: Path, timeout: int, concurrent_task: Callable[[], None]
) -> None:
    """Execute each notebook among ``page_paths`` whose code is not in the cache.

    Args:
        page_paths: MyST files.
        cache_directory: Where the outputs are stored.
        timeout: The time limit of one cell, in seconds.
        concurrent_task: Called in this thread while the kernels run.

    Raises:
        InputError: With the error of each page that failed.
    """
    cache, failure_messages = get_cache(cache_directory), []
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        pages_by_future = {
            pool.submit(execute_notebook, notebook, timeout): (page_path, notebook)
            for page_path, notebook in _iter_uncached_notebooks(cache, page_paths)
        }
        concurrent_task()
        for execution_future in as_completed(pages_by_future):
            page_path, notebook = pages_by_future[execution_future]
            try:
                print(f"Ran {page_path.name} in {execution_future.result():.0f} s", flush=True)
            except (CellExecutionError, TimeoutError, RuntimeError) as error:  # or a dead kernel
                message = re.sub(r"\x1b\[[\d;]*m", "", str(error))
                failure_messages.append(f"{page_path.name} failed. {message}")
            else:
                cache_bundle = CacheBundleIn(notebook, str(page_path))
                cache.cache_notebook_bundle(cache_bundle, check_validity=False, overwrite=True)
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl+C would wait for the whole book
    if failure_messages:
        raise InputError("\n".join(failure_messages))


def _iter_uncached_notebooks(
    cache: JupyterCacheAbstract, page_paths: list[Path]
) -> Iterator[tuple[Path, NotebookNode]]:
    for page_path in page_paths:
        if is_myst_markdown_notebook(text := page_path.read_text(encoding="utf-8")):
            notebook = read_myst_markdown_notebook(text, path=page_path)
            try:
                cache.match_cache_notebook(notebook)
            except KeyError:
                yield page_path, notebook


def execute_notebook(notebook: NotebookNode, timeout: int) -> float:
    """Execute ``notebook`` in place, in an empty directory, and return the elapsed seconds."""
    environment = os.environ | _KERNEL_ENVIRONMENT
    start_time = time.perf_counter()
    # Windows cannot remove a directory until the kernel that ran in it has exited.
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as working_directory,
        TemporaryDirectory() as socket_directory,
    ):
        client = NotebookClient(notebook)
        client.km, client.timeout = _make_kernel_manager(Path(socket_directory)), timeout
        client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]
        client.shutdown_kernel = "immediate"  # it has nothing to save
        client.coalesce_streams = True  # MyST-NB would add a line break where a flush split a line
        client.store_widget_state = client.record_timing = False
        client.on_cell_executed = _compress_figures
        client.execute(cwd=working_directory, env=environment, cleanup_kc=True)
    return time.perf_counter() - start_time


def _make_kernel_manager(socket_directory: Path) -> AsyncKernelManager:
    # With no directories to search, "python3" is this interpreter whatever kernels the user has.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if os.name == "posix":  # kernels that start together can race for TCP ports, and then hang
        manager.transport, manager.ip = "ipc", str(socket_directory / "kernel")
    return manager


def _compress_figures(cell: NotebookNode, **_: object) -> None:
    """Quantise the cell's PNG outputs to 256 colours, which cuts their size by two thirds."""
    for output in cell.outputs:
        if base64_png := output.get("data", {}).get("image/png"):
            figure_image = Image.open(BytesIO(b64decode(base64_png))).convert(
                "RGB"
            )  # the book's figures are opaque
            compressed_buffer = BytesIO()
            # The other methods tint the background, or lose rare colours.
            figure_image.quantize(method=Image.Quantize.MAXCOVERAGE).save(compressed_buffer, "png")
            output.data["image/png"] = b64encode(compressed_buffer.getvalue()).decode()
