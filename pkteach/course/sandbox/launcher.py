"""The grader's side of the sandbox: start shells, send them cells, and enforce the limits."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self, cast

from traitlets import Bool, Float, Integer
from traitlets.config import Configurable

from pkteach.errors import InputError

SERVER_COMMAND = (sys.executable, "-P", "-m", "pkteach.course.sandbox.server")
MAX_REPLY_BYTES, MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES = 20_000_000, 200_000_000, 2_000
GRACE_SECONDS, POLL_INTERVAL_SECONDS = 1.0, 0.1
SCRATCH_FULL_REASON, NEEDS_LINUX_REASON = "filled its scratch folder", "the sandbox needs Linux"


class ShellStoppedError(Exception):
    """The shell has terminated. The message completes "The cell ..."."""


class SandboxUnavailableError(InputError):
    """This system cannot confine submitted code."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"submitted code cannot be confined on this system: {reason}. Grade on Linux, as "
            "the instructor's guide describes, or add --no-sandbox to give it all your rights"
        )


class Sandbox(Configurable):
    """A context manager that runs submissions in confined shells.

    Args:
        secrets: Paths that submitted code may not read, even if they lie among Python's libraries.
        **settings: The limits below, or ``config`` with them as ``c.Sandbox.*``.

    Raises:
        SandboxUnavailableError: On entering, or on starting a shell, if it is enabled and
            cannot work here.
    """

    enabled = Bool(True, help="False runs submissions with all your rights.").tag(config=True)
    cell_seconds = Float(30, min=0.1, help="Time for one cell.").tag(config=True)
    notebook_seconds = Float(300, min=0.1, help="Time for one notebook.").tag(config=True)
    memory_mb = Integer(2000, min=100, help="Memory for one notebook.").tag(config=True)

    def __init__(self, secrets: list[Path], **settings: Any) -> None:
        super().__init__(**settings)
        self._secrets = secrets
        self._shells: set[Shell] = set()
        self.closed = False

    def __enter__(self) -> Self:
        if self.enabled and (unsupported_reason := get_unsupported_reason()):
            raise SandboxUnavailableError(unsupported_reason)
        self._root_directory = Path(tempfile.mkdtemp(prefix="pkteach-"))
        if sys.platform == "linux" and self.enabled:
            self._control_socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
            protected_paths_json = json.dumps(
                [str(protected_path) for protected_path in self._secrets]
            )
            with child_socket:
                self._server = subprocess.Popen(
                    [
                        *SERVER_COMMAND,
                        "confined",
                        protected_paths_json,
                        str(self.memory_mb * 1_000_000),
                    ],
                    stdin=child_socket.fileno(),
                    stdout=subprocess.DEVNULL,
                    cwd=self._root_directory,
                    env=_build_environment(self._root_directory),
                    start_new_session=True,
                )
        return self

    def __exit__(self, *error: object) -> None:
        self.closed = True
        for shell in list(self._shells):
            shell.kill()
        if sys.platform == "linux" and self.enabled:
            os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
            self._control_socket.close()
        _remove_directory(self._root_directory)

    def create_scratch_directory(self, data_directory: Path, extra_files: dict[str, bytes]) -> Path:
        """Copy the data and ``extra_files`` to a directory that is removed with the sandbox."""
        scratch_directory = Path(tempfile.mkdtemp(dir=self._root_directory))
        ignored_patterns = shutil.ignore_patterns("*.ipynb", ".*")
        shutil.copytree(
            data_directory, scratch_directory, ignore=ignored_patterns, dirs_exist_ok=True
        )
        for relative_path, file_bytes in extra_files.items():
            (scratch_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (scratch_directory / relative_path).write_bytes(file_bytes)
        return scratch_directory

    @contextmanager
    def open_shell(self, data_directory: Path, extra_files: dict[str, bytes]) -> Iterator["Shell"]:
        """Start a shell in a scratch directory, with a copy of the data and ``extra_files``."""
        with ExitStack() as cleanup_stack:
            scratch_directory = self.create_scratch_directory(data_directory, extra_files)
            cleanup_stack.callback(_remove_directory, scratch_directory)
            start_shell = self._fork_shell if self.enabled else self._spawn_shell
            shell = Shell(*start_shell(scratch_directory, cleanup_stack), scratch_directory)
            self._shells.add(shell)
            cleanup_stack.callback(self._shells.discard, shell)
            cleanup_stack.callback(shell.kill)
            yield shell

    def _fork_shell(
        self, scratch_directory: Path, cleanup_stack: ExitStack
    ) -> tuple[IO[bytes], IO[bytes]]:
        if sys.platform != "linux":
            raise SandboxUnavailableError(NEEDS_LINUX_REASON)
        parent_socket, child_socket = socket.socketpair()
        with parent_socket, child_socket:
            socket.send_fds(
                self._control_socket, [os.fsencode(scratch_directory)], [child_socket.fileno()]
            )
            request_stream, reply_stream = (
                parent_socket.makefile("wb", buffering=0),
                parent_socket.makefile("rb"),
            )
        return cleanup_stack.enter_context(
            cast(IO[bytes], request_stream)
        ), cleanup_stack.enter_context(reply_stream)

    def _spawn_shell(
        self, scratch_directory: Path, cleanup_stack: ExitStack
    ) -> tuple[IO[bytes], IO[bytes]]:
        server_command, pipe = (
            [*SERVER_COMMAND, "unconfined", str(scratch_directory)],
            subprocess.PIPE,
        )
        environment = os.environ | _build_environment(self._root_directory)
        shell_process = subprocess.Popen(server_command, stdin=pipe, stdout=pipe, env=environment)
        cleanup_stack.enter_context(shell_process)
        assert shell_process.stdin
        assert shell_process.stdout
        return shell_process.stdin, shell_process.stdout


class Shell:
    """The grader's connection to the process that runs one notebook."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes], scratch_directory: Path) -> None:
        self._requests, self._replies, self._scratch_directory = (
            requests,
            replies,
            scratch_directory,
        )
        handshake_line = replies.readline()  # sent before any submitted code has run
        if not handshake_line:
            raise OSError("the process that runs notebooks did not start")
        if not handshake_line.strip().isdigit():
            raise SandboxUnavailableError(handshake_line.decode().strip())
        self._pid = int(handshake_line)
        self._max_scratch_bytes = _measure_disk_usage(scratch_directory) + MAX_SCRATCH_BYTES
        self._exceeded_limit: str | None = None

    def run(self, source: str, *, is_test: bool, timeout_seconds: float) -> tuple[Any, str | None]:
        """Run a cell. Return its unvalidated reply, and any limit that it exceeded but survived."""
        self._exceeded_limit, finished_event = None, threading.Event()
        watchdog_thread = threading.Thread(
            target=self._enforce_limits, args=(finished_event, timeout_seconds)
        )
        watchdog_thread.start()
        try:
            self._requests.write(
                json.dumps({"source": source, "is_test": is_test}).encode() + b"\n"
            )
            self._requests.flush()
            reply_line = self._replies.readline(MAX_REPLY_BYTES)
            if len(reply_line) == MAX_REPLY_BYTES:
                raise ShellStoppedError(f"gave more than {MAX_REPLY_BYTES // 10**6} MB of output")
            if self._is_scratch_full():
                raise ShellStoppedError(SCRATCH_FULL_REASON)
            return json.loads(reply_line), self._exceeded_limit
        except (OSError, ValueError, RecursionError):
            raise ShellStoppedError(self._exceeded_limit or "made Python exit or crash") from None
        finally:
            finished_event.set()
            watchdog_thread.join()

    def kill(self) -> None:
        """Kill the shell's process, if it still exists."""
        with suppress(OSError):
            os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _is_scratch_full(self) -> bool:
        return _measure_disk_usage(self._scratch_directory) > self._max_scratch_bytes

    def _enforce_limits(self, finished_event: threading.Event, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        while not finished_event.wait(POLL_INTERVAL_SECONDS):
            if self._is_scratch_full():
                self._exceeded_limit = SCRATCH_FULL_REASON
                return self.kill()
            if time.monotonic() > deadline:
                self._exceeded_limit = f"ran for more than {timeout_seconds:g} s"
                with suppress(OSError):
                    os.kill(self._pid, signal.SIGINT)
                return None if finished_event.wait(GRACE_SECONDS) else self.kill()
        return None


def get_unsupported_reason() -> str | None:
    """Return why this system cannot confine submitted code, or None if it can."""
    if sys.platform != "linux":
        return NEEDS_LINUX_REASON
    from pkteach.course.sandbox import confine

    return confine.get_unsupported_reason()


def _measure_disk_usage(directory: Path) -> float:
    """Measure the bytes in use. A minimum size per entry also limits the number of entries."""
    total_bytes, min_entry_bytes, pending_directories = (
        0.0,
        MAX_SCRATCH_BYTES / MAX_SCRATCH_FILES,
        [directory],
    )
    while pending_directories:
        try:
            with os.scandir(pending_directories.pop()) as entries:
                for entry in entries:
                    total_bytes += max(entry.stat().st_size, min_entry_bytes)
                    if entry.is_dir(follow_symlinks=False):
                        pending_directories.append(Path(entry))
        except (FileNotFoundError, NotADirectoryError):
            continue  # the running notebook removed or replaced the directory
        except OSError:
            return math.inf  # the size of an unreadable directory is unknown
    return total_bytes


def _remove_directory(directory: Path) -> None:
    with suppress(RecursionError):  # from deeply nested directories
        shutil.rmtree(directory, ignore_errors=True)


def _build_environment(home_directory: Path) -> dict[str, str]:
    """Build the complete ``os.environ`` of a confined notebook."""
    inherited_variable_names = ("LD_LIBRARY_PATH", "PYTHONPATH")  # for Python itself to start
    return {
        variable_name: os.environ[variable_name]
        for variable_name in inherited_variable_names
        if variable_name in os.environ
    } | {
        "HOME": str(home_directory),
        "IPYTHONDIR": str(home_directory),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        # matplotlib's list of fonts takes seconds to rebuild.
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "LANG": "C.UTF-8",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "NBGRADER_EXECUTION": "autograde",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",
    }
