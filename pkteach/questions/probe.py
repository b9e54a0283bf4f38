"""Serialise a learner's answer as JSON evidence, without judging it.

The grader sends this module's source into the sandbox, so it imports nothing from pkteach.
"""

import contextlib
import copy
import inspect
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, CodeType
from typing import Any, NamedTuple

import numpy as np

MAX_RESULT_SIZE = 25_000
# The grader's shell, JupyterLite's import hook, this module, and the table that answers may use.
UNMONITORED = ("pkteach.course", "pkteach.site.lite", "pkteach.questions.probe", "pkteach.chi2")
# Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers: try those last.
TOOL_IDS = (4, 3, 5, 2, 1, 0)
TOOL_NAME = "pkteach"
TOOL_MUTATORS = {"set_events", "register_callback", "clear_tool_id", "free_tool_id"}
MONITOR_TAMPERED = "sys.monitoring"  # reported among the called modules


def collect_evidence(
    namespace: dict[str, Any],
    name: str,
    calls: Sequence[dict[str, Any]],
    monitor_library: bool = True,
) -> str:
    """Serialise the value of a variable or, given ``calls``, the results of that function.

    Args:
        namespace: The notebook's variables.
        name: The answer's name.
        calls: The arguments of each call, by name.
        monitor_library: Whether to record the function's use of pkteach.

    Returns:
        JSON for ``Evidence.from_json``.

    Examples:
        >>> evidence = collect_evidence({"double": lambda x: 2 * x}, "double", [{"x": 1.5}])
        >>> json.loads(evidence)["results"]
        [3.0]
    """
    answer: Any = namespace.get(name)
    called_modules: set[str] = set()
    was_called = bool(calls) and callable(answer)
    if was_called:
        with (
            _monitor_library_calls(called_modules) if monitor_library else contextlib.nullcontext()
        ):
            serialised_results = [
                _call_answer(answer, copy.deepcopy(arguments)) for arguments in calls
            ]
    else:
        serialised_results = [_to_json_value(answer)]
    student_id = str(namespace.get("student_id", ""))
    return json.dumps(
        {
            "student_id": student_id,
            "results": serialised_results,
            "library": sorted(called_modules),
            "called": was_called,
        }
    )


def _call_answer(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    positional_arguments: Sequence[Any] = ()
    try:
        inspect.signature(function).bind(**arguments)
    except (TypeError, ValueError):  # The learner renamed the parameters.
        positional_arguments, arguments = list(arguments.values()), {}

    # Printing could put unseen inputs on a feedback page, and nbgrader fails a cell that warns.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            return _to_json_value(function(*positional_arguments, **arguments))
        except NotImplementedError:
            return None
        except (Exception, SystemExit) as error:  # noqa: BLE001 (any error is evidence)
            return {"error": type(error).__name__, "message": str(error)[:200]}


def _to_json_value(value: Any) -> Any:
    """Convert to None (no answer), a string, nested lists of numbers, or the name of the type."""
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if value is None or value is Ellipsis:
        return None
    if isinstance(value, str):
        return value[:200]
    with contextlib.suppress(TypeError, ValueError, OverflowError, RecursionError):
        float_array = to_float_array(value)
        if float_array.size <= MAX_RESULT_SIZE:
            return float_array.tolist()
    return {"type": type(value).__name__}


def to_float_array(value: Any) -> np.ndarray:
    """Convert to a float array, even if only some items are wrapped: ``(array([1.0]), 2.0)``."""
    try:
        return np.asarray(value, dtype=float)
    except ValueError:
        if not isinstance(value, list | tuple):
            raise
        return np.array([to_float_array(item).squeeze() for item in value])


@contextlib.contextmanager
def _monitor_library_calls(called_modules: set[str]) -> Iterator[None]:
    """Add to ``called_modules`` each pkteach module whose code runs, in any thread.

    Add ``MONITOR_TAMPERED`` if the monitored code reconfigures the tool, or leaves it changed.
    Callbacks return ``DISABLE``, so each function and each call site costs one callback.
    """
    load_public_names()
    monitoring, tool_id = sys.monitoring, _select_tool_id()

    def record_module(code: CodeType, offset: int) -> object:
        # Not co_filename: the generated methods of a dataclass have no file.
        module_name = str(sys._getframe(1).f_globals.get("__name__"))
        if module_name.partition(".")[0] == "pkteach" and not module_name.startswith(UNMONITORED):
            called_modules.add(module_name)
        return monitoring.DISABLE

    def detect_tampering(code: CodeType, offset: int, callee: object, argument: object) -> object:
        if type(callee) is not BuiltinFunctionType or callee.__name__ not in TOOL_MUTATORS:
            return monitoring.DISABLE
        if argument == tool_id and sys._getframe(1).f_globals is not globals():
            called_modules.add(MONITOR_TAMPERED)
        return None

    monitoring_events = monitoring.events
    callbacks_by_event: dict[int, Callable[..., object]] = {
        monitoring_events.PY_START: record_module,
        monitoring_events.PY_RESUME: record_module,
        monitoring_events.CALL: detect_tampering,
    }
    monitoring_tool_state = _ToolState(
        monitoring.get_tool(tool_id) or TOOL_NAME, sum(callbacks_by_event), callbacks_by_event
    )
    previous_state = _swap_tool_state(tool_id, monitoring_tool_state)
    try:
        yield
    finally:
        if _swap_tool_state(tool_id, previous_state) != monitoring_tool_state:
            called_modules.add(MONITOR_TAMPERED)


class _ToolState(NamedTuple):
    """The configuration of one ``sys.monitoring`` tool ID. ``name`` is None if the ID is free."""

    name: str | None
    event_set: int
    callbacks: Mapping[int, Callable[..., object] | None]


def _select_tool_id() -> int:
    """Return a free tool ID or, if all are in use, one to borrow."""
    free_ids = (tool_id for tool_id in TOOL_IDS if sys.monitoring.get_tool(tool_id) is None)
    return next(free_ids, TOOL_IDS[0])


def _swap_tool_state(tool_id: int, state: _ToolState) -> _ToolState:
    """Apply ``state`` to ``tool_id``, and return the state that it replaces."""
    monitoring = sys.monitoring
    previous_name, previous_event_set = monitoring.get_tool(tool_id), monitoring.get_events(tool_id)
    if previous_name is None:
        monitoring.use_tool_id(tool_id, TOOL_NAME)
    monitoring.set_events(tool_id, 0)
    previous_callbacks = {
        event: monitoring.register_callback(tool_id, event, callback)
        for event, callback in state.callbacks.items()
    }
    monitoring.restart_events()  # DISABLE outlives the callback that returned it
    monitoring.set_events(tool_id, state.event_set)
    if state.name is None:
        monitoring.free_tool_id(tool_id)
    return _ToolState(previous_name, previous_event_set, previous_callbacks)


def load_public_names() -> None:
    """Bind the names that pkteach loads on first use.

    Otherwise reading a constant, such as ``pk.CANDIDATES``, would look like a call to the library.
    """
    if package := sys.modules.get("pkteach"):
        vars(package).update({name: getattr(package, name) for name in package.__all__})
