"""Each student's own numbers, derived from the course, the assignment and the student's ID."""

import hashlib
import unicodedata
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

Numbers = SimpleNamespace
Draw = Callable[[np.random.RandomState], dict[str, Any]]


def normalise_id(student_id: object) -> str:
    """Normalise the letter case, surrounding whitespace and Unicode form of a student ID.

    Examples:
        >>> normalise_id(" S1042 ")
        's1042'
    """
    return unicodedata.normalize("NFKC", str(student_id)).strip().casefold()


def draw_personal_numbers(
    draw: Draw | None, course: str, assignment: str, student_id: object
) -> Numbers:
    """Draw one student's numbers, which are the same on every machine.

    Args:
        draw: A function from a random state to a dict of numbers, or None for no numbers.
        course: The course's ID.
        assignment: The assignment's name.
        student_id: The ID that the student typed.

    Returns:
        What ``draw`` returned, as attributes.

    Examples:
        >>> draw_personal_numbers(lambda rng: {"n": rng.randint(5, 6)}, "pk101", "moments", "s1").n
        5
    """
    seed_text = ascii((course, assignment, normalise_id(student_id)))
    seed = np.frombuffer(hashlib.sha256(seed_text.encode()).digest(), dtype="<u4")
    # numpy freezes the stream of RandomState, but not of Generator, and the student's numpy
    # need not be the instructor's.
    drawn_values_by_name = draw(np.random.RandomState(seed)) if draw else {}
    return Numbers(**drawn_values_by_name)
