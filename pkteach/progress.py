"""Display a progress bar, in a terminal or a notebook, after a delay."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

DISPLAY_DELAY_SECONDS = 2.0  # seconds before progress is shown


class Progress:
    """A step counter, displayed as a bar if ``total`` is known, and otherwise as a count."""

    def __init__(self, total: int | None = None, label: str | None = None) -> None:
        self.total, self.label, self.completed_count, self.start_time = (
            total,
            label,
            0,
            time.monotonic(),
        )
        self.bar: Any = None

    def advance(self) -> None:
        """Count one completed step, and display the bar once the delay has elapsed."""
        self.completed_count += 1
        if self.bar is not None:
            self.bar.update()
        elif (
            self.completed_count != self.total
            and time.monotonic() - self.start_time > DISPLAY_DELAY_SECONDS
        ):
            with suppress(ImportError):  # an explorer's worker has no tqdm
                from tqdm.auto import tqdm  # deferred, so that short runs never import it

                # None hides the bar where the output is a file or a pipe.
                is_disabled = True if os.environ.get("TQDM_DISABLE") else None
                self.bar = tqdm(
                    desc=self.label,
                    total=self.total,
                    initial=self.completed_count,
                    leave=False,
                    disable=is_disabled,
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()


def iter_with_progress[Result](results: Iterator[Result], total: int) -> Iterator[Result]:
    """Yield ``results``, and count each as a completed step."""
    with Progress(total) as progress:
        for result in results:
            yield result
            progress.advance()
