"""Run notebooks that were written for Colab or a desktop in the grading environment."""

import ast
import builtins
from types import ModuleType
from typing import Any, NoReturn

from pkteach.course.sandbox.setup_lines import is_setup_only

# Magics that install, configure or start another program. One that is unknown here is skipped too.
SETUP_MAGICS = {"pip", "conda", "mamba", "micromamba", "uv", "matplotlib", "gui", "config"}
SETUP_MAGICS |= {"bash", "sh", "shell", "cmd", "script"}
# Magics that are executed, but whose errors are ignored.
OPTIONAL_MAGICS = {"cd", "load_ext", "reload_ext"}
# Packages that belong to the notebook's host environment, and compute no answers.
SETUP_PACKAGES = {"google", "piplite", "micropip", "pyodide", "pyodide_js", "js", "pip", "IPython"}
# Errors that indicate a missing resource in this environment, not a defect in the code.
ENVIRONMENT_ERRORS = (ImportError, OSError, EOFError)
# The special methods through which code can use a value.
SPECIAL_METHODS = """
    call getitem iter len array float index neg abs round eq lt le gt ge
    add radd sub rsub mul rmul truediv rtruediv pow rpow matmul rmatmul
"""


def force_inline_backend() -> None:
    """Keep plots inline whichever backend a notebook asks for."""
    import matplotlib
    import matplotlib.pyplot as plt
    from matplotlib_inline import backend_inline

    matplotlib.use = plt.switch_backend = backend_inline.set_matplotlib_formats = _ignore_call


def _ignore_call(*args: Any, **kwargs: Any) -> None:
    pass


class SkippedSetupError(ImportError):
    """A name comes from a line that only sets up the student's environment, and failed here."""


class UnavailableValue:
    """A placeholder for a name that a skipped statement would have bound. Any use raises."""

    def __init__(self, error: BaseException) -> None:
        self._error: BaseException = SkippedSetupError(
            "this comes from a line that cannot run in grading"
        )
        if isinstance(error, ImportError) and error.name and not _is_setup_package(error.name):
            self._error = error

    def _raise_error(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._error.with_traceback(None)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Python and IPython look for such names on any object
            raise AttributeError(name)
        self._raise_error()


for _method in SPECIAL_METHODS.split():
    setattr(UnavailableValue, f"__{_method}__", UnavailableValue._raise_error)


def _is_setup_package(module: str) -> bool:
    return module.partition(".")[0] in SETUP_PACKAGES


def is_harmless(
    statement: ast.stmt, error: BaseException, namespace_before: dict[str, Any]
) -> bool:
    """Return whether a failed statement can cost no points, unless a name that it binds is used.

    Args:
        statement: A statement of a cell.
        error: What it raised.
        namespace_before: The notebook's variables as they were before it ran.

    Examples:
        >>> (statement,) = ast.parse("from mine import k").body
        >>> [is_harmless(statement, ImportError(), before) for before in ({}, {"k": 0.1})]
        [True, False]
    """
    available_values = {
        variable_name: value
        for variable_name, value in namespace_before.items()
        if not isinstance(value, UnavailableValue)
    }
    non_module_names = {
        variable_name
        for variable_name, value in available_values.items()
        if not isinstance(value, ModuleType)
    }
    if not isinstance(error, Exception) or find_bound_names(statement) & {
        *non_module_names,
        *dir(builtins),
    }:
        return False  # later code would use the stale value
    if is_setup_only(ast.unparse(statement)):
        return True
    # It used a skipped set-up name, and cannot have changed a variable or drawn a plot.
    used_names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return isinstance(error, SkippedSetupError) and not used_names & available_values.keys() - {
        "_",
        "os",
        "sys",
    }


def find_bound_names(statement: ast.stmt) -> set[str]:
    """Find the names that a statement imports or assigns, excluding ``_``.

    Examples:
        >>> find_bound_names(ast.parse("import seaborn as sns").body[0])
        {'sns'}
    """
    bound_names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            bound_names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound_names.add(node.id)
    return bound_names - {"_"}
