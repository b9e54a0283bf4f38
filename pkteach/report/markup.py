"""HTML fragments of the report. All text is escaped here or in ``Table``."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping
from html import escape

from matplotlib import style
from matplotlib.figure import Figure

from pkteach.plots.style import STYLE

TIME_UNIT_LABEL = "the file's unit"


def render_paragraph(text: str) -> str:
    """Render ``text`` as an escaped paragraph."""
    return f"<p>{escape(text)}</p>"


def render_bullet_list(sentences: Iterable[str]) -> str:
    """Render ``sentences`` as an escaped unordered list."""
    return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in sentences)}</ul>"


def render_plot(draw_on_axes: Callable[..., object], caption: str) -> str:
    """Render the output of ``draw(ax=...)`` as an embedded SVG image."""
    return render_figure(lambda figure: draw_on_axes(ax=figure.subplots()), caption)


def render_plot_grid(plots_by_caption: Mapping[str, Callable[..., object]]) -> str:
    """Render each plot as ``render_plot`` does, in as many columns as fit the page."""
    figures = (render_plot(draw, caption) for caption, draw in plots_by_caption.items())
    return f"<div class=grid>{''.join(figures)}</div>"


def render_figure(draw_on_figure: Callable[..., object], caption: str) -> str:
    """Render the output of ``draw(figure=...)``, which adds the axes, as an embedded SVG image."""
    svg_buffer = io.BytesIO()
    with style.context([STYLE, {"svg.hashsalt": "pkteach"}]):
        figure = Figure(figsize=(5.2, 3.6))
        draw_on_figure(figure=figure)
        figure.savefig(svg_buffer, format="svg", metadata={"Date": None})
    data_url = "data:image/svg+xml;base64," + base64.b64encode(svg_buffer.getvalue()).decode()
    first_sentence = caption.partition(". ")[0]
    return (
        f'<figure><img src="{data_url}" alt="Plot: {escape(first_sentence)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
