"""An IPython shell that answers each cell with its outputs, as a Jupyter kernel would.

Each request and reply is one line of JSON, so it needs no sockets and starts quickly.
"""

import ast
import base64
import builtins
import io
import json
import sys
from contextlib import suppress
from typing import Any, BinaryIO

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

from pkteach.course.sandbox import compatibility
from pkteach.course.sandbox.libraries import LibrarySnapshot, preload_library

MAX_TEXT_LENGTH, MAX_OUTPUTS = 20_000, 100
cell_outputs: list[dict[str, Any]] = []


class _CapturedStream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str) -> None:
        self.name = name

    def write(self, text: str) -> int:
        if cell_outputs and cell_outputs[-1].get("name") == self.name:
            if len(cell_outputs[-1]["text"]) <= MAX_TEXT_LENGTH:
                cell_outputs[-1]["text"] += text[: MAX_TEXT_LENGTH + 1]
        elif text and len(cell_outputs) < MAX_OUTPUTS:
            cell_outputs.append(
                {"output_type": "stream", "name": self.name, "text": text[: MAX_TEXT_LENGTH + 1]}
            )
        return len(text)


def _append_display_output(output_type: str, mime_bundle: dict[str, Any]) -> None:
    if "text/plain" in mime_bundle:
        mime_bundle = mime_bundle | {
            "text/plain": str(mime_bundle["text/plain"])[: MAX_TEXT_LENGTH + 1]
        }
    cell_outputs.append({"output_type": output_type, "data": mime_bundle})


class _CapturingDisplayHook(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: Any = None) -> None:
        _append_display_output("execute_result", format_dict)


class _CapturingDisplayPublisher(DisplayPublisher):
    def publish(self, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        _append_display_output("display_data", data)

    def clear_output(self, wait: bool = False) -> None:
        cell_outputs.clear()


class GradingShell(InteractiveShell):
    """An IPython shell with the behaviour that distinguishes a kernel from a terminal.

    Attributes:
        can_skip_statements: Whether to skip a statement that needs a missing resource.
        skipped_errors: The errors of such statements, unless they are harmless.
    """

    can_skip_statements = False
    skipped_errors: list[BaseException]

    async def run_ast_nodes(
        self,
        nodelist: list[ast.stmt],
        cell_name: str,
        interactivity: str = "last_expr",
        compiler: Any = compile,
        result: Any = None,
    ) -> bool:
        """Run a cell's statements one by one, and return whether an error ended the cell."""
        for statement in nodelist:
            displays_value = statement is nodelist[-1] or interactivity == "all"
            statement_interactivity, output_count = (
                interactivity if displays_value else "none",
                len(cell_outputs),
            )
            namespace_before = dict(self.user_ns)
            has_failed = await super().run_ast_nodes(
                [statement], cell_name, statement_interactivity, compiler, result
            )
            if has_failed and not (
                self.can_skip_statements
                and self._try_skip_statement(statement, result, namespace_before, output_count)
            ):
                return True
        return False

    def _try_skip_statement(
        self,
        statement: ast.stmt,
        execution_result: ExecutionResult,
        namespace_before: dict[str, Any],
        previous_output_count: int,
    ) -> bool:
        """Skip a failed statement if possible, and return whether the cell may continue."""
        error = execution_result.error_in_exec
        if error is not None and compatibility.is_harmless(statement, error, namespace_before):
            del cell_outputs[previous_output_count:]
            for bound_name in compatibility.find_bound_names(statement):
                self.user_ns.setdefault(bound_name, compatibility.UnavailableValue(error))
        elif isinstance(error, compatibility.ENVIRONMENT_ERRORS):
            self.skipped_errors.append(error)
        else:
            return False
        execution_result.error_in_exec = None
        return True

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        """Run a line magic, skipping set-up magics and unknown ones."""
        magic_function = self.find_line_magic(magic_name) or self.find_cell_magic(magic_name)  # type: ignore[no-untyped-call]
        if magic_name in compatibility.SETUP_MAGICS or not magic_function:
            return None
        ignored_errors = (Exception,) if magic_name in compatibility.OPTIONAL_MAGICS else ()
        with suppress(*ignored_errors):
            return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        """Run a cell magic, skipping set-up magics."""
        if magic_name in compatibility.SETUP_MAGICS:
            return None
        return super().run_cell_magic(magic_name, line, cell)  # type: ignore[no-untyped-call]

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        error_fields = {"ename": etype.__name__, "evalue": str(evalue)[:MAX_TEXT_LENGTH]}
        cell_outputs.append(
            {
                "output_type": "error",
                "traceback": [traceback_entry[:MAX_TEXT_LENGTH] for traceback_entry in stb],
                **error_fields,
            }
        )

    def enable_gui(self, gui: str | None = None) -> None:
        """Ignore the request: grading has no GUI event loop."""

    def ask_exit(self) -> None:
        """Raise ``SystemExit``, so that ``exit()`` ends only the cell."""
        raise SystemExit

    def system_piped(self, cmd: str) -> None:
        """Skip a ``!`` command. Code that needs a file that it would have created fails later."""

    system = system_piped


def create_preloaded_shell() -> GradingShell:
    """Create an IPython shell with pkteach and matplotlib preloaded."""
    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"xmode": "Plain"}})
    shell = GradingShell.instance(
        config=config,
        displayhook_class=_CapturingDisplayHook,
        display_pub_class=_CapturingDisplayPublisher,
    )
    shell.skipped_errors = []
    # Inline plots hook into the shell as they are imported, so the shell has to come first.
    shell.run_cell("import matplotlib.pyplot as plt\nplt.plot([0, 1])\nplt.title(r'$\\sigma^2$')")  # type: ignore[no-untyped-call]
    shell.reset()  # type: ignore[no-untyped-call]
    preload_library()
    compatibility.force_inline_backend()
    builtins.input = _reject_input
    return shell


def _reject_input(prompt: object = "") -> str:
    raise EOFError("nobody can answer input() during grading")


def serve_requests(
    shell: GradingShell, snapshot: LibrarySnapshot, request_stream: BinaryIO, reply_stream: BinaryIO
) -> None:
    """Run the requested cells until the grader closes the connection."""
    sys.stdout, sys.stderr = _CapturedStream("stdout"), _CapturedStream("stderr")
    for request_line in request_stream:
        request = json.loads(request_line)
        reply: dict[str, Any] = {"outputs": cell_outputs}
        cell_outputs.clear()
        if request["is_test"]:
            reply["replaced"] = snapshot.restore()
            reply["is_user_defined"] = snapshot.classify_names(request["source"], shell.user_ns)
        shell.can_skip_statements, shell.skipped_errors = not request["is_test"], []
        execution_result = shell.run_cell(request["source"], store_history=True)  # type: ignore[no-untyped-call]
        # Not read from the outputs: a notebook can switch tracebacks off.
        errors = [
            *shell.skipped_errors[:MAX_OUTPUTS],
            execution_result.error_before_exec,
            execution_result.error_in_exec,
        ]
        reply["errors"] = [_describe_error(error) for error in errors if error is not None]
        with suppress(KeyboardInterrupt):
            reply_stream.write(json.dumps(reply, default=_encode_json_fallback).encode() + b"\n")
            reply_stream.flush()


def _describe_error(error: BaseException) -> tuple[str, str]:
    message = ""
    with suppress(Exception):  # a notebook's exception class can raise in __str__
        message = str(error)[:MAX_TEXT_LENGTH]
    error_class = next(
        base_class for base_class in type(error).__mro__ if base_class.__module__ == "builtins"
    )
    return error_class.__name__, message


def _encode_json_fallback(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else repr(value)
