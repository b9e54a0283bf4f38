"""A game in which the reader and AIC each classify ten datasets."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

import pkteach as pk
from pkteach.errors import InputError
from pkteach.explorers.charts import (
    TIME_AXIS,
    make_aic_ranking_panel,
    make_line_layer,
    make_point_layer,
    make_symmetric_axis,
    make_variance_source_panels,
)
from pkteach.explorers.controls import Counter, Guess, Memory
from pkteach.explorers.drawing import (
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    compute_pair_width,
    compute_plot_width,
    concatenate_vertically,
    make_mark_layer,
    make_panel,
    make_panel_pair,
)
from pkteach.explorers.explorer import Explorer, Frame, Spec
from pkteach.palette import COLOURS

TIMES = np.array([0.5, 1, 2, 4, 6, 8, 10, 12])
SEED = 8  # the first game's easy rounds happen to show each candidate once
NO_GUESS_SYMBOL = "-"
CONCENTRATION_AXIS = Axis(0.08, 60, ticks=(0.1, 1, 10), is_logarithmic=True)


class Level(NamedTuple):
    """A difficulty level: the sample size and the variances."""

    name: str
    subjects: int
    variances: pk.Variances  #: of the sources that are present
    axis_limit: float  #: the default limit of the axis for deviations from the curve


LEVELS = (
    Level("easy", 16, pk.Variances(tau2=0.3, sigma2=0.05, r2=0.01), 2.4),
    Level("medium", 12, pk.Variances(tau2=0.1, sigma2=0.02, r2=0.03), 1.8),
    Level("hard", 8, pk.Variances(tau2=0.04, sigma2=0.008, r2=0.04), 1.2),
)
ROUNDS = [LEVELS[i] for i in (0, 0, 0, 0, 1, 1, 1, 2, 2, 2)]


@lru_cache(maxsize=2 * len(ROUNDS))
def simulate_round(game_index: int, round_index: int) -> tuple[str, pk.Comparison]:
    """Simulate a round's dataset from a randomly chosen candidate, and compare the fits to it.

    Args:
        game_index: The game number, from 0. Every reader gets the same datasets.
        round_index: The round number in that game, from 0.

    Returns:
        The candidate's name, and the four fits to its dataset.
    """
    rng, difficulty_level = (
        np.random.default_rng([SEED, game_index, round_index]),
        ROUNDS[round_index],
    )
    true_candidate = pk.CANDIDATES[rng.integers(4)]
    data = pk.simulate(
        pk.Design(TIMES, difficulty_level.subjects),
        difficulty_level.variances.under(true_candidate),
        rng=rng,
    )
    return true_candidate, pk.compare(data, mean="linear")


def draw_frames(*, width: int, dataset: int, guess: str | None, played: str) -> Iterator[Frame]:
    """Plot the score and the round's data and, after a guess, the truth and AIC's selection."""
    game_index, round_index = divmod(max(dataset, 1) - 1, len(ROUNDS))
    guess_per_round = _parse_guesses(played, game_index)
    # The first guess is final, since it reveals the answer.
    guess_per_round[round_index] = guess_per_round[round_index] or guess
    (true_candidate, comparison), level = (
        simulate_round(game_index, round_index),
        ROUNDS[round_index],
    )
    panels = [_make_scoreboard(game_index, round_index, guess_per_round, width)]
    if guess_per_round[round_index]:
        assert comparison.data.draws
        simulated_terms = [
            simulated_term.reshape(level.subjects, -1)
            for simulated_term in comparison.data.draws[1:]
        ]
        panels += [
            _make_dataset_panels(
                comparison,
                level,
                COLOURS[true_candidate],
                f"The truth: {pk.LABELS[true_candidate]}",
                width,
            ),
            make_variance_source_panels(
                TIMES,
                simulated_terms,
                slice(None),
                make_symmetric_axis(level.axis_limit, *simulated_terms),
                width,
            ),
            make_aic_ranking_panel(comparison, compute_plot_width(width, 1)),
        ]
        frame_description = _format_verdict(game_index, round_index, guess_per_round)
    else:
        panels += [
            _make_dataset_panels(
                comparison, level, TEXT_COLOUR, f"Round {round_index + 1}: {level.name}", width
            )
        ]
        frame_description = (
            f"Round {round_index + 1} of {len(ROUNDS)} has {level.subjects} subjects, with "
            f"{TIMES.size} samples each. Which candidate generated them?"
        )
    encoded_guesses = "".join(
        NO_GUESS_SYMBOL if round_guess is None else str(pk.CANDIDATES.index(round_guess))
        for round_guess in guess_per_round
    )
    yield Frame(
        concatenate_vertically(*panels), frame_description, memory=f"{game_index}.{encoded_guesses}"
    )


def _parse_guesses(encoded_game_state: str, game_index: int) -> list[str | None]:
    """Parse this game's guesses from ``encoded_game_state``, a string such as "0.31-2------"."""
    game_state_match = re.fullmatch(
        rf"([0-9]+)\.([0-3{NO_GUESS_SYMBOL}]{{{len(ROUNDS)}}})", encoded_game_state
    )
    if encoded_game_state and not game_state_match:
        raise InputError("The score in this link cannot be read. Press Reset to start a new game.")
    encoded_guesses = (
        game_state_match[2]
        if game_state_match and int(game_state_match[1]) == game_index
        else NO_GUESS_SYMBOL * len(ROUNDS)
    )
    return [
        None if guess_symbol == NO_GUESS_SYMBOL else pk.CANDIDATES[int(guess_symbol)]
        for guess_symbol in encoded_guesses
    ]


