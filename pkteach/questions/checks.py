"""The book's four check questions, for its overview and the assignment ``moments``."""

from pkteach.model.moments import process_variance
from pkteach.questions.kinds import Choice, Mistake, Numeric, Option


def process_variance_mistakes(var_d: float, t1: float, t2: float, r2: float) -> tuple[Mistake, ...]:
    """List the common mistakes in deriving the process variance from the variance of a change.

    Args:
        var_d: The variance of the change in log concentration.
        t1: The time of the first sample, in hours.
        t2: The time of the second sample, in hours.
        r2: The variance of measurement error.

    Returns:
        A ``Mistake`` for each.

    Examples:
        >>> [round(m.value, 2) for m in process_variance_mistakes(0.28, 1, 3, 0.02)]
        [0.14, 0.13, 0.24, 0.08]
    """
    return (
        Mistake(
            "error forgotten",
            process_variance(var_d=var_d, t1=t1, t2=t2, r2=0),
            "You have put the whole variance of the change down to the process. "
            "What else differs between two samples from one subject?",
        ),
        Mistake(
            "error subtracted once",
            process_variance(var_d=var_d, t1=t1, t2=t2, r2=r2 / 2),
            "You have allowed for one measurement error. How many does a change contain?",
        ),
        Mistake(
            "interval ignored",
            process_variance(var_d=var_d, t1=0, t2=1, r2=r2),
            "That is what the process adds over the whole interval. "
            "The process variance is a rate, per unit of time.",
        ),
        Mistake(
            "time since dose",
            process_variance(var_d=var_d, t1=0, t2=t2, r2=r2),
            "You have used the time since the dose. "
            "Noise from before the first sample is in both samples, and cancels.",
        ),
    )


def check_questions() -> tuple[Numeric, Choice, Choice, Choice]:
    """Build the four check questions: one calculation, then three on the ideas behind it.

    Returns:
        The four questions, for ``self_check``.

    Examples:
        >>> print(f"{check_questions()[0].answer:.2f}")
        0.12
    """
    process_variance_inputs = {"var_d": 0.28, "t1": 1, "t2": 3, "r2": 0.02}
    calculation_question = Numeric(
        "Subjects are sampled at $t_1 = 1$ and $t_2 = 3$. The error variance is $r^2 = 0.02$, "
        "and the change between the samples has variance $0.28$. What is $\\sigma^2$?",
        answer=process_variance(**process_variance_inputs),
        tolerance=0.004,
        mistakes=process_variance_mistakes(**process_variance_inputs),
        explanation="The two errors account for 0.04 of the 0.28. "
        "The process built up the rest over two units of time.",
    )
    return calculation_question, _INTERCEPT_QUESTION, _SPURIOUS_NOISE_QUESTION, _BOUNDARY_QUESTION


_INTERCEPT_QUESTION = Choice(
    "However large $\\tau^2$ is, it adds nothing to the variance of a subject's change. Why?",
    (
        Option(
            "The intercepts have mean zero, so they average out over subjects.",
            "Measurement errors have mean zero too, yet they add variance. "
            "Write out one subject's change, term by term.",
        ),
        Option(
            "Both samples carry the same intercept, so subtraction removes it.",
            "Yes. The intercept shifts the whole profile, and a change does not see a shift.",
            correct=True,
        ),
        Option(
            "The intercept is independent of the process and of the errors.",
            "Independence lets variances add; it does not make one vanish. "
            "Write out one subject's change, term by term.",
        ),
        Option(
            "The intercept acts at the dose, and has decayed by the first sample.",
            "On the log scale nothing makes the intercept decay. Look at where time enters.",
        ),
    ),
)

_SPURIOUS_NOISE_QUESTION = Choice(
    "You simulate many datasets from a mixed-effects ODE, and fit all four candidates to each. "
    "Which result shows that your procedure is prone to find process noise that is not there?",
    (
        Option(
            "In one dataset, the mixed-effects SDE has the lowest AIC.",
            "Any rule picks wrongly now and then. What can one replicate say about how often?",
        ),
        Option(
            "The estimate of $\\sigma^2$ is above zero in about half of the datasets.",
            "That is what a sound estimator does when the truth is zero. "
            "An estimate above zero is not yet a selection.",
        ),
        Option(
            "The mixed-effects SDE never has a lower likelihood than the mixed-effects ODE.",
            "One contains the other, so that holds for any data at all.",
        ),
        Option(
            "Candidates with process noise win in a large share of the datasets.",
            "Yes. The truth has none, so each such win is false, and their share is the measure.",
            correct=True,
        ),
    ),
)

_BOUNDARY_QUESTION = Choice(
    "You test $\\sigma^2 = 0$ by a likelihood ratio. Why might $\\chi^2_1$ be the wrong reference?",
    (
        Option(
            "Zero is the edge of the values that a variance can take.",
            "Yes. The usual theory lets the estimate fall on either side of the null value. "
            "Here it cannot, and the statistic is often exactly zero.",
            correct=True,
        ),
        Option(
            "Models with and without process noise are not nested.",
            "Setting one parameter to zero turns the larger model into the smaller, so they are.",
        ),
        Option(
            "Repeated samples from the same subject are correlated.",
            "The marginal likelihood allows for that, and the subjects are independent.",
        ),
        Option(
            "The reference is a large-sample result, and studies are small.",
            "Here the trouble remains however many subjects there are.",
        ),
    ),
)
