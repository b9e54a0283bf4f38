"""Validate the structure and size of cell outputs, which come from a student's code or file."""

import re
from contextlib import suppress
from typing import Any

from pkteach.course.submissions.notebooks import join_text_lines

RASTER_MIME_TYPES = ("image/png", "image/jpeg")
SVG_MIME_TYPE = "image/svg+xml"  # only ever shown through <img>, where no script runs
MARKUP_MIME_TYPES = ("text/markdown", "text/html", "text/latex")
MAX_TEXT_LENGTH, MAX_MARKUP_LENGTH, MAX_OUTPUTS, MAX_NOTEBOOK_CHARACTERS = (
    20_000,
    100_000,
    100,
    10_000_000,
)
BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
INLINE_IMAGE_PATTERN = re.compile(
    r"data:(image/(?:png|jpeg));base64,([A-Za-z0-9+/=]+)"
)  # as in Colab
Output = dict[str, Any]


class OutputFilter:
    """Keeps the well-formed outputs of one notebook, cell by cell, within a total size limit.

    What it keeps can still hold a student's HTML. ``sanitise_output`` makes that safe to show.

    Examples:
        >>> OutputFilter()([make_stream_output("k = 0.1"), {"output_type": "nonsense"}])
        [{'output_type': 'stream', 'name': 'stdout', 'text': 'k = 0.1'}]
    """

    def __init__(self) -> None:
        self._remaining_characters = MAX_NOTEBOOK_CHARACTERS

    def __call__(self, outputs: Any) -> list[Output]:
        """Return the well-formed items of one cell's ``outputs``, truncated to the limits."""
        valid_outputs: list[Output] = []
        for output in outputs[:MAX_OUTPUTS] if isinstance(outputs, list) else []:
            with suppress(AttributeError, KeyError, TypeError):
                validated_output = _validate_output(output)
                if (
                    output_character_count := len(str(validated_output))
                ) > self._remaining_characters:
                    return [*valid_outputs, make_stream_output("[More output was left out.]\n")]
                self._remaining_characters -= output_character_count
                valid_outputs.append(validated_output)
        return valid_outputs


def make_stream_output(text: str, stream: str = "stdout") -> Output:
    """Create the output of a cell that prints ``text``."""
    return {"output_type": "stream", "name": stream, "text": text}


def make_error_output(name: str, message: str, traceback: str | None = None) -> Output:
    """Create the output of a cell that raises an error. ``traceback`` defaults to ``message``."""
    traceback_lines = [traceback or message]
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": traceback_lines}


def get_output_text(output: Output) -> str:
    """Return the plain text of a validated output."""
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    return join_text_lines(
        output["text"] if "text" in output else output["data"].get("text/plain", "")
    )


def is_image_output(output: Output) -> bool:
    """Return whether a validated output is a plot or another image."""
    return any(
        mime_type in output.get("data", {}) for mime_type in (*RASTER_MIME_TYPES, SVG_MIME_TYPE)
    )


def extract_attached_images(attachments: Any) -> dict[str, dict[str, str]]:
    """Extract the PNG and JPEG attachments of a Markdown cell, by name and then by MIME type."""
    with suppress(AttributeError, TypeError):
        bundles_by_name = {
            join_text_lines(attachment_name): _extract_images(mime_bundle)
            for attachment_name, mime_bundle in attachments.items()
        }
        return {
            attachment_name: mime_bundle
            for attachment_name, mime_bundle in bundles_by_name.items()
            if mime_bundle
        }
    return {}


def _validate_output(output: Output) -> Output:
    if output["output_type"] == "stream":
        return make_stream_output(
            _truncate_text(output["text"]), "stderr" if output["name"] == "stderr" else "stdout"
        )
    if output["output_type"] == "error":
        traceback = _truncate_text("\n".join(output["traceback"]))
        return make_error_output(
            _truncate_text(output["ename"]), _truncate_text(output["evalue"]), traceback
        )
    raw_mime_bundle = output["data"]
    valid_mime_bundle = _extract_images(raw_mime_bundle) | {
        "text/plain": _truncate_text(raw_mime_bundle.get("text/plain", ""))
    }
    for mime_type in (SVG_MIME_TYPE, *MARKUP_MIME_TYPES):
        if mime_type in raw_mime_bundle and (
            mime_type == SVG_MIME_TYPE
            or len(join_text_lines(raw_mime_bundle[mime_type])) <= MAX_MARKUP_LENGTH
        ):
            valid_mime_bundle[mime_type] = join_text_lines(raw_mime_bundle[mime_type])
    return {"output_type": "display_data", "data": valid_mime_bundle, "metadata": {}}


def _extract_images(mime_bundle: dict[str, Any]) -> dict[str, str]:
    images_by_mime_type = {
        mime_type: join_text_lines(mime_bundle[mime_type])
        for mime_type in RASTER_MIME_TYPES
        if mime_type in mime_bundle
    }
    return {
        mime_type: base64_text
        for mime_type, base64_text in images_by_mime_type.items()
        if BASE64.fullmatch(base64_text)
    }


def _truncate_text(text_or_lines: Any) -> str:
    text = join_text_lines(text_or_lines)
    return (
        text
        if len(text) <= MAX_TEXT_LENGTH
        else text[:MAX_TEXT_LENGTH] + "\n[The rest was left out.]\n"
    )
