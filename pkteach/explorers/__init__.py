"""Interactive figures: controls, and a chart that the library redraws when their values change.

Each explorer is the ``EXPLORER`` constant of the module with its name. The same function draws it
in a notebook's kernel, in the reader's browser and, for the first frame, in the book's build.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pkteach.errors import InputError
from pkteach.explorers.explorer import Explorer

if TYPE_CHECKING:
    from pkteach.explorers.widget import ExplorerWidget

NAMES = (
    "profiles",
    "changes",
    "moments",
    "surface",
    "selection",
    "null",
    "faults",
    "designer",
    "rivals",
    "population",
    "kalman",
    "game",
)


def load(name: str) -> Explorer:
    """Import the explorer called ``name``. It requires only numpy.

    Args:
        name: One of ``NAMES``.

    Returns:
        Its controls, its guiding questions and the function that draws it.

    Raises:
        InputError: If there is no such explorer.

    Examples:
        >>> load("selection").title
        'Which model gets selected?'
    """
    if name not in NAMES:
        raise InputError(f'name must be one of {", ".join(NAMES)}; got "{name}"')
    explorer: Explorer = import_module(f"{__name__}.{name}").EXPLORER
    return explorer


def show(name: str) -> "ExplorerWidget":
    """Create a widget for the explorer called ``name``. Call it last in a notebook cell.

    Args:
        name: One of ``pk.explorers.NAMES``.

    Returns:
        A widget, whose charts the notebook's kernel computes.

    Raises:
        InputError: If there is no such explorer.

    Examples:
        >>> widget = show("profiles")
        >>> "Three sources of variation" in widget.html
        True
    """
    from pkteach.explorers.widget import ExplorerWidget

    return ExplorerWidget(name, load(name))
