"""Parse numbers and lists of numbers, with any common decimal mark and digit grouping."""

import math
import re

from pkteach.errors import InputError


def _build_number_pattern(integer_pattern: str, decimal_mark: str) -> str:
    """Build a regex that captures the signs, the integer part, the decimals and the exponent."""
    sign_pattern = r"(?:\+|([-\u2212]))?"
    mantissa_pattern = rf"(?=[.,]?[0-9])({integer_pattern})(?:{decimal_mark}([0-9]*))?"
    return rf"^{sign_pattern}{mantissa_pattern}(?:[eE]{sign_pattern}([0-9]+))?$"


def _build_grouped_digits_pattern(separator: str) -> str:
    return rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"


# The site's self-checks also use these patterns, so they must match the same text in JavaScript.
NUMBER_PATTERNS = (
    _build_number_pattern(_build_grouped_digits_pattern(","), r"\."),  # 6,400.5
    _build_number_pattern("[0-9]*", "[.,]"),  # 6400.5 and 6400,5
    _build_number_pattern(
        _build_grouped_digits_pattern(r"[ '_\u00a0\u2009\u2019\u202f]"), "[.,]"
    ),  # 6 400.5 and 6'400.5
    _build_number_pattern(
        _build_grouped_digits_pattern(r"\.") + r"(?=,)|[1-9][0-9]{0,2}(?:\.[0-9]{3}){2,}", ","
    ),  # 6.400,5
)


def parse_interpretations(text: str) -> list[float]:
    """List every finite value that ``text`` can denote, the most likely first.

    Args:
        text: A number or a fraction, with a decimal point or comma. Thousands may be grouped.

    Returns:
        No value if the text is not a number, and two if its comma is ambiguous.

    Examples:
        >>> tuple(map(parse_interpretations, ["0,12", "3/25", "6,400", "twelve"]))
        ([0.12], [0.12], [6400.0, 6.4], [])
    """
    numerator_text, slash, denominator_text = text.partition("/")
    divisors = _parse_decimal(denominator_text) if slash else [1.0]
    quotients = (
        numerator_value / denominator_value
        for numerator_value in _parse_decimal(numerator_text)
        for denominator_value in divisors
        if denominator_value
    )
    return list(dict.fromkeys(filter(math.isfinite, quotients)))


def _parse_decimal(text: str) -> list[float]:
    interpretations = []
    for pattern in NUMBER_PATTERNS:
        if match := re.match(pattern, text.strip()):
            minus_sign, integer_digits, fraction_digits, exponent_minus, exponent_digits = (
                match.groups("")
            )
            mantissa_text = f"0{re.sub('[^0-9]', '', integer_digits)}.{fraction_digits}"
            interpretations.append(
                float(
                    f"{minus_sign and '-'}{mantissa_text}"
                    f"e{exponent_minus and '-'}0{exponent_digits}"
                )
            )
    return interpretations


def parse_number(text: str, *, is_count: bool = False) -> float:
    """Parse ``text`` as one unambiguous number.

    Args:
        text: As for ``parse_interpretations``.
        is_count: Whether the number is a count. A count has no decimals, so ``10,000`` and
            ``10.000`` are both ten thousand. The caller still checks that the value is an integer.

    Returns:
        A finite number.

    Raises:
        InputError: If the text is not a number, or is ambiguous.

    Examples:
        >>> parse_number("0,5"), parse_number("1,234.5"), parse_number("10,000", is_count=True)
        (0.5, 1234.5, 10000.0)
    """
    text = text.strip()
    if is_count and re.fullmatch(_build_grouped_digits_pattern("[.,]"), text):
        return parse_number(re.sub("[.,]", "", text))
    interpretations = parse_interpretations(text)
    if not interpretations:
        raise InputError(f"{_quote_truncated(text)} is not a number")
    if len(interpretations) > 1:
        first_value_text, second = (
            f"{interpretation:.15g}" for interpretation in interpretations[:2]
        )
        raise InputError(
            f"{_quote_truncated(text)} could be {first_value_text} or {second}: type one of those"
        )
    return interpretations[0]


def parse_number_list(text: str) -> list[float]:
    """Parse a list of numbers, such as sampling times.

    Commas, semicolons or spaces separate them. A comma is a decimal mark where only semicolons
    or spaces do.

    Args:
        text: The list, with or without brackets.

    Returns:
        The numbers, in the order typed.

    Raises:
        InputError: If an item is not a number, or the commas are ambiguous.

    Examples:
        >>> parse_number_list("0,1,2,4,8")
        [0.0, 1.0, 2.0, 4.0, 8.0]
        >>> expected = parse_number_list("[0.5, 1, 2]")
        >>> expected == parse_number_list("0,5; 1; 2") == parse_number_list("0,5 1 2")
        True
    """
    text = text.strip().strip("[](){}").strip(",; ")
    tokens = [token for token in re.split(r"[;\s]+", text) if token]
    has_separator_commas = any(token != token.strip(",") for token in tokens)
    if len(tokens) > 1 and not has_separator_commas and all(map(parse_interpretations, tokens)):
        return [parse_number(token) for token in tokens]
    number_texts = [
        number_text for token in tokens for number_text in token.split(",") if number_text
    ]
    parsed_numbers = [parse_number(number_text) for number_text in number_texts]
    tokens_with_commas = [token.strip(",") for token in tokens if "," in token.strip(",")]
    if len(tokens) > 1:  # "0,5, 1" or "0.5, 60, 1,440"
        is_ambiguous = any(
            len(parse_interpretations(token)) > ("." in text) for token in tokens_with_commas
        )
    else:  # "0,5,1", which is ascending only if its 5 is a decimal
        consecutive_triples = zip(
            parsed_numbers, parsed_numbers[1:], parsed_numbers[2:], strict=False
        )
        is_ambiguous = "." not in text and any(
            first_number <= last_number < middle_number
            for first_number, middle_number, last_number in consecutive_triples
        )
    if is_ambiguous or (tokens_with_commas and re.search(r"[0-9],0[0-9]", text)):  # "500,1,000"
        raise InputError(
            f"the commas in {_quote_truncated(text)} can be read in two ways. "
            "Write the list with decimal points and no grouped thousands, as in 0.5, 1, 1440"
        )
    return parsed_numbers


def _quote_truncated(text: str) -> str:
    return f"“{text}”" if len(text) <= 40 else f"“{text[:40]}…”"
