"""Snapshot and restore the library functions that ``assert`` tests use, such as ``np.isclose``."""

import builtins
import pkgutil
import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from pkteach.questions.probe import load_public_names

SNAPSHOT_MODULES = re.compile(
    r"(builtins|math|cmath|numpy(\.(testing|linalg|random))?|pkteach(\.\w+)*)"
)
# IPython rebinds these while it runs.
SHELL_NAMES = {"display", "get_ipython", "exit", "quit"}
# The commands, and the modules that would bring in pandas or ipywidgets.
NOT_PRELOADED = re.compile(r"pkteach\.(_.*|cli|course|notebooks|report|site|explorers|data\.table)")


def preload_library() -> None:
    """Import the whole library once, before forking and before ``LibrarySnapshot`` is created."""
    import_module("numpy.testing")
    _import_recursively("pkteach")
    load_public_names()


def _import_recursively(module_name: str) -> None:
    for submodule_info in pkgutil.iter_modules(
        getattr(import_module(module_name), "__path__", []), f"{module_name}."
    ):
        if not NOT_PRELOADED.fullmatch(submodule_info.name):
            _import_recursively(submodule_info.name)


class LibrarySnapshot:
    """The libraries' public callables and submodules before any submitted code ran."""

    def __init__(self) -> None:
        self._attributes = [
            (module, attribute_name, attribute_value)
            for module_name, module in list(sys.modules.items())
            if SNAPSHOT_MODULES.fullmatch(module_name)
            for attribute_name, attribute_value in vars(module).items()
            if (callable(attribute_value) or isinstance(attribute_value, ModuleType))
            and not attribute_name.startswith("_")
            and attribute_name not in SHELL_NAMES
        ]
        self._value_ids = {id(attribute_value) for *_, attribute_value in self._attributes}

    def restore(self) -> list[str]:
        """Restore each replaced attribute, and return their qualified names."""
        replaced_names = []
        for module, attribute_name, original_value in self._attributes:
            if module.__dict__.get(attribute_name) is not original_value:
                module.__dict__[attribute_name] = original_value
                replaced_names.append(f"{module.__name__}.{attribute_name}")
        return replaced_names

    def classify_names(self, source: str, namespace: dict[str, Any]) -> dict[str, bool]:
        """Map each name in ``source`` to whether the notebook, not a library, defines its value."""
        visible_values = vars(builtins) | namespace
        visible_names_in_source = (
            set(re.findall(r"(?<![\w.])\w+", source)) & visible_values.keys() - SHELL_NAMES
        )
        return {
            identifier: not self._is_library_object(visible_values[identifier])
            for identifier in visible_names_in_source
        }

    def _is_library_object(self, value: object) -> bool:
        if isinstance(value, ModuleType):
            return sys.modules.get(value.__name__) is value
        return id(value) in self._value_ids
