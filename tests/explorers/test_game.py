"""The game, driven as the view drives it: each frame's memory is sent with the next request."""

import json

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.explorers.game import ROUNDS, simulate_round
from pkteach.palette import COLOURS
from tests.explorers.frame_helpers import (
    compute_final_frame,
    find_panel,
    get_line_values,
    get_mark_data,
)


def test_full_game_reports_final_score():
    encoded_game_state, aic_score = "", 0
    for round_index in range(len(ROUNDS)):
        truth, comparison = simulate_round(0, round_index)
        encoded_game_state = compute_final_frame(
            "game", dataset=round_index + 1, played=encoded_game_state
        ).memory
        wrong_guess = pk.CANDIDATES[pk.CANDIDATES.index(truth) - 1]
        frame = compute_final_frame(
            "game",
            dataset=round_index + 1,
            guess=truth if round_index < 7 else wrong_guess,
            played=encoded_game_state,
        )
        assert frame.text.startswith("✓ Right" if round_index < 7 else "✗ Not")
        encoded_game_state = frame.memory
        aic_score += truth == min(comparison.fits, key=lambda name: comparison.fits[name].aic)
    assert f"Final score: you 7, AIC {aic_score}, out of 10." in frame.text
    assert (
        "out of 1."
        in compute_final_frame("game", dataset=11, guess="ode", played=encoded_game_state).text
    )


def test_first_guess_is_final_and_skipped_rounds_are_not_scored():
    truth, _ = simulate_round(0, 2)
    wrong_guess_frame = compute_final_frame(
        "game",
        dataset=3,
        guess=next(candidate for candidate in pk.CANDIDATES if candidate != truth),
    )
    second_guess_frame = compute_final_frame(
        "game", dataset=3, guess=truth, played=wrong_guess_frame.memory
    )
    assert second_guess_frame.text == wrong_guess_frame.text
    assert "you 0" in second_guess_frame.text
    assert "out of 1." in second_guess_frame.text


def test_frame_omits_candidate_labels_and_colours_before_guess():
    frame = compute_final_frame("game")
    serialised_frame = json.dumps([frame.spec, frame.text, frame.code], default=np.ndarray.tolist)
    assert not [
        candidate
        for candidate in pk.CANDIDATES
        if pk.LABELS[candidate] in serialised_frame or COLOURS[candidate] in serialised_frame
    ]


@pytest.mark.parametrize("round_index", range(len(ROUNDS)))
def test_revealed_truth_matches_plotted_components(round_index):
    frame = compute_final_frame("game", dataset=round_index + 1, guess="ode")
    truth = find_panel(frame, "The truth")["title"]["text"]
    assert get_line_values(find_panel(frame, "Offset")).any() == ("Mixed" in truth)
    assert get_line_values(find_panel(frame, "Wander")).any() == ("SDE" in truth)
    candidate_labels, delta_aic_labels = (
        layer["text"] for layer in get_mark_data(find_panel(frame, "What AIC"), "text")
    )
    assert f"AIC chose “{candidate_labels[delta_aic_labels == '✓ selected'].item()}”" in frame.text


def test_candidates_are_uniform_and_first_four_rounds_cover_all():
    truths = [
        simulate_round(game_index, round_index)[0]
        for game_index in range(6)
        for round_index in range(len(ROUNDS))
    ]
    assert set(truths[:4]) == set(pk.CANDIDATES)
    assert stats.chisquare([truths.count(name) for name in pk.CANDIDATES]).pvalue > 0.01


@pytest.mark.parametrize("memory", ["0.9999999999", "<b>", "0.12", "².----------"])
def test_malformed_memory_raises_input_error(memory):
    with pytest.raises(pk.InputError, match="score in this link"):
        compute_final_frame("game", played=memory)
