import pytest

from pkteach.errors import InputError
from pkteach.explorers.controls import Counter, Guess, Number, Pick, Slider, Times

TIMES_CONTROL = Times("times", "Times", "1, 2", max_count=4, group="Design A")


@pytest.mark.parametrize(
    "text",
    [
        "0.5, 1, 2",
        "0.5,1,2",
        "0.5 1 2",
        "0,5; 1; 2",
        "0,5 1 2",
        "[2, 1, .5]",
        " 0.5\t1\t2, ",
        "0.5, 1 2",
        "0.5,1, 2",
    ],
)
def test_times_accepts_common_separators_and_decimal_marks(text):
    assert TIMES_CONTROL.parse_value(text) == [0.5, 1, 2]


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("", "2 to 4 times"),
        ("1 2 3 4 5", "2 to 4 times"),
        ("-1, 2", "numbers from 0"),
        ("1, nan", "not a number"),
        ("1, two", "not a number"),
        ("0,5, 1, 2", "decimal points"),
        ("0,5,1,2", "decimal points"),
    ],
)
def test_times_rejects_invalid_or_ambiguous_text(text, message_pattern):
    with pytest.raises(InputError, match=f"Design A: Times.*{message_pattern}"):
        TIMES_CONTROL.parse_value(text)


def test_slider_keeps_value_between_steps():
    slider = Slider("x", "X", 0.1, 0.0, 1.0, 0.05)
    assert [slider.parse_value(text) for text in ("0,31", "0.001", "1e-7")] == [0.31, 0.001, 1e-7]
    assert repr(Slider("n", "N", 4, 4, 40, 2).parse_value("13.0")) == "13"


@pytest.mark.parametrize("raw_value", ["3", "1e9", "4.5", "inf", "nan", "", None, "9" * 10_000])
def test_number_rejects_invalid_value_with_short_message(raw_value):
    with pytest.raises(InputError, match="N must be a whole number from 4 to 40") as exc_info:
        Number("n", "N", 4, 4, 40).parse_value(raw_value)
    assert len(str(exc_info.value)) < 100


def test_guess_counter_and_pick_validate_values():
    guess = Guess("guess", "Guess", {"a": "A", "b": "B"})
    assert [
        guess.parse_value(None),
        guess.parse_value("b"),
        Counter("round", "Next").parse_value("7"),
    ] == [None, "b", 7]
    with pytest.raises(InputError, match="one of a, b"):
        guess.parse_value("c")
    with pytest.raises(InputError, match="one of a, not “None”"):
        Pick("pick", "Pick", "a", {"a": "A"}).parse_value(None)


def test_comma_groups_thousands_in_counts_and_separates_integer_times():
    assert Number("n", "N", 4, 2, 10_000).parse_value("10,000") == 10_000
    assert TIMES_CONTROL.parse_value("0,1,2,8") == [0, 1, 2, 8]
    with pytest.raises(InputError, match=r"X: “1,250” could be 1250 or 1\.25"):
        Number("x", "X", 0.5, 0, 10_000).parse_value("1,250")
