"""Detection of library calls through ``sys.monitoring``."""

import cProfile
import json
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

import pkteach as pk
from pkteach.questions import Function
from pkteach.questions.judge import judge_answer
from pkteach.questions.probe import MONITOR_TAMPERED, TOOL_NAME, collect_evidence
from pkteach.questions.verdict import Evidence

monitoring = sys.monitoring
PY_START = monitoring.events.PY_START
ALL_TOOL_IDS = range(6)


def call_library():
    return pk.process_variance(var_d=1, t1=0, t2=2, r2=0)


def list_called_modules(function):
    evidence = json.loads(collect_evidence({"answer": function}, "answer", [{}]))
    assert evidence["results"] == [0.5]
    return evidence["library"]


def get_tool_states():
    return [
        (monitoring.get_tool(tool_id), monitoring.get_events(tool_id)) for tool_id in ALL_TOOL_IDS
    ]


def find_probe_tool_id():
    return next(tool_id for tool_id in ALL_TOOL_IDS if monitoring.get_tool(tool_id) == TOOL_NAME)


@contextmanager
def hold_tool_id(tool_id, callback):
    monitoring.use_tool_id(tool_id, "other tool")
    monitoring.register_callback(tool_id, PY_START, callback)
    monitoring.set_events(tool_id, PY_START)
    try:
        yield
    finally:
        monitoring.set_events(tool_id, 0)
        monitoring.register_callback(tool_id, PY_START, None)
        monitoring.free_tool_id(tool_id)


@pytest.mark.parametrize("held_ids", [(0, 1), (3, 4), ALL_TOOL_IDS])
def test_detection_preserves_other_tools(held_ids):
    notified_ids = set()

    def record_start(tool_id, code, offset):
        if code is call_library.__code__:
            notified_ids.add(tool_id)

    free_ids = {tool_id for tool_id in held_ids if monitoring.get_tool(tool_id) is None}
    with ExitStack() as stack:
        for tool_id in free_ids:
            stack.enter_context(hold_tool_id(tool_id, partial(record_start, tool_id)))
        initial_tool_states = get_tool_states()
        assert "pkteach.model.moments" in list_called_modules(call_library)
        assert list_called_modules(lambda: 0.5) == []
        assert get_tool_states() == initial_tool_states
        notified_ids.clear()
        call_library()
    assert notified_ids == free_ids


def test_locations_disabled_by_previous_tool_are_monitored():
    with hold_tool_id(4, lambda *_: monitoring.DISABLE):
        call_library()
    assert "pkteach.model.moments" in list_called_modules(call_library)


def test_profiling_inside_answer_is_not_tampering():
    def run_profiled():
        monitoring.restart_events()  # as a debugger does at each step
        with cProfile.Profile():
            return 0.5

    assert list_called_modules(run_profiled) == []


@pytest.mark.parametrize(
    "tamper",
    [
        monitoring.free_tool_id,
        lambda tool_id: monitoring.set_events(tool_id, 0),
        lambda tool_id: monitoring.register_callback(tool_id, PY_START, None),
        # A call from C raises no CALL event, so only the final state reveals these.
        lambda tool_id: partial(monitoring.free_tool_id, tool_id)(),
        lambda tool_id: partial(monitoring.set_events, tool_id, 0)(),
        lambda tool_id: partial(monitoring.register_callback, tool_id, PY_START, None)(),
    ],
)
def test_disabling_monitor_is_reported(tamper):
    def call_unmonitored():
        tamper(find_probe_tool_id())
        return call_library()

    initial_tool_states = get_tool_states()
    assert MONITOR_TAMPERED in list_called_modules(call_unmonitored)
    assert get_tool_states() == initial_tool_states
    assert list_called_modules(lambda: 0.5) == []


def test_disabling_and_restoring_monitor_fails_answer():
    def call_unmonitored(set_events=monitoring.set_events):
        tool_id = find_probe_tool_id()
        event_set = monitoring.get_events(tool_id)
        set_events(tool_id, 0)
        result = call_library()
        set_events(tool_id, event_set)
        return result

    evidence = Evidence.from_json(collect_evidence({"answer": call_unmonitored}, "answer", [{}]))
    verdict = judge_answer(Function(lambda: 0.5, [{}], library=False), evidence)
    assert verdict.mistake == "library"
    assert "sys.monitoring" in verdict.hint


def test_interrupt_releases_tool_id():
    def interrupt():
        raise KeyboardInterrupt

    initial_tool_states = get_tool_states()
    with pytest.raises(KeyboardInterrupt):
        list_called_modules(interrupt)
    assert get_tool_states() == initial_tool_states
