"""The explorers' controls. Each parses and validates its own value, which may come from a URL.

A control's ``name`` is the keyword that the explorer's function receives. Controls that share a
``group`` are shown together under that heading.
"""

from dataclasses import KW_ONLY, dataclass

from pkteach.errors import InputError
from pkteach.number_parsing import parse_interpretations, parse_number, parse_number_list


@dataclass(frozen=True)
class _BaseControl:
    name: str
    label: str
    _: KW_ONLY
    group: str = ""

    @property
    def full_label(self) -> str:
        return f"{self.group}: {self.label}" if self.group else self.label

    def _make_input_error(self, requirement: str, raw_value: object) -> InputError:
        value_excerpt = str(raw_value) if len(str(raw_value)) <= 40 else f"{str(raw_value)[:40]}…"
        return InputError(f"{self.full_label} must be {requirement}, not “{value_excerpt}”.")

    def _parse_option(self, raw_value: object, label_by_option: dict[str, str]) -> str:
        if str(raw_value) not in label_by_option:
            raise self._make_input_error(f"one of {', '.join(label_by_option)}", raw_value)
        return str(raw_value)

    def _parse_number(
        self, raw_value: object, min_value: float, high: float, is_integer: bool
    ) -> float:
        requirement = (
            f"{'a whole number' if is_integer else 'a number'} from {min_value:,g} to {high:,g}"
        )
        if not parse_interpretations(str(raw_value)):
            raise self._make_input_error(requirement, raw_value)
        try:
            parsed_number = parse_number(str(raw_value), is_count=is_integer)
        except InputError as error:
            raise InputError(f"{self.full_label}: {error}.") from None
        if not min_value <= parsed_number <= high or (
            is_integer and not parsed_number.is_integer()
        ):
            raise self._make_input_error(requirement, raw_value)
        return int(parsed_number) if is_integer else parsed_number


@dataclass(frozen=True)
class Slider(_BaseControl):
    """A number from ``low`` to ``high``. An integer ``step`` gives integers.

    The handle moves by ``step``, but a typed value may lie between two steps. If the chart is
    sensitive only to small values, ``coarse_stops`` lists the handle's values from where the
    steps end, up to ``high``.

    Examples:
        >>> Slider("tau2", "τ²", default=0.1, low=0.0, high=1.0, step=0.05).parse_value("0,31")
        0.31
    """

    default: float
    low: float
    high: float
    step: float
    coarse_stops: tuple[float, ...] = ()

    def parse_value(self, raw_value: object) -> float:
        """Parse ``raw_value`` as a number, and check its range."""
        return self._parse_number(
            raw_value, self.low, self.high, is_integer=isinstance(self.step, int)
        )

    def list_stops(self) -> list[float]:
        """List the value at each position of the handle, in ascending order.

        Examples:
            >>> Slider("n", "N", 2, 0, 50, 1, coarse_stops=(3, 10, 50)).list_stops()
            [0, 1, 2, 3, 10, 50]
        """
        coarse_stops = self.coarse_stops or (self.high,)
        step_count = round((coarse_stops[0] - self.low) / self.step)
        fine_stops = (round(self.low + index * self.step, 10) for index in range(step_count))
        return [*fine_stops, *coarse_stops]


@dataclass(frozen=True)
class Number(_BaseControl):
    """A text field for a number from ``low`` to ``high``. An integer ``default`` gives integers.

    Examples:
        >>> Number("subjects", "Subjects", default=16, low=2, high=10_000).parse_value("10,000")
        10000
    """

    default: float
    low: float
    high: float

    def parse_value(self, raw_value: object) -> float:
        """Parse ``raw_value`` as a number, and check its range."""
        return self._parse_number(
            raw_value, self.low, self.high, is_integer=isinstance(self.default, int)
        )


@dataclass(frozen=True)
class Times(_BaseControl):
    """A text field for 2 to ``max_count`` sampling times, from 0 to ``max_time`` hours.

    Examples:
        >>> Times("times", "Sampling times (h)", default="1, 2").parse_value("0,1,2,4")
        [0.0, 1.0, 2.0, 4.0]
    """

    default: str
    max_count: int = 24
    max_time: float = 10_000

    def parse_value(self, raw_value: object) -> list[float]:
        """Parse ``raw_value`` as a sorted list of times, and check their range and count."""
        try:
            times = parse_number_list(str(raw_value))
        except InputError as error:
            raise InputError(f"{self.full_label}: {error}.") from None
        if not all(0 <= time <= self.max_time for time in times):
            raise self._make_input_error(
                f"numbers from 0 to {self.max_time:,g}, as in 0.5, 1, 2", raw_value
            )
        if not 2 <= len(times) <= self.max_count:
            raise self._make_input_error(f"a list of 2 to {self.max_count} times", raw_value)
        return sorted(times)


@dataclass(frozen=True)
class Pick(_BaseControl):
    """Radio buttons or a dropdown for one key of ``options``, which maps keys to labels."""

    default: str
    options: dict[str, str]
    is_dropdown: bool = False

    def parse_value(self, raw_value: object) -> str:
        """Return ``raw_value`` as a key of ``options``, or raise ``InputError``."""
        return self._parse_option(raw_value, self.options)


@dataclass(frozen=True)
class Guess(_BaseControl):
    """A button for each of ``options``. The value is None until the first press, which is final."""

    options: dict[str, str]
    default: None = None

    def parse_value(self, raw_value: object) -> str | None:
        """Return ``raw_value`` as None or a key of ``options``, or raise ``InputError``."""
        return None if raw_value is None else self._parse_option(raw_value, self.options)


@dataclass(frozen=True)
class Counter(_BaseControl):
    """A button that increments an integer, such as a seed or a round number.

    If ``after`` names a ``Guess``, the button is locked until that has a value, and then clears it.
    """

    default: int = 1
    after: str = ""

    def parse_value(self, raw_value: object) -> float:
        """Parse ``raw_value`` as an integer from 0 to 999,999."""
        return self._parse_number(raw_value, 0, 999_999, is_integer=True)


@dataclass(frozen=True)
class Memory(_BaseControl):
    """A hidden control with the last frame's ``memory``, so a pure function can keep a score."""

    label: str = "The score"
    default: str = ""

    def parse_value(self, raw_value: object) -> str:
        """Return ``raw_value`` as a string, which may have at most 1,000 characters."""
        if len(str(raw_value)) > 1000:
            raise self._make_input_error("at most 1,000 characters", raw_value)
        return str(raw_value)


Control = Slider | Number | Times | Pick | Guess | Counter | Memory
