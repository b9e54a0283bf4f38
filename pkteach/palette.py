"""One colour for each candidate and each source of variation, in every figure and explorer.

The hues are Okabe and Ito's colour-blind-safe set, and are legible on light and dark pages.
"""

from collections import defaultdict

_ASSIGNED_COLOURS = {
    "ode": "#8A8A8A",
    "sde": "#0072B2",
    "me_ode": "#E69F00",
    "me_sde": "#009E73",
    "me_slope": "#CC79A7",
    "pop_ode": "#D55E00",
    "pop_sde": "#56B4E9",
    # A source of variation has the colour of the candidate that adds only that source.
    "r2": "#8A8A8A",
    "sigma2": "#0072B2",
    "tau2": "#E69F00",
    "accent": "#D55E00",
    "extra": "#56B4E9",
}

#: A candidate with no assigned colour defaults to the accent colour.
COLOURS = defaultdict(lambda: _ASSIGNED_COLOURS["accent"], _ASSIGNED_COLOURS)
