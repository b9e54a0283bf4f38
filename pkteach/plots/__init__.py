"""The book's matplotlib figures. One with a single panel takes ``ax=`` and returns its axes."""

from pkteach.plots.checks import innovations, pile_up, serial, subjects, variogram
from pkteach.plots.datasets import draws, individuals, profiles
from pkteach.plots.fits import path, sensitivity, vpc
from pkteach.plots.studies import rates, selection
from pkteach.plots.style import use_style

__all__ = [
    "draws",
    "individuals",
    "innovations",
    "path",
    "pile_up",
    "profiles",
    "rates",
    "selection",
    "sensitivity",
    "serial",
    "subjects",
    "use_style",
    "variogram",
    "vpc",
]
