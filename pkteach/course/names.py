"""Normalisation and comparison of names and IDs, whose spelling varies between systems."""

import re
import unicodedata


def normalise_text(text: str) -> str:
    """Return the letters and digits of ``text``, case-folded and without accents.

    Examples:
        >>> normalise_text("Numéro d'identification")
        'numerodidentification'
    """
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", text).casefold()
        if character.isalnum()
    )


def tokenize_name(*parts: str | None) -> frozenset[str]:
    """Split a name into an unordered set of normalised tokens.

    Args:
        *parts: A whole name, or its parts. A part that is not known is ``None``.

    Returns:
        Each token, normalised by `normalise_text`.

    Examples:
        >>> sorted(tokenize_name("O'One, Student-Middle", None))
        ['middle', 'oone', 'student']
    """
    tokens = re.split(r"[\s,_-]+", " ".join(filter(None, parts)))
    return frozenset(filter(None, map(normalise_text, tokens)))


def are_names_compatible(first_tokens: frozenset[str], second_tokens: frozenset[str]) -> bool:
    """Return whether one name's tokens are a subset of the other's.

    Examples:
        >>> are_names_compatible(tokenize_name("Student One"), tokenize_name("One, Student Middle"))
        True
        >>> are_names_compatible(tokenize_name("Student One"), tokenize_name("Student Two"))
        False
    """
    return first_tokens <= second_tokens or second_tokens <= first_tokens


def make_id_key(student_id: str) -> str:
    """Return an ID's comparison key, which ignores letter case and leading zeros.

    A spreadsheet or a typist may change either.

    Examples:
        >>> make_id_key("0011"), make_id_key("S0011")
        ('11', 's0011')
    """
    return (student_id.lstrip("0") or "0") if student_id.isdecimal() else student_id.casefold()
