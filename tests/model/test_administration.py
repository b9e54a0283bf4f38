"""The route and the infusion duration of a design and a dataset."""

import pytest

import pkteach as pk

COLUMNS = {"subject": [2, 1, 2, 1], "time": [1, 1, 4, 4], "y": [2.0, 2.1, 1.0, 1.1]}


def test_durations_and_route_follow_their_subjects_through_sorting_and_selection():
    data = pk.Dataset(**COLUMNS, duration=[3, 0, 3, 0], route="IV")
    assert (data.design.duration.tolist(), data.route) == ([0, 3], "iv")
    selected_subject_design = data.select(data.subject == 2).design
    assert (selected_subject_design.duration.tolist(), selected_subject_design.route) == ([3], "iv")


def test_zero_durations_are_no_infusion():
    assert pk.Dataset(**COLUMNS, duration=0).design.duration is None


def test_simulation_keeps_duration_and_route():
    design = pk.Design([1, 4], 2, duration=[1, 2], route="iv")
    data = pk.simulate(design, pk.Variances(r2=0.01), rng=1)
    assert (data.duration.tolist(), data.route) == ([1, 1, 2, 2], "iv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": [1, 2, 3, 2]}, "subject 2 has several durations"),
        ({"duration": -1}, "duration"),
        ({"route": "nasal"}, "route"),
    ],
)
def test_invalid_administration_is_rejected(options, message):
    with pytest.raises(pk.InputError, match=message):
        pk.Dataset(**COLUMNS, **options)
