"""Respond to a view's frame requests, identically in a kernel and in a web worker.

The view requests one frame at a time, so it can cancel a study between two drafts.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from pkteach.errors import InputError
from pkteach.explorers.charts import apply_theme
from pkteach.explorers.explorer import Explorer, Frame

# The library names a candidate as 'me_sde' (Mixed SDE). An explorer's reader sees only labels.
_CANDIDATE_KEY_PATTERN = re.compile(r"'\w+' \(([^()]+)\)")


class Session:
    """A request handler that maps ``{"settings", "width", "step"}`` to a frame or an error."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self._frames: Iterator[Frame] = iter(())
        self._expected_request: dict[str, Any] = {}

    def respond(self, request: str) -> str:
        """Compute one frame.

        Args:
            request: JSON with ``settings``, ``width`` in pixels, and ``step``, which counts from 0.

        Returns:
            JSON with the frame's fields and the checked ``values``, or with an ``error``.

        Examples:
            >>> from pkteach.explorers import load
            >>> request = '{"settings": {"subjects": 1}, "width": 640, "step": 0}'
            >>> json.loads(Session(load("changes")).respond(request))["error"]
            'Subjects must be a whole number from 4 to 200, not “1”.'
        """
        try:
            reply = self._build_reply(json.loads(request))
            return json.dumps(
                reply, allow_nan=False, default=lambda numpy_array: numpy_array.tolist()
            )
        except InputError as error:
            return json.dumps({"error": _CANDIDATE_KEY_PATTERN.sub(r"the \1 model", str(error))})

    def _build_reply(self, request: dict[str, Any]) -> dict[str, Any]:
        expected_request, self._expected_request = self._expected_request, {}
        if request != expected_request:  # new settings, or another view sent a request in between
            self._frames = self._explorer.iter_frames(request["settings"], request["width"])
            for _ in range(request["step"]):
                next(self._frames)
        frame = next(self._frames)
        self._expected_request = request | {"step": request["step"] + 1}
        parsed_settings = self._explorer.parse_settings(request["settings"])
        return vars(frame) | {"spec": apply_theme(frame.spec), "values": parsed_settings}
