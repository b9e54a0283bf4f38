"""Serve a built site to this machine alone. Browsers start no worker from a ``file:`` page."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any


class _Handler(SimpleHTTPRequestHandler):
    # Windows takes these from its registry, where they are often wrong.
    extensions_map = {  # noqa: RUF012 (the base class declares it)
        ".css": "text/css",
        ".js": "text/javascript",
        ".mjs": "text/javascript",
        ".wasm": "application/wasm",
    }

    def handle(self) -> None:
        with suppress(ConnectionError):  # the reader left the page
            super().handle()

    def log_message(self, *_: Any, **__: Any) -> None:
        """Suppress the request log."""


class _Server(ThreadingTCPServer):
    """Python's ``HTTPServer`` would look up this machine's name, which on macOS can take 35 s."""

    daemon_threads = True
    request_queue_size = 64  # a page asks for more files at once than the default of 5
    allow_reuse_address = os.name != "nt"  # there it would share a port that is in use


@contextmanager
def serve_directory(directory: Path, port: int = 0) -> Iterator[str]:
    """Serve ``directory`` in a background thread, and yield its URL. Port 0 is any free port."""
    with _Server(("127.0.0.1", port), partial(_Handler, directory=str(directory))) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()
