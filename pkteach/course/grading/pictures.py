"""Insertion of the pictures that were sent beside a notebook, as Markdown attachments."""

import base64
import io
import re
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote

from PIL import Image, ImageOps

from pkteach.course.grading.outputs import extract_attached_images
from pkteach.course.master import Master, compute_digest
from pkteach.course.names import normalise_text
from pkteach.course.submissions.notebooks import Cell
from pkteach.course.submissions.repair import Slot
from pkteach.course.submissions.side_files import COPY_SUFFIX_PATTERN

IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
MAX_SIDE_PIXELS, MAX_DECODED_PIXELS = 1600, 60_000_000
IMAGE_LINK = re.compile(
    r"""!\[[^\]\n]{0,500}\]\(\s*<?((?:[^()<>"\n]|\(\d+\)){1,500})>?(?:\s*"[^"\n]*")?\)"""
    r"""|<img\s[^<>]{0,500}?src=["']?([^"'<>]{1,500}?\.\w+)["'\s][^<>]{0,500}>"""
)


def insert_pictures(master: Master, slots: list[Slot], side_files: dict[str, bytes]) -> list[Slot]:
    """Show each picture where the student's text links to it or names it.

    A picture that no cell names goes under the manual question whose label is in its file name,
    or else under every manual question. A file that cannot be displayed is named there instead.

    Args:
        master: The notebook that was set.
        slots: A repaired submission.
        side_files: The side files, by name.

    Returns:
        ``slots``, with the links resolved and a Markdown cell for each other picture.
    """
    picture_cells_by_file = {
        file_name: _convert_picture(file_name, content)
        for file_name, content in side_files.items()
        if file_name not in master.released_files
    }
    if not picture_cells_by_file:
        return slots
    linked_file_names: set[str] = set()
    slots = [_resolve_links(slot, picture_cells_by_file, linked_file_names) for slot in slots]
    added_cells: dict[int, list[Cell]] = {}
    for file_name, picture_cell in picture_cells_by_file.items():
        for slot_index in (
            [] if file_name in linked_file_names else _find_anchor_indices(master, slots, file_name)
        ):
            added_cells.setdefault(slot_index, []).append(picture_cell)
    return [
        output_slot
        for slot_index, slot in enumerate(slots)
        for output_slot in [
            slot,
            *(Slot(cell, slot.released_index) for cell in added_cells.get(slot_index, [])),
        ]
    ]


def _convert_picture(name: str, file_bytes: bytes) -> Cell:
    """Create a Markdown cell that shows a file, upright and downscaled, or else names it."""
    digest, image_buffer = compute_digest(file_bytes), io.BytesIO()
    try:
        with Image.open(io.BytesIO(file_bytes), formats=IMAGE_FORMATS) as image:
            image_format = "JPEG" if image.format in ("JPEG", "MPO") else "PNG"
            image.draft("RGB", (MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
            if image.width * image.height > MAX_DECODED_PIXELS:
                raise ValueError(f"{name} has more than {MAX_DECODED_PIXELS} pixels")
            upright_image = ImageOps.exif_transpose(image)
        upright_image = upright_image.convert("RGB" if image_format == "JPEG" else "RGBA")
        upright_image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
        upright_image.save(image_buffer, image_format)
    except Exception:  # noqa: BLE001  # Pillow's decoders share no exception class
        placeholder_text = (
            f"[`{name}` was sent beside the notebook, and cannot be shown here ({digest[:8]}).]"
        )
        return Cell("markdown", placeholder_text, "", "")
    mime_bundle = {
        f"image/{image_format.lower()}": base64.b64encode(image_buffer.getvalue()).decode()
    }
    # The digest in the source makes a mark outdated when the picture changes.
    return Cell("markdown", f"![picture](attachment:{digest})", "", "", None, {digest: mime_bundle})


def _resolve_links(slot: Slot, pictures: dict[str, Cell], linked_names: set[str]) -> Slot:
    """Replace links to ``pictures`` in a student's Markdown, and add them to ``linked_names``."""
    if slot.cell.kind == "code" or slot.is_untouched:
        return slot
    attachments = extract_attached_images(slot.cell.attachments)

    def replace_link(link_match: re.Match[str]) -> str:
        link_target = unquote(link_match[1] or link_match[2]).strip()
        file_name = (
            None
            if link_target.removeprefix("attachment:") in attachments
            else _match_name(link_target, list(pictures))
        )
        if file_name is None:
            return link_match[0]
        linked_names.add(file_name)
        attachments.update(pictures[file_name].attachments or {})
        return pictures[file_name].source

    resolved_source = IMAGE_LINK.sub(replace_link, slot.cell.source)
    return replace(slot, cell=replace(slot.cell, source=resolved_source, attachments=attachments))


def _match_name(link_target: str, file_names: list[str]) -> str | None:
    """Find the file that a link means. An LMS drops directories, and numbers repeated uploads."""
    base_name = re.split(r"[/\\:]", link_target)[-1]
    exact_matches = (
        file_name
        for target_variant in (link_target, base_name)
        for file_name in file_names
        if normalise_text(file_name) == normalise_text(target_variant)
    )
    renamed_matches = (
        file_name
        for file_name in file_names
        if normalise_text(_remove_copy_suffix(file_name)) == normalise_text(base_name)
    )
    return next(exact_matches, None) or next(renamed_matches, None)


def _remove_copy_suffix(file_name: str) -> str:
    path = PurePosixPath(file_name)
    return COPY_SUFFIX_PATTERN.sub("", path.stem) + path.suffix


def _find_anchor_indices(master: Master, slots: list[Slot], file_name: str) -> list[int]:
    """Return the indices of the slots below which the unlinked picture ``file_name`` is shown."""
    name_pattern = re.compile(rf"(?i)(?<![\w-]){re.escape(file_name)}")
    mentioning_slot_indices = [
        slot_index
        for slot_index, slot in enumerate(slots)
        if not slot.is_untouched and name_pattern.search(slot.student_text)
    ]
    indices_by_label = {
        master.questions[slot.name].label.casefold(): slot_index
        for slot_index, slot in enumerate(slots)
        if slot.name in master.questions and master.questions[slot.name].is_manual
    }
    # A bare number, as in "photo 2", is no label.
    labels_in_file_name = re.findall(
        r"(?<![a-z\d])q?(\d+[a-z]|(?<=q)\d+)(?![a-z\d])", file_name.casefold()
    )
    labelled_slot_indices = [
        indices_by_label[question_label]
        for question_label in labels_in_file_name
        if question_label in indices_by_label
    ]
    return mentioning_slot_indices or labelled_slot_indices or list(indices_by_label.values())
