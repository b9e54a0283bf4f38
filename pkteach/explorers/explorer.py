"""The data classes that define an explorer: its frames, guiding questions and controls."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pkteach.errors import InputError
from pkteach.explorers.controls import Control

Spec = dict[str, Any]


@dataclass(frozen=True)
class Frame:
    """One chart, with its description and the code that reproduces it.

    Attributes:
        spec: The chart, as a Vega-Lite specification.
        text: The description, which is both displayed and used as alt text.
        code: The Python that reproduces it.
        draft: Whether it is a quick estimate, which a more precise frame follows.
        memory: State that is sent with the next request, as the value of a ``Memory`` control.
    """

    spec: Spec
    text: str
    code: str = ""
    draft: bool = False
    memory: str = ""


@dataclass(frozen=True)
class Guide:
    """A question that the reader answers by pressing a button.

    Attributes:
        question: The text of the question.
        preset: The button's label.
        settings: The control values that the button sets; the others return to their defaults.
        answer: Shown above the chart until the reader presses Reset or another preset.
    """

    question: str
    preset: str
    settings: Mapping[str, Any]
    answer: str = ""


@dataclass(frozen=True)
class Explorer:
    """Controls, and a pure function from their values to frames.

    Attributes:
        title: The heading.
        controls: The inputs that the reader can set.
        draw_frames: Takes ``width`` in pixels and the controls' values as keywords. It yields
            any drafts, then the final frame.
        guides: The questions under the chart.
    """

    title: str
    controls: tuple[Control, ...]
    draw_frames: Callable[..., Iterator[Frame]]
    guides: tuple[Guide, ...] = ()

    def parse_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Parse and validate every control's value, from ``settings`` or else its default.

        Args:
            settings: Values by control name, as numbers or as the text of a field or a link.

        Returns:
            The keywords for ``draw_frames``.

        Raises:
            InputError: If a name is unknown, or a control's value is invalid.

        Examples:
            >>> from pkteach.explorers import load
            >>> load("designer").parse_settings({"subjects_a": "10,000"})["subjects_a"]
            10000
        """
        control_names = [control.name for control in self.controls]
        if unknown_names := sorted(set(settings) - set(control_names)):
            raise InputError(
                f"There is no setting “{unknown_names[0][:40]}”. The settings are "
                f"{', '.join(control_names)}."
            )
        return {
            control.name: control.parse_value(settings.get(control.name, control.default))
            for control in self.controls
        }

    def iter_frames(self, settings: Mapping[str, Any], width: int) -> Iterator[Frame]:
        """Yield the drafts for ``settings``, if any, and then the final frame.

        Args:
            settings: As for ``parse_settings``.
            width: The available width, in pixels.

        Returns:
            An iterator, which computes each frame on demand.

        Raises:
            InputError: If the settings are invalid, or describe a study that cannot be fitted.

        Examples:
            >>> from pkteach.explorers import load
            >>> [frame.draft for frame in load("moments").iter_frames({"subjects": 20}, 640)]
            [True, False]
        """
        return self.draw_frames(width=width, **self.parse_settings(settings))
