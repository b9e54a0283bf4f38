"""Questions answered in the page. The same HTML works on the static site and in JupyterLab.

Python writes out the notations that a number may have, and every reply with its range of values.
The script only applies them, so a page and a notebook give one verdict. Only a self-check also
accepts a per cent sign.
"""

import json
import re
from dataclasses import dataclass
from html import escape
from importlib.resources import files

from pkteach.number_parsing import NUMBER_PATTERNS
from pkteach.questions.judge import build_bands
from pkteach.questions.kinds import Choice, Numeric

_INLINE_MARKUP = re.compile(r"\$(?P<math>[^$]+)\$|`(?P<code>[^`]+)`|(?<![\w*])\*(?P<em>\w[^*$]*)\*")
_PERCENT_UNIT = re.compile(r"per ?cent(?!ile)|(?:\bin |\bas a |[(,] ?)%", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class SelfCheck:
    """Questions that a notebook shows as a form, and a terminal as their prompts."""

    questions: tuple[Numeric | Choice, ...]

    def __repr__(self) -> str:
        return "\n".join(
            f"{question_number}. {question.prompt}"
            for question_number, question in enumerate(self.questions, 1)
        )

    def _repr_html_(self) -> str:
        forms_html = "".join(
            _render_form(question_number, question)
            for question_number, question in enumerate(self.questions, 1)
        )
        css_text, javascript_text = (
            (files(__package__) / f"selfcheck.{file_extension}").read_text(encoding="utf-8")
            for file_extension in ("css", "js")
        )
        return (
            f'<div class="pk-self-check" data-notations="{escape(json.dumps(NUMBER_PATTERNS))}">'
            f"<style>{css_text}</style>{forms_html}"
            "<noscript><p>Checking an answer needs JavaScript.</p></noscript>"
            f"<script>{javascript_text}</script></div>"
        )


def self_check(*questions: Numeric | Choice) -> SelfCheck:
    """Ask questions in the page.

    Args:
        *questions: Their text may hold ``$math$``, code and emphasis.

    Returns:
        An object that a notebook shows as a form.

    Examples:
        >>> self_check(Numeric("What is a quarter?", answer=0.25, tolerance=0.001))
        1. What is a quarter?
    """
    return SelfCheck(questions)


def _render_form(number: int, question: Numeric | Choice) -> str:
    input_fields_html, feedback_html, solution_html = (
        _render_numeric_parts(question)
        if isinstance(question, Numeric)
        else _render_choice_parts(question)
    )
    return (
        '<form class="pk-question"><fieldset>'
        f"<legend><b>Question {number}.</b> {_render_inline_markup(question.prompt)}</legend>"
        f'{input_fields_html}<button type="submit">Check</button></fieldset>'
        f'<div role="status">{feedback_html}</div>'
        f"<details><summary>Show the answer</summary><p>{solution_html}</p></details></form>"
    )


def _render_numeric_parts(question: Numeric) -> tuple[str, str, str]:
    explanation_html = _render_inline_markup(question.explanation)
    feedback_paragraphs = [
        _render_reply(
            band.verdict.passed,
            _format_range_attributes(band.low, band.high),
            explanation_html if band.verdict.passed else _render_inline_markup(band.verdict.hint),
        )
        for band in build_bands(question)
    ]
    feedback_paragraphs += [
        '<p hidden data-case="unread">Type one number, such as 0.25, 1/4, 25% or 2.5e-1.</p>',
        '<p hidden data-case="ambiguous">Your answer was read as <b></b>.</p>',
    ]
    # "2.4%" is 0.024. Where the prompt may be asking for a percentage, it can also be 2.4.
    percent_divisors = [1, 100] if _PERCENT_UNIT.search(question.prompt) else [100]
    input_field_html = (
        '<label>Your answer <input name="answer" size="8" autocomplete="off" '
        f'data-percent-divisors="{percent_divisors}"></label>'
    )
    return (
        input_field_html,
        "".join(feedback_paragraphs),
        f"<b>{question.answer:.4g}.</b> {explanation_html}",
    )


def _render_choice_parts(question: Choice) -> tuple[str, str, str]:
    radio_buttons_html, feedback_html = (
        "",
        '<p hidden data-case="unread">Choose an answer first.</p>',
    )
    for option_index, option in enumerate(question.options):
        radio_buttons_html += (
            f'<label class="pk-option"><input type="radio" name="answer" value="{option_index}">'
            f"<span>{_render_inline_markup(option.text)}</span></label>"
        )
        feedback_html += _render_reply(
            option.correct,
            _format_range_attributes(option_index, option_index),
            _render_inline_markup(option.feedback),
        )
    correct_option = next(option for option in question.options if option.correct)
    return (
        radio_buttons_html,
        feedback_html,
        f"<b>{_render_inline_markup(correct_option.text)}</b><br>{_render_inline_markup(correct_option.feedback)}",
    )


def _format_range_attributes(low: float, high: float) -> str:
    # json.dumps writes Infinity, which JavaScript's Number parses.
    return f'data-low="{json.dumps(float(low))}" data-high="{json.dumps(float(high))}"'


def _render_reply(is_correct: bool, range_attributes: str, feedback_html: str) -> str:
    css_class, verdict = ("pk-right", "Correct.") if is_correct else ("pk-wrong", "Not yet.")
    return f'<p hidden class="{css_class}" {range_attributes}><b>{verdict}</b> {feedback_html}</p>'


def _render_inline_markup(text: str) -> str:
    def render_match(match: re.Match[str]) -> str:
        markup_group_name = str(match.lastgroup)
        if markup_group_name == "math":
            return rf'<span class="math">\({match[markup_group_name]}\)</span>'
        return f"<{markup_group_name}>{match[markup_group_name]}</{markup_group_name}>"

    return _INLINE_MARKUP.sub(render_match, escape(text, quote=False))
