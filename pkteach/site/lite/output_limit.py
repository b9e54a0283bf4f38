"""In the browser's kernel, bound a cell's output: the page renders every message that it gets."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

MAX_MESSAGE_COUNT = 4_000  # print() sends one message for each argument, separator and line end
MAX_CHARACTER_COUNT = 200_000
MAX_DISPLAY_COUNT = 200
MIN_REDRAW_SECONDS = 0.05
TAIL_CHARACTER_COUNT = 2_000
_LIMIT_NOTICE = (
    "\n[Output limit reached: the rest is omitted, except its last lines. "
    "If this cell does not finish, press Stop (■).]\n"
)


class OutputLimiter:
    """Forwards one cell's output until it exceeds a limit, and then keeps only the text's tail.

    Args:
        publish_stream: Sends a stream's name and a text to the page.
        on_omit: Called after each omitted text.
    """

    def __init__(
        self, publish_stream: Callable[[str, str], None], on_omit: Callable[[], None]
    ) -> None:
        self._publish_stream = publish_stream
        self._on_omit = on_omit
        self._message_count = self._character_count = self._display_count = 0
        self._last_redraw_time = 0.0
        self._is_exceeded = False
        self._tail: deque[str] = deque(maxlen=TAIL_CHARACTER_COUNT)

    def write_stream(self, name: str, text: str) -> None:
        """Forward the part of ``text`` that is within the limits to the stream ``name``."""
        if not text:
            return
        if self._is_progress_redraw(text):
            self._publish_stream(name, text)
            return
        if self._admit_message():
            available_count = MAX_CHARACTER_COUNT - self._character_count
            self._character_count += len(text)
            self._publish_stream(name, text[:available_count])
            if not (text := text[available_count:]):
                return
            self._report_limit()
        self._tail.extend(text[-TAIL_CHARACTER_COUNT:])
        self._on_omit()

    def publish_display(self, publish: Callable[..., None], *arguments: Any) -> None:
        """Call ``publish``, which adds a rich output, unless a limit is exceeded."""
        self._display_count += 1
        if self._display_count > MAX_DISPLAY_COUNT:
            self._report_limit()
        self.update_display(publish, *arguments)

    def update_display(self, publish: Callable[..., None], *arguments: Any) -> None:
        """Call ``publish``, which changes a rich output, unless a limit is exceeded."""
        if self._admit_message():
            publish(*arguments)

    def clear_output(self, publish: Callable[..., None], *arguments: Any) -> None:
        """Call ``publish``, which empties the cell's output, unless a limit is exceeded."""
        self._character_count = self._display_count = 0
        self.update_display(publish, *arguments)

    def publish_tail(self) -> None:
        """Send the last lines of the omitted text, which usually hold the cell's result."""
        if tail := "".join(self._tail):
            if len(tail) == TAIL_CHARACTER_COUNT:
                tail = tail.partition("\n")[2] or tail  # the first line is incomplete
            self._publish_stream("stdout", tail)

    def _is_progress_redraw(self, text: str) -> bool:
        """Return whether ``text`` overwrites one line, at a rate that the page can sustain."""
        if self._is_exceeded or not text.startswith("\r") or "\n" in text:
            return False
        previous_time, self._last_redraw_time = self._last_redraw_time, time.monotonic()
        is_slow = self._last_redraw_time - previous_time >= MIN_REDRAW_SECONDS
        return is_slow and len(text) <= TAIL_CHARACTER_COUNT

    def _admit_message(self) -> bool:
        self._message_count += 1
        if self._message_count > MAX_MESSAGE_COUNT:
            self._report_limit()
        return not self._is_exceeded

    def _report_limit(self) -> None:
        if not self._is_exceeded:
            self._is_exceeded = True
            self._publish_stream("stderr", _LIMIT_NOTICE)


def install_output_limit(shell: Any) -> None:
    """Route the output of each cell that ``shell`` runs through a new ``OutputLimiter``."""
    run_cell = shell.kernel.run  # IPython's post_run_cell event misses cells that use await

    async def run_limited_cell(code: str) -> Any:
        # JupyterLite assigns new callbacks before every cell.
        kernel_module, publisher = import_module("pyodide_kernel"), shell.display_pub
        streams = (kernel_module.stdout_stream, kernel_module.stderr_stream)
        # IPython's history keeps all printed text, so a loop would exhaust the memory.
        limiter = OutputLimiter(
            streams[0].publish_stream_callback, on_omit=shell.history_manager.outputs.clear
        )
        overrides = [
            (stream, "publish_stream_callback", limiter.write_stream) for stream in streams
        ] + [
            (publisher, name, partial(method, getattr(publisher, name)))
            for name, method in (
                ("display_data_callback", limiter.publish_display),
                ("update_display_data_callback", limiter.update_display),
                ("clear_output_callback", limiter.clear_output),
            )
        ]
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in overrides]
        for override in overrides:
            setattr(*override)
        try:
            return await run_cell(code)
        finally:
            limiter.publish_tail()
            for original in originals:  # widgets' callbacks run between cells
                setattr(*original)

    shell.kernel.run = run_limited_cell
