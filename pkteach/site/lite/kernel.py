"""The IPython extension that ``startup.ipy`` loads into the browser's kernel."""

import sys
import warnings
from typing import Any

from pkteach.site.lite.download_errors import install_download_error_handler
from pkteach.site.lite.downloads import LockFileFinder
from pkteach.site.lite.output_limit import install_output_limit


def load_ipython_extension(shell: Any) -> None:
    """Load packages on demand, handle failed downloads, and bound each cell's output."""
    import pyodide_js

    warnings.filterwarnings("ignore", "tqdm:disabling monitor")  # a browser has no threads
    sys.meta_path.append(LockFileFinder(pyodide_js))
    install_download_error_handler(shell)
    install_output_limit(shell)
