"""An explorer's HTML with its first frame, as displayed without JavaScript and in print."""

import json
import re
from html import escape
from importlib.util import find_spec
from itertools import groupby
from typing import Any

from pkteach.explorers.controls import Control, Counter, Guess, Memory, Pick, Slider
from pkteach.explorers.explorer import Explorer, Guide
from pkteach.explorers.session import Session

WIDTH_BY_LAYOUT = {"wide": 640, "narrow": 330}


def render_explorer_html(
    explorer_name: str, explorer: Explorer, model_ids: dict[str, str], widget_state: dict[str, Any]
) -> str:
    """Render the HTML that ``view.js`` makes interactive.

    Args:
        explorer_name: The explorer's name, which becomes its id on the page.
        explorer: The explorer.
        model_ids: The id of each control's widget, for the controls that have one.
        widget_state: Those widgets' state, from which the static site builds them.

    Returns:
        One ``div`` of the class ``pk-explorer``.
    """
    charts_html, description_html, code_html = _render_first_frame(explorer_name, explorer)
    config_by_control = {
        control.name: _serialise_control(control, model_ids.get(control.name))
        for control in explorer.controls
    }
    escaped_config_json = escape(
        json.dumps({"name": explorer_name, "controls": config_by_control, "state": widget_state})
    )
    visible_controls = [control for control in explorer.controls if not isinstance(control, Memory)]
    control_groups = groupby(visible_controls, key=lambda control: control.group)
    groups_html = "".join(
        _render_control_group(group_title, list(group_controls))
        for group_title, group_controls in control_groups
    )
    # In a game the text is the verdict, which belongs beside the choices.
    description_paragraph = f'<p class="pk-text" aria-live="polite">{description_html}</p>'
    is_game = any(isinstance(control, Guess) for control in visible_controls)
    text_above, text_below = (description_paragraph, "") if is_game else ("", description_paragraph)
    return f"""<div class="pk-explorer tex2jax_ignore mathjax_ignore" \
id="explorer-{explorer_name}" role="group" aria-label="{escape(explorer.title)}" \
data-config="{escaped_config_json}">
<div class="pk-head"><b>{escape(explorer.title)}</b><span>
<button type="button" class="pk-share" hidden>Copy link</button>
<button type="button" class="pk-reset" disabled>Reset</button></span></div>
<div class="pk-controls">{groups_html}</div>
{text_above}<div class="pk-answer" role="status"></div>
<div class="pk-status"><span role="status"></span><progress hidden aria-label="Loading"></progress>
<button type="button" class="pk-retry">Try again</button>
<noscript>These are the first settings. Changing them needs JavaScript.</noscript></div>
<p class="pk-error" role="alert"></p>
<div class="pk-view" role="img" aria-label="{description_html}" \
aria-busy="false">{charts_html}</div>
{text_below}
<details class="pk-code" {"" if code_html else "hidden"}><summary>The same in Python</summary>
<pre>{code_html}</pre></details>
<ol class="pk-guides">{"".join(map(_render_guide, explorer.guides))}</ol>
</div>"""


def _serialise_control(control: Control, model_id: str | None) -> dict[str, Any]:
    fields = vars(control) | {"kind": type(control).__name__, "id": model_id}
    if isinstance(control, Slider):
        fields |= {"stops": control.list_stops(), "is_integer": isinstance(control.step, int)}
    return fields


def _render_first_frame(explorer_name: str, explorer: Explorer) -> tuple[str, str, str]:
    """Render the default charts, description and code as HTML.

    vl-convert is guaranteed only in the book's build. Without it, the view requests this frame.
    """
    if find_spec("vl_convert") is None:
        return "", "", ""
    frames_by_layout = {
        layout_name: _compute_final_frame(explorer, width)
        for layout_name, width in WIDTH_BY_LAYOUT.items()
    }
    charts_html = "".join(
        _render_svg(frame["spec"], explorer_name, layout_name)
        for layout_name, frame in frames_by_layout.items()
    )
    return (
        charts_html,
        escape(frames_by_layout["wide"]["text"]),
        escape(frames_by_layout["wide"]["code"]),
    )


def _compute_final_frame(explorer: Explorer, width: int) -> dict[str, Any]:
    """Compute the final frame for the default settings, through the same path as a live view."""
    session, frame_index = Session(explorer), 0
    while True:
        request_json = json.dumps({"settings": {}, "width": width, "step": frame_index})
        frame: dict[str, Any] = json.loads(session.respond(request_json))
        if "error" in frame:
            raise ValueError(f"the explorer's default settings are invalid: {frame['error']}")
        if not frame["draft"]:
            return frame
        frame_index += 1


def _render_svg(spec: dict[str, Any], explorer_name: str, layout_name: str) -> str:
    import vl_convert

    svg = vl_convert.vegalite_to_svg(spec)
    # Every SVG numbers its clip paths and gradients from zero, and a page holds several.
    svg = re.sub(r'( id="|url\(#)', rf"\g<1>{explorer_name}-{layout_name}-", svg)
    return f'<div class="pk-{layout_name}">{svg}</div>'


def _render_control_group(title: str, controls: list[Control]) -> str:
    legend_html = f"<legend>{escape(title)}</legend>" if title else ""
    css_class = "pk-group" if title else "pk-loose"
    controls_html = "".join(map(_render_control, controls))
    return f'<fieldset class="{css_class}">{legend_html}{controls_html}</fieldset>'


def _render_control(control: Control) -> str:
    """Render the label, and a slot with buttons or with the default until a widget replaces it."""
    label_html, slot_html = escape(control.label), escape(str(control.default))
    css_classes, slot_attributes = f"pk-{type(control).__name__.lower()}", ""
    if isinstance(control, Pick):
        slot_html = escape(control.options[control.default])
        css_classes += _choose_width_class(control)
    elif isinstance(control, Guess):
        slot_attributes = f' role="group" aria-label="{label_html}"'
        slot_html = "".join(
            _render_button(option_label, option_key)
            for option_key, option_label in control.options.items()
        )
    elif isinstance(control, Counter):
        label_html, slot_html = "", _render_button(control.label)
    return (
        f'<div class="pk-control {css_classes}" data-name="{control.name}">'
        f'<span>{label_html}</span><div class="pk-slot"{slot_attributes}>{slot_html}</div></div>'
    )


def _choose_width_class(pick_control: Pick) -> str:
    """Choose the CSS class that gives a dropdown or a row of radio buttons enough columns."""
    label_lengths = [len(label) for label in pick_control.options.values()]
    character_count = (
        max(label_lengths)
        if pick_control.is_dropdown
        else sum(label_lengths) + 3 * len(label_lengths)
    )
    if character_count <= 20:
        return " pk-short"
    return " pk-long" if character_count > 43 else ""


def _render_button(label: str, value: str = "") -> str:
    return f'<button type="button" value="{escape(value)}" disabled>{escape(label)}</button>'


def _render_guide(guide: Guide) -> str:
    settings = escape(json.dumps(dict(guide.settings)))
    return (
        f'<li><span class="pk-question-text">{escape(guide.question)}</span> '
        f'<button type="button" class="pk-preset" disabled data-settings="{settings}">'
        f"{escape(guide.preset)}</button>"
        f'<span class="pk-answer-text">{escape(guide.answer)}</span></li>'
    )
