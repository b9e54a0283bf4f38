import pytest

from pkteach import InputError
from pkteach.number_parsing import parse_interpretations, parse_number, parse_number_list

SPELLINGS_BY_VALUE = {
    0.12: ["0.12", ".12", "0,12", ",12", "0,120", "3/25", " 3 / 25 ", "1.2e-1", "1,2E\u22121"],
    6400: ["6400", "+6400.", "6,400.0", "6 400", "6\u202f400", "6'400", "6_400", "6.400,0"],
    1234567: ["1,234,567", "1.234.567", "1 234 567,0"],
    -0.5: ["-0.5", "\u22121/2", "1/-2", "-,5"],
    6.4: ["6.400", "6,4", "6,40", "6,4000"],
}
NON_NUMERIC_TEXTS = [
    "",
    ".",
    "-",
    "e5",
    "twelve",
    "1/0",
    "1/2/3",
    "3/",
    "0.12 0.13",
    "0x10",
    "1,2,3",
]
NON_NUMERIC_TEXTS += ["nan", "inf", "1e999", "12%", "1.2.3", "64,00.0"]


@pytest.mark.parametrize("value", SPELLINGS_BY_VALUE)
def test_each_spelling_parses_to_one_value(value):
    for text in SPELLINGS_BY_VALUE[value]:
        assert parse_interpretations(text) == [value], text


@pytest.mark.parametrize("text", NON_NUMERIC_TEXTS)
def test_non_numeric_text_is_rejected(text):
    with pytest.raises(InputError, match="is not a number"):
        parse_number(text)


def test_comma_before_three_digits_is_ambiguous_except_in_counts():
    assert parse_number("10,000", is_count=True) == parse_number("10.000", is_count=True) == 10_000
    assert parse_number("24.0", is_count=True) == 24
    with pytest.raises(InputError, match=r"could be 1250 or 1\.25"):
        parse_number("1,250")


@pytest.mark.parametrize(
    ("values", "spellings"),
    [
        (
            [0, 1, 2, 4, 8],
            ["0,1,2,4,8", "0, 1, 2, 4, 8,", "0 1 2 4 8", "(0;1;2;4;8)", "0,1,2, 4,8.0"],
        ),
        ([0.5, 1, 2], ["0.5,1,2", "0,5 1 2", "0,5;1;2", "[0.5 , 1 , 2]", "1/2\t1\n2", "0.5,1 2"]),
        ([60, 120, 240], ["60,120,240"]),
        ([12, 1, 4], ["12,1,4"]),
        ([0, 5], ["0,5"]),
        ([], ["", "[]"]),
    ],
)
def test_list_parsing_is_independent_of_separator(values, spellings):
    for text in spellings:
        assert parse_number_list(text) == values, text


@pytest.mark.parametrize(
    "text", ["0,5,1,2", "0,5, 1, 2", "1,1,5,2", "0.5, 60, 1,440", "60 1,440", "500,1,000"]
)
def test_ambiguous_list_is_rejected(text):
    with pytest.raises(InputError, match=r"two ways|could be"):
        parse_number_list(text)