def _score_rounds(
    game_index: int, guess_per_round: list[str | None]
) -> dict[int, tuple[bool, bool]]:
    """Map each round played to whether the reader was correct, and whether AIC was."""
    played_rounds = {
        round_index: simulate_round(game_index, round_index)
        for round_index, guess in enumerate(guess_per_round)
        if guess
    }
    return {
        played_round_index: (
            guess_per_round[played_round_index] == true_candidate,
            comparison.best == true_candidate,
        )
        for played_round_index, (true_candidate, comparison) in played_rounds.items()
    }


def _make_scoreboard(
    game_index: int, round_index: int, guess_per_round: list[str | None], width: int
) -> Spec:
    outcome_symbols = np.full((2, len(ROUNDS)), "")
    for played_round_index, reader_and_aic_correct in _score_rounds(
        game_index, guess_per_round
    ).items():
        outcome_symbols[:, played_round_index] = np.where(reader_and_aic_correct, "✓", "×")
    x, y = np.arange(len(ROUNDS)), np.array([[0.5], [1.5]])
    colours = np.select(
        [outcome_symbols == "✓", outcome_symbols == "×"],
        [COLOURS["me_sde"], COLOURS["accent"]],
        "#888",
    )
    current_round_style = {
        "size": 440,
        "color": TEXT_COLOUR,
        "strokeWidth": 1.5,
        "opacity": 1,
        "clip": False,
    }
    bold_style = {"fontSize": 14, "fontWeight": "bold"}
    opacity = np.where(outcome_symbols == "", 0.15, 0.5)
    correct_count_per_player = (outcome_symbols == "✓").sum(axis=1, keepdims=True)
    layers = [
        make_mark_layer("circle", {"size": 440}, x=x, y=y, color=colours, opacity=opacity),
        make_mark_layer("point", current_round_style, x=round_index, y=y),
        make_mark_layer("text", bold_style, x=x, y=y, text=outcome_symbols),
        make_mark_layer(
            "text", bold_style | {"align": "right"}, x=-0.7, y=y, text=[["You"], ["AIC"]]
        ),
        make_mark_layer(
            "text",
            bold_style | {"align": "left"},
            x=x[-1] + 0.7,
            y=y,
            text=correct_count_per_player,
        ),
    ]
    x_axis, y_axis = Axis(-0.7, x[-1] + 0.7, is_visible=False), Axis(2, 0, is_visible=False)
    return make_panel("", x_axis, y_axis, layers, (min(compute_plot_width(width, 1) - 20, 320), 54))


def _make_dataset_panels(
    comparison: pk.Comparison, difficulty_level: Level, colour: str, title: str, width: int
) -> Spec:
    y = comparison.data.y.reshape(difficulty_level.subjects, -1)
    residuals = y - comparison.fits["ode"].curve(TIMES, 100)
    plot_size = compute_pair_width(width), 140 if width < NARROW_WIDTH else 220
    concentration_layers, residual_layers = (
        [
            make_line_layer(TIMES, plotted_values, colour, 0.65),
            make_point_layer(TIMES, plotted_values, colour),
        ]
        for plotted_values in (np.exp(y), residuals)
    )
    concentration_axis = CONCENTRATION_AXIS.expand_to_cover(np.exp(y))
    subtitle = "Log concentration less the fitted line"
    return make_panel_pair(
        make_panel(
            title,
            TIME_AXIS,
            concentration_axis,
            concentration_layers,
            plot_size,
            "Concentration (mg/L)",
        ),
        make_panel(
            "A closer look",
            TIME_AXIS,
            make_symmetric_axis(difficulty_level.axis_limit, residuals),
            residual_layers,
            plot_size,
            subtitle,
        ),
        width,
    )


def _format_verdict(game_index: int, round_index: int, guess_per_round: list[str | None]) -> str:
    true_candidate, comparison = simulate_round(game_index, round_index)
    correctness_by_round = _score_rounds(game_index, guess_per_round)
    reader_score, aic_score = np.sum(list(correctness_by_round.values()), axis=0)
    reader_outcome = (
        "✓ Right"
        if guess_per_round[round_index] == true_candidate
        else f"✗ Not “{pk.LABELS[str(guess_per_round[round_index])]}”"
    )
    aic_outcome = f"chose “{pk.LABELS[comparison.best]}”" if comparison.best else "could not choose"
    is_last_round = round_index == len(ROUNDS) - 1
    verdict_text = (
        f"{reader_outcome}: it was “{pk.LABELS[true_candidate]}”. AIC {aic_outcome}. "
        f"{'Final score' if is_last_round else 'So far'}: you {reader_score}, AIC {aic_score}, "
        f"out of {len(correctness_by_round)}."
    )
    return f"{verdict_text} The next dataset starts a new game." if is_last_round else verdict_text


EXPLORER = Explorer(
    title="Can you beat AIC?",
    controls=(
        Guess(
            "guess", "What generated these data?", {name: pk.LABELS[name] for name in pk.CANDIDATES}
        ),
        Counter("dataset", "Next dataset", after="guess"),
        Memory("played"),
    ),
    draw_frames=draw_frames,
)
