"""Compute an explorer's final frame, and extract the plotted values from it."""

import ast
from functools import cache

import numpy as np

import pkteach as pk
from pkteach import explorers


def compute_final_frame(name, width=640, **settings):
    return _compute_final_frame(name, width, tuple(sorted(settings.items())))


@cache
def _compute_final_frame(name, width, settings):
    *_, frame = explorers.load(name).iter_frames(dict(settings), width)
    return frame


def compute_preset_frame(name, label, **overrides):
    """Compute the final frame for the guide whose button has ``label``."""
    (guide,) = (guide for guide in explorers.load(name).guides if guide.preset == label)
    return compute_final_frame(name, **(dict(guide.settings) | overrides))


def list_panels(spec):
    if "layer" in spec:
        return [spec]
    return [
        panel
        for child_spec in spec.get("hconcat") or spec["vconcat"]
        for panel in list_panels(child_spec)
    ]


def find_panel(frame, title):
    """Find the first panel whose title starts with ``title``."""
    return next(
        panel
        for panel in list_panels(frame.spec)
        if panel["title"] and panel["title"]["text"].startswith(title)
    )


def get_mark_data(panel, mark_type):
    """Return the data columns of each layer of ``mark_type``, in drawing order."""
    data_layers = [layer for layer in panel["layer"] if layer["data"]["values"]]
    return [
        layer["data"]["values"][0] for layer in data_layers if layer["mark"]["type"] == mark_type
    ]


def get_line_values(panel):
    """Return y[subject, time] from the panel's only line layer."""
    (line_data,) = get_mark_data(panel, "line")
    return line_data["y"].reshape(line_data["detail"].max() + 1, -1)


def get_bar_lengths(panel):
    """Return the segment lengths [scenario, candidate] of the panel's stacked bars."""
    bars = get_mark_data(panel, "rect")[-1]
    return (bars["x2"] - bars["x"]).reshape(np.unique(bars["y"]).size, -1)


def run_code(code, **namespace):
    """Execute ``code``, and return the value of its last statement, as a notebook would."""
    *body, last_statement = ast.parse(code).body
    namespace |= {"pk": pk, "np": np}
    exec(ast.unparse(ast.Module(body, [])), namespace)
    return (eval if isinstance(last_statement, ast.Expr) else exec)(
        ast.unparse(last_statement), namespace
    )
