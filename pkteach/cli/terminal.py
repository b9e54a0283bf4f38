"""Printing of untrusted text to a terminal."""


def print_sanitised(line: str) -> None:
    """Print a line, with ``?`` for each unprintable character.

    File names, IDs and error messages come from students, and could contain terminal control codes.
    """
    print("".join(character if character.isprintable() else "?" for character in line))
