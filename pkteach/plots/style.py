"""The matplotlib style of the book's figures."""

import matplotlib.style
from cycler import cycler

from pkteach.palette import COLOURS

FOREGROUND_COLOUR = "#222222"
_COLOUR_CYCLE_NAMES = ("sde", "me_ode", "me_sde", "accent", "me_slope", "extra", "ode")

# A figure 6 inches wide is shown at 60% on a phone, where 12-point type is still 10 pixels high.
# The background is opaque white: the book's dark mode inverts a figure's lightness, not its hues.
STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#777777",
    "axes.grid": True,
    "axes.labelcolor": FOREGROUND_COLOUR,
    "axes.prop_cycle": cycler(color=[COLOURS[name] for name in _COLOUR_CYCLE_NAMES]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.figsize": (6, 3.6),
    "font.size": 12,
    "grid.color": "#EAEAEA",
    "legend.fontsize": 11,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "text.color": FOREGROUND_COLOUR,
    "xtick.color": "#555555",
    "xtick.labelsize": 11,
    "ytick.color": "#555555",
    "ytick.labelsize": 11,
}


def use_style() -> None:
    """Apply the book's style to all later figures, at retina resolution in a notebook.

    This changes matplotlib's global settings.

    Examples:
        >>> import matplotlib
        >>> import pkteach as pk
        >>> with matplotlib.rc_context():
        ...     pk.plots.use_style()
        ...     matplotlib.rcParams["axes.grid"]
        True
    """
    from IPython import get_ipython

    if hasattr(get_ipython(), "kernel"):
        import matplotlib.pyplot as plt
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        plt.close(plt.figure())  # the first figure starts the inline backend, with its own formats
        set_matplotlib_formats("retina")
    matplotlib.style.use(STYLE)
