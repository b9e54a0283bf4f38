"""An explorer in a notebook: ipywidgets controls, and a view that requests frames by message."""

import traceback
from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets
from ipywidgets.embed import dependency_state

from pkteach.explorers.controls import Number, Pick, Slider, Times
from pkteach.explorers.explorer import Explorer
from pkteach.explorers.markup import render_explorer_html
from pkteach.explorers.session import Session


def read_static_file(file_name: str) -> str:
    """Read the file ``file_name`` from the package's ``static`` directory."""
    return (files(__package__) / "static" / file_name).read_text(encoding="utf-8")


@cache
def read_vega_script() -> str:
    """Read the Vega bundle, which defines ``vegaEmbed`` and matches the first frames' version."""
    return read_static_file("vega.js")  # written by hatch_build.py: in a checkout, run `make setup`


class ExplorerWidget(anywidget.AnyWidget):
    """An explorer as a widget. The static site keeps only its HTML, and builds the controls."""

    html = traitlets.Unicode().tag(sync=True)
    #: The settings that differ from the defaults, for a view that is made after a reload.
    changes = traitlets.Dict().tag(sync=True)

    def __init__(self, name: str, explorer: Explorer) -> None:
        self._control_widgets = {
            control.name: _create_control_widget(control)
            for control in explorer.controls
            if isinstance(control, Slider | Pick | Number | Times)
        }
        self._session = Session(explorer)
        self._title = explorer.title
        self._esm = "\n".join(
            [f"{{{read_vega_script()}}}", *map(read_static_file, ("view.js", "kernel.js"))]
        )
        self._css = read_static_file("view.css")
        model_ids = {
            control_name: widget.model_id for control_name, widget in self._control_widgets.items()
        }
        widget_state = (
            dependency_state(list(self._control_widgets.values())) if self._control_widgets else {}
        )
        super().__init__(html=render_explorer_html(name, explorer, model_ids, widget_state))
        self.on_msg(self._handle_message)

    def _handle_message(self, _: object, message: dict[str, Any], buffers: object) -> None:
        try:
            response = {"reply": self._session.respond(message["request"])}
        # A callback's traceback is hidden, and the view would wait indefinitely for a reply.
        except Exception:  # noqa: BLE001
            response = {"traceback": traceback.format_exc()}
        self.send({"id": message["id"], **response})

    def _repr_mimebundle_(self, **options: Any) -> Any:
        mime_bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        fallback_html = f"<style>{read_static_file('view.css')}</style>{self.html}"
        fallback_text = f"Explorer: {self._title} (run this cell to show it)"
        return mime_bundle | {"text/plain": fallback_text, "text/html": fallback_html}, metadata


def _create_control_widget(control: Slider | Pick | Number | Times) -> ipywidgets.DOMWidget:
    if isinstance(control, Slider):
        stops = control.list_stops()  # view.js maps the widget's value, an index, to its stop
        return ipywidgets.IntSlider(stops.index(control.default), min=0, max=len(stops) - 1)
    if isinstance(control, Pick):
        widget_class = ipywidgets.Dropdown if control.is_dropdown else ipywidgets.RadioButtons
        label_key_pairs = [
            (option_label, option_key) for option_key, option_label in control.options.items()
        ]
        return widget_class(options=label_key_pairs, value=control.default)
    return ipywidgets.Text(str(control.default), continuous_update=False)
