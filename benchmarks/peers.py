"""Fit the same datasets with nlme, lme4 and statsmodels."""

import io
import subprocess
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

import pkteach as pk
from pkteach.array_types import Array
from pkteach.model.variances import MODELS


def fit_in_r(
    design: pk.Design, y: Array, candidates: Sequence[str] = (), script: str = "peers.R"
) -> pd.DataFrame:
    """Run ``script``, and return log-likelihood and CPU seconds by peer, dataset and candidate."""
    design_columns = {"id": design.subject, "time": design.time}
    long_form_frame = pd.concat(
        pd.DataFrame({"dataset": dataset_index, **design_columns, "y": observations})
        for dataset_index, observations in enumerate(y)
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        csv_path = Path(temporary_directory, "data.csv")
        long_form_frame.to_csv(csv_path, index=False)
        command = ["Rscript", str(Path(__file__).with_name(script)), str(csv_path), *candidates]
        return pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)))


def fit_in_statsmodels(design: pk.Design, y: Array, candidates: Sequence[str]) -> pd.DataFrame:
    """Fit by Powell's method, the only one reliable near the boundary. Return as ``fit_in_r``."""
    fixed_effects_matrix = np.column_stack([np.ones(design.time.size), design.time])
    brownian_factors = [
        np.tri(time_gaps.size) * np.sqrt(time_gaps)
        for time_gaps in np.split(design.gaps, design.first_sample_indices[1:])
    ]
    matrices_by_component = {
        "sigma2": brownian_factors,
        "tau2": [np.ones((len(brownian_factor), 1)) for brownian_factor in brownian_factors],
    }
    fit_records = []
    for dataset_index, observations in enumerate(y):
        for candidate_name in candidates:
            free_components = list(MODELS[candidate_name].components)
            component_design_matrices = [
                matrices_by_component[component] for component in free_components
            ]
            labels = [
                [
                    list(range(random_effects_matrix.shape[1]))
                    for random_effects_matrix in subject_matrices
                ]
                for subject_matrices in component_design_matrices
            ]
            start_time = time.process_time()
            with warnings.catch_warnings(action="ignore"):
                if free_components:
                    model = MixedLM(
                        observations,
                        fixed_effects_matrix,
                        design.subject,
                        exog_vc=VCSpec(free_components, labels, component_design_matrices),
                    )
                    loglik = model.fit(reml=False, method="powell").llf
                else:
                    loglik = OLS(observations, fixed_effects_matrix).fit().llf
            fit_records.append(
                (
                    "statsmodels",
                    dataset_index,
                    candidate_name,
                    loglik,
                    time.process_time() - start_time,
                )
            )
    return pd.DataFrame(fit_records, columns=["peer", "dataset", "candidate", "loglik", "seconds"])
