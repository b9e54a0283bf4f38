"""The working directory in which an instructor's set-up cell and keys run."""

import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

_LOCK = threading.RLock()  # the working directory and sys.path are shared by all threads


@contextmanager
def use_working_directory(directory: Path | None) -> Iterator[None]:
    """Resolve relative paths and imports in ``directory``, as a notebook stored there would.

    Modules imported from it are unloaded on exit, since another assignment may reuse their names.
    If ``directory`` is None, nothing changes.
    """
    if directory is None:
        yield
        return
    with _LOCK, chdir(directory):
        preloaded_module_names = set(sys.modules)
        sys.path.insert(0, str(directory))
        try:
            yield
        finally:
            for module_name in sys.modules.keys() - preloaded_module_names:
                module_path = getattr(sys.modules[module_name], "__file__", None) or ""
                if Path(module_path).is_relative_to(directory):
                    del sys.modules[module_name]
            sys.path.remove(str(directory))
