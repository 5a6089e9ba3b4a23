"""A cumulative Gaussian with one lapse rate for each subject, by psignifit: TRIALS.csv OUT."""

import sys
from pathlib import Path

import pandas as pd
import psignifit

estimates = {}
for subject, trials in pd.read_csv(sys.argv[1]).groupby("subject"):
    counts = trials.groupby("stimulus")["response"].agg(["sum", "size"]).reset_index().to_numpy()
    result = psignifit.psignifit(counts, sigmoid="norm", experiment_type="equal asymptote")
    estimates[subject] = result.parameter_estimate
pd.DataFrame(estimates).T.to_csv(Path(sys.argv[2]) / "estimates.csv")
