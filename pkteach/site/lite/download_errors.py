"""In the browser's kernel, confine a failed download to the code that needs the package."""

import ast
import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

from pkteach.site.lite.downloads import DownloadError


class DownloadErrorHandler(ast.NodeTransformer):
    """An IPython AST transformer and exception handler that lets a notebook run without a package.

    A cell continues after a failed top-level import, and stops at the first other statement that
    needs the package. The names that it then leaves undefined are recorded. A ``NameError`` for
    one of them names the package and does not stop *Run All*; any other has its usual traceback.
    """

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._package_by_name: dict[str, str] = {}
        self._reported_packages: set[str] = set()
        self._cell_source = ""

    def start_cell(self, info: Any) -> None:
        """Handle IPython's ``pre_run_cell`` event."""
        self._cell_source = info.raw_cell
        self._reported_packages.clear()
        for name in self._package_by_name.keys() & self._shell.user_ns.keys():
            del self._package_by_name[name]

    @override
    def visit_Module(self, node: ast.Module) -> ast.Module:
        """Wrap each top-level import in ``guard_import``."""
        node.body = [guarded for child in node.body for guarded in _iter_guarded_statements(child)]
        return node

    @contextmanager
    def guard_import(self, source: str) -> Iterator[None]:
        """Report and suppress a ``DownloadError`` of the import statement ``source``."""
        try:
            yield
        except DownloadError as error:
            self._report_failure(str(error.name), str(error), source)

    def handle_exception(
        self,
        shell: Any,
        error_type: type,
        error: DownloadError | NameError,
        traceback: Any,
        **_: Any,
    ) -> None:
        """Handle an exception that ends a cell, as ``shell.set_custom_exc`` specifies."""
        name = str(error.name)
        if isinstance(error, DownloadError):
            package, message = name, str(error)
        elif name in self._package_by_name:
            package = self._package_by_name[name]
            message = f"{name!r} is not defined, because {package} could not be loaded."
        else:
            shell.showtraceback((error_type, error, traceback))
            return
        self._report_failure(package, message, shell.transform_cell(self._cell_source))

    def _report_failure(self, package: str, message: str, source: str) -> None:
        """Record the names that ``source`` left undefined. Print one message a cell and package."""
        for name in _list_bound_names(source) - self._shell.user_ns.keys():
            self._package_by_name[name] = package
        if package not in self._reported_packages:
            self._reported_packages.add(package)
            print(message, file=sys.stderr)


def _iter_guarded_statements(statement: ast.stmt) -> Iterator[ast.stmt]:
    """Yield ``statement`` or, if it is an import, a ``with`` block for each name that it binds."""
    imports: list[ast.stmt]
    match statement:
        case ast.Import(aliases):
            imports = [ast.Import([alias]) for alias in aliases]
        case ast.ImportFrom(module, aliases, level) if module != "__future__":
            imports = [ast.ImportFrom(module, [alias], level) for alias in aliases]
        case _:
            yield statement
            return
    for single_import in imports:
        source = ast.unparse(single_import)
        guard = f"__import__('IPython').get_ipython().download_errors.guard_import({source!r})"
        (block,) = ast.parse(f"with {guard}: {source}").body
        for node in ast.walk(block):
            ast.copy_location(node, statement)  # so that a traceback shows the reader's line
        yield block


def _list_bound_names(source: str) -> set[str]:
    """Return the global names that ``source`` assigns, defines or imports."""
    code = compile(source, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return {
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("STORE_NAME", "STORE_GLOBAL")
    }


def install_download_error_handler(shell: Any) -> None:
    """Register a ``DownloadErrorHandler`` with ``shell``."""
    shell.download_errors = handler = DownloadErrorHandler(shell)
    shell.events.register("pre_run_cell", handler.start_cell)
    shell.ast_transformers.append(handler)
    shell.set_custom_exc((DownloadError, NameError), handler.handle_exception)
