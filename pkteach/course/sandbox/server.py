"""The fork server, which preloads the libraries and forks one confined shell per notebook.

It never sees a submission or a solution, so a fork inherits neither.
"""

import gc
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np

from pkteach.course.sandbox.libraries import LibrarySnapshot
from pkteach.course.sandbox.shell import create_preloaded_shell, serve_requests


def fork_shells(
    control_socket: socket.socket, protected_paths: list[Path], memory_bytes: int
) -> None:
    """Fork a shell for each control message, which holds a scratch directory and a socket."""
    if sys.platform != "linux":
        raise NotImplementedError("the sandbox needs Linux")
    from pkteach.course.sandbox import confine

    shell, read_rules = create_preloaded_shell(), confine.list_readable_paths(protected_paths)
    library_snapshot = LibrarySnapshot()
    del os.environ["XDG_CACHE_HOME"]
    gc.freeze()  # or each fork's collector would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (control_message := socket.recv_fds(control_socket, 4096, 1))[0]:
        encoded_scratch_path, (shell_socket_descriptor,), *_ = control_message
        with socket.socket(fileno=shell_socket_descriptor) as shell_socket:
            if os.fork() == 0:
                try:
                    control_socket.close()
                    scratch_directory = _enter_scratch_directory(os.fsdecode(encoded_scratch_path))
                    try:
                        confine.confine_process(read_rules, scratch_directory, memory_bytes)
                    except OSError as error:
                        shell_socket.sendall(
                            f"{confine.CONFINEMENT_FORBIDDEN_REASON} ({error.strerror})\n".encode()
                        )
                        return
                    shell_socket.sendall(f"{os.getpid()}\n".encode())
                    _redirect_standard_streams()
                    serve_requests(
                        shell,
                        library_snapshot,
                        shell_socket.makefile("rb"),
                        shell_socket.makefile("wb"),
                    )
                except Exception as error:  # noqa: BLE001 (the child logs it, then exits)
                    print(error, file=sys.__stderr__, flush=True)
                finally:
                    os._exit(0)
    # The control socket closed: remove the scratch directory and kill the process group.
    try:
        shutil.rmtree(Path.cwd(), ignore_errors=True)
    finally:
        os.killpg(0, signal.SIGKILL)


def run_unconfined(scratch_directory: str) -> None:
    """Serve one notebook on standard input and output, unconfined. This works on any system."""
    request_stream, reply_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    _redirect_standard_streams()
    shell = create_preloaded_shell()
    _enter_scratch_directory(scratch_directory)
    reply_stream.write(f"{os.getpid()}\n".encode())
    reply_stream.flush()
    serve_requests(shell, LibrarySnapshot(), request_stream, reply_stream)


def _enter_scratch_directory(scratch_directory: str) -> Path:
    os.chdir(scratch_directory)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = scratch_directory
    sys.path.insert(0, scratch_directory)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    np.random.seed()  # noqa: NPY002 (forks would otherwise all draw the same numbers)
    return Path(scratch_directory)


def _redirect_standard_streams() -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for standard_descriptor in (0, 1, 2):
        os.dup2(null_descriptor, standard_descriptor)


if __name__ == "__main__":
    if sys.argv[1] == "unconfined":
        run_unconfined(sys.argv[2])
    else:
        fork_shells(
            socket.socket(fileno=0), list(map(Path, json.loads(sys.argv[2]))), int(sys.argv[3])
        )
