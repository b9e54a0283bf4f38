"""Check for the optional dependencies (extras) that a command needs."""

from importlib.util import find_spec

from pkteach.errors import InputError

_MODULE_BY_EXTRA = {"book": "jupyter_book", "course": "nbgrader"}


def require_extra(extra: str) -> None:
    """Raise an ``InputError`` that gives the install command unless ``extra`` is installed."""
    if find_spec(_MODULE_BY_EXTRA[extra]) is None:
        raise InputError(
            f'this command needs the "{extra}" extra. Install pkteach again with it, '
            f'from its source directory (pip install ".[{extra}]") or from the book\'s site '
            f'(pip install "pkteach[{extra}] @ ADDRESS_OF_THE_WHEEL")'
        )
