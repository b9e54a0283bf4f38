"""The result of ``compare``."""

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape

from pkteach.comparison.interpretation import interpret_ranking
from pkteach.comparison.verdict import build_verdict, diagnose_winner, select_overall_winner
from pkteach.diagnostics import Diagnosis
from pkteach.fitting.population.result import PopulationFit
from pkteach.fitting.result import Fit
from pkteach.inference.process_noise import ProcessNoiseTest, run_process_noise_test
from pkteach.inference.ranking import Ranking
from pkteach.model.variances import LABELS
from pkteach.tables import Table, wrap_paragraph


@dataclass(frozen=True, repr=False)
class Comparison(Ranking):
    """The candidates' fits to one dataset, and what they show.

    Attributes:
        fits: each candidate's ``Fit``, by name.
        best: the name that the criterion chose; ``None`` if a fit failed, since the failed
            candidate might have won.
        criterion: the selection criterion.
        held_out: each candidate's held-out log score, if that was the criterion. Higher is better.
        data: the dataset that was fitted.
        notes: which rows were read or excluded, and how the mean was chosen.
        mean_was_chosen: whether the mean was ``"auto"``.

    Examples:
        >>> import pkteach as pk
        >>> result = pk.compare(pk.data.load("theophylline"))
        >>> result.verdict[0][:34]
        'No evidence of process noise (σ² ='
    """

    notes: tuple[str, ...]
    mean_was_chosen: bool
    precomputed_test: ProcessNoiseTest | None

    @property
    def mean(self) -> str:
        """The name of the mean that the candidates with a common curve were given."""
        return self.fitter.mean.name

    @cached_property
    def process_noise(self) -> ProcessNoiseTest:
        """The test of σ² = 0 against the population model, whatever was ranked.

        Its ``pvalue`` is ``None`` if it cannot be tested, and ``reason`` then says why.
        """
        return self.precomputed_test or run_process_noise_test(self.data, self.fitter.r2)

    @property
    def has_verdict(self) -> bool:
        """Whether the verdict is shown. The four alone, on simulated data, need none."""
        return self.precomputed_test is not None or self.data.draws is None

    @cached_property
    def winner(self) -> Fit | None:
        """The best fit, or a population model that was not ranked but has a lower AIC."""
        return select_overall_winner(self, self.process_noise)

    @cached_property
    def diagnosis(self) -> Diagnosis | str:
        """The checks of the ``winner``, or why there are none. A large study is subsampled."""
        return diagnose_winner(self.winner)

    @cached_property
    def verdict(self) -> tuple[str, ...]:
        """Whether there is process noise, which model is best, and whether it passes its checks.

        Any ``notes`` of ``process_noise`` follow.
        """
        return build_verdict(self, self.process_noise, self.winner, self.diagnosis)

    @cached_property
    def reading(self) -> tuple[str, ...]:
        """What else the ranking shows and what it cannot decide, in plain sentences."""
        return interpret_ranking(self, self.mean_was_chosen, self.has_verdict)

    @property
    def population_fit(self) -> PopulationFit | None:
        """The better population model, which gives CL, V and half-life, if a curve fits."""
        if isinstance(self.winner, PopulationFit):
            return self.winner
        process_noise_test = self.process_noise
        return (
            None
            if process_noise_test.pvalue is None
            else min(process_noise_test.fits.values(), key=lambda fit: fit.aic)
        )

    def table(self) -> Table:
        """Tabulate the scores, with any notes on the data and the ``reading``."""
        scores_table = self.scores()
        if not self.notes and not self.has_verdict:
            return scores_table
        notes = list(scores_table.notes)
        for note_group in self.notes, [f"• {sentence}" for sentence in self.reading]:
            if note_group:
                notes += ["", *note_group]
        return replace(scores_table, notes=notes)

    def parameter_table(self) -> Table | None:
        """Tabulate ``population_fit``, with a warning if the verdict rejects its model."""
        if self.population_fit is None:
            return None
        population_table = self.population_fit.table()
        if self.process_noise.pvalue is None:
            note = (
                "Do not rely on these values: the verdict found fault with this population model."
            )
        elif self.process_noise.excluded:
            note = f"Unlike the verdict's figures, these include {self.process_noise.excluded}."
        elif self.winner and self.winner is not self.population_fit:
            note = (
                f"These values are those of the better population model. The "
                f"{LABELS[self.winner.candidate]} ranks higher, but only a population model "
                "estimates how CL and V vary between subjects."
            )
        else:
            return population_table
        return replace(population_table, notes=[note, *population_table.notes])

    def _build_tables(self) -> list[Table]:
        population_table = self.parameter_table() if self.has_verdict else None
        return [self.table()] if population_table is None else [population_table, self.table()]

    def __repr__(self) -> str:
        table_texts = [repr(table) for table in self._build_tables()]
        if not self.has_verdict:
            return table_texts[0]
        verdict_lines = [
            "Verdict",
            *(wrap_paragraph(f"• {sentence}", "  ") for sentence in self.verdict),
        ]
        return "\n\n".join(["\n".join(verdict_lines), *table_texts])

    def _repr_html_(self) -> str:
        tables_html = "".join(table._repr_html_() for table in self._build_tables())
        if not self.has_verdict:
            return tables_html
        verdict_items_html = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.verdict)
        return (
            '<div class="pk-verdict tex2jax_ignore mathjax_ignore">'
            f"<p><strong>Verdict</strong></p><ul>{verdict_items_html}</ul></div>{tables_html}"
        )
