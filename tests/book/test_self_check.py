"""The self-check's script, in a page that holds nothing else."""

import pytest

from pkteach.questions import Choice, Mistake, Numeric, Option, check_questions, self_check
from pkteach.questions.judge import judge_answer
from pkteach.questions.verdict import Evidence
from tests.test_number_parsing import NON_NUMERIC_TEXTS, SPELLINGS_BY_VALUE

QUESTIONS = self_check(
    Numeric("Is a < b?", 0.12, 0.002, (Mistake("once", 0.13, "Two errors."),), "Halve it."),
    Numeric("A negative one?", -0.5, 0.01),
    Choice("Which?", (Option("No", "Look again."), Option("<b>Yes</b>", "Just so.", correct=True))),
)


@pytest.fixture(scope="module")
def forms(browser):
    page = browser.new_page()
    page.set_content(QUESTIONS._repr_html_())
    return page.locator("form")


def submit_answer(form, answer):
    form.get_by_label("Your answer").fill(answer)
    assert form.get_by_role("status").inner_text() == ""
    form.get_by_label("Your answer").press("Enter")
    return form.get_by_role("status").inner_text()


def test_equivalent_number_formats_are_accepted(forms):
    for answer in ["0.12", ".12", "0,12", "3/25", "1.2e-1", " 3 / 25 ", "1,2E-1", "0.122"]:
        assert submit_answer(forms.first, answer) == "Correct. Halve it.", answer
    assert submit_answer(forms.nth(1), "\N{MINUS SIGN}1/2").startswith("Correct.")


def test_known_mistake_shows_specific_hint(forms):
    assert submit_answer(forms.first, "0.13") == "Not yet. Two errors."
    assert submit_answer(forms.first, "0.123").startswith("Not yet. That is not right")


def test_non_numeric_answer_prompts_for_number(forms):
    for answer in ["", "twelve", "1/0", "1/2/3", "0.12 0.13", "0x10", "3/"]:
        assert submit_answer(forms.first, answer).startswith("Type one number"), answer


def test_ambiguous_comma_is_parsed_to_match_answer(browser):
    page = browser.new_page()
    page.set_content(self_check(Numeric("R?", 6400, 20), Numeric("t?", 6.4, 0.02))._repr_html_())
    replicates_form, hours_form = page.locator("form").all()
    assert submit_answer(replicates_form, "6,400") == "Correct.\n\nYour answer was read as 6400."
    assert submit_answer(hours_form, "6,400") == "Correct.\n\nYour answer was read as 6.4."
    assert submit_answer(replicates_form, "6.400").startswith("Not yet.")


def test_percentage_is_read_in_unit_of_question(browser):
    page = browser.new_page()
    questions = (
        Numeric("How often does a 5% test reject?", 0.024, 0.002, (Mistake("χ²", 0.048, "Half."),)),
        Numeric("What is the CV, in per cent?", 30, 0.5),
    )
    page.set_content(self_check(*questions)._repr_html_())
    proportion_form, percentage_form = page.locator("form").all()
    for answer in ["2.4%", "2,4 % ", "2.4 per cent", "0.024"]:
        assert submit_answer(proportion_form, answer) == "Correct.", answer
    assert submit_answer(proportion_form, "4.8%") == "Not yet. Half."
    assert submit_answer(proportion_form, "0.024%").startswith("Not yet.")
    for answer in ["%", "2.4%%", "%2.4%"]:
        assert submit_answer(proportion_form, answer).startswith("Type one number"), answer
    assert submit_answer(percentage_form, "30%").startswith("Correct.")


def test_javascript_verdict_matches_python_verdict(browser):
    questions = [
        check_questions()[0],
        *(Numeric("?", value, 0.001) for value in SPELLINGS_BY_VALUE),
    ]
    answer_texts = [text for texts in SPELLINGS_BY_VALUE.values() for text in texts]
    answer_texts += [text for text in NON_NUMERIC_TEXTS[1:] if "%" not in text]
    answer_texts += ["0.2445", "6,400", "12", *(f"{n / 2000:.4f}" for n in range(140, 520))]
    page = browser.new_page()
    page.set_content(self_check(*questions)._repr_html_())
    submit_script = """(form, typed) => typed.map((text) => {
        form.elements.answer.value = text;
        form.requestSubmit();
        return form.querySelector("[role=status] > p:not([hidden])").textContent;
    })"""
    for question, form in zip(questions, page.locator("form").all(), strict=True):
        for text, feedback_text in zip(
            answer_texts, form.evaluate(submit_script, answer_texts), strict=True
        ):
            verdict = judge_answer(question, Evidence("", [text], []))
            if verdict.mistake == "not a number":
                assert feedback_text.startswith("Type one number"), text
            else:
                expected_prefix = "Correct." if verdict.passed else f"Not yet. {verdict.hint}"
                assert feedback_text.startswith(expected_prefix), text


def test_choice_options_show_escaped_feedback(forms):
    form, feedback = forms.last, []
    for option in (None, "No", "<b>Yes</b>"):
        if option:
            form.get_by_label(option).check()
        form.get_by_role("button").click()
        feedback.append(form.get_by_role("status").inner_text())
    assert feedback == ["Choose an answer first.", "Not yet. Look again.", "Correct. Just so."]
