"""A fit's summary table, and whether it can be trusted, in plain words."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..history import clauses
from ..regression.variables import labelled_draws
from ..storage.notes import Notes
from ..storage.record import Record
from .convergence import LEAST_ESS, MOST_R_HAT, Diagnostics

if TYPE_CHECKING:
    import xarray as xr

_MOST_FINDINGS = 8


def summary(tree: xr.DataTree) -> pd.DataFrame:
    return summarize(labelled_draws(tree["posterior"]))


def summarize(named: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A row for each label's draws, [chain, draw]."""
    draws = np.stack(list(named.values()), axis=-1)
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=(0, 1))
    table = {"mean": draws.mean((0, 1)), "sd": draws.std((0, 1), ddof=1), "median": median}
    table |= {"lower_95": low, "upper_95": high, **Diagnostics.of(draws)._asdict()}
    return pd.DataFrame(table, index=pd.Index(named, name="parameter"))


def problems(table: pd.DataFrame, diverging: np.ndarray, notes: Notes) -> list[str]:
    """Every reason not to trust the fit, each with its likely remedy."""
    found = []
    longer = "Allow more draws (max_draws), fix a parameter, or narrow its prior."
    r_hat = table["r_hat"].fillna(np.inf)
    if r_hat.max() > MOST_R_HAT:
        found.append(
            f"The chains disagree about {r_hat.idxmax()}: R-hat is {r_hat.max():.3f}, above"
            f" {MOST_R_HAT}. {longer}"
        )
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    if ess.min() < LEAST_ESS:
        found.append(
            f"There are too few effective draws of {ess.idxmin()}: {ess.min():.0f}, below"
            f" {LEAST_ESS}. {longer}"
        )
    if divergences := int(diverging.sum()):
        found.append(
            f"{divergences} transition(s) diverged even with small steps, so part of the posterior"
            " may be missing. Two parameters may trade off: fix one, or narrow a prior."
        )
    if notes.error_matters:
        found.append(
            "The likelihood did not settle at the finest resolution: its error varies by"
            f" {notes.log_likelihood_distortion:.2g} over the posterior. Narrow the priors that"
            " allow extreme noise levels, and leave the lapse rate free."
        )
    if not notes.simulation_agrees:
        found.append(
            "The likelihood differs from direct simulation of the program, or the observer's"
            " posterior from a brute-force one. Simplify the program until they agree."
        )
    if notes.unresolved_trials:
        found.append(
            f"{notes.unresolved_trials} response(s) are all but impossible for this observer, too"
            " improbable to compute. Leave the lapse rate free, or check the response coding."
        )
    return found


def sentence(tree: xr.DataTree, table: pd.DataFrame, found: list[str]) -> str:
    notes = Notes.read(tree)
    if found:
        return " ".join(["Do not trust this fit.", *found, *account(notes)])
    chains, draws = tree["sample_stats"]["diverging"].shape
    ess = table[["ess_bulk", "ess_tail"]].to_numpy().min()
    never = notes.history is not None and not any(one.divergences for one in notes.history)
    first = (
        f"The fit converged. {chains} chains of {draws} draws agree (R-hat at most"
        f" {table['r_hat'].max():.3f}), give at least {ess:.0f} effective draws of every parameter,"
        f" and {'never diverged after warm-up' if never else 'hold no divergence'}."
    )
    return " ".join([first, *account(notes)])


def account(notes: Notes) -> list[str]:
    """How the draws came about, in sentences. None if the first run gave them as they are."""
    found = []
    if notes.history is None:
        found.append("The version that made this fit did not record whether it discarded any runs.")
    elif notes.history:
        found.append(f"On the way, {'; '.join(clauses(notes.history))}.")
    if notes.corrected:
        found.append(
            "The draws were proposed by an emulator and resampled by the exact likelihood, with"
            f" weights that were {notes.weight_efficiency:.0%} efficient."
        )
    elif notes.emulated:
        found.append(
            "Its draws and log-likelihoods are an emulator's, not corrected by the exact"
            " likelihood: fit again to correct them."
        )
    return found


def remarks(fit: Record, unconstrained: pd.DataFrame) -> list[str]:
    """What else a reader of the summary should know, a paragraph each."""
    findings = [" ".join(row) for row in unconstrained.to_numpy()]
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        findings[_MOST_FINDINGS:] = [f"unconstrained() and the report list {more} more."]
    found = ["\n".join(findings)] * bool(findings)
    if fit.notes.modes > 1:
        found.append(
            f"The posterior has {fit.notes.modes} modes, so a mean may lie between them, and p_loo"
            " may be far above the number of parameters. See the report's histograms."
        )
    if missed := fit.notes.missed_trials:
        found.append(f"{missed} trial(s) without a response were left out.")
    if labelled_draws(fit.idata["posterior"], "offset"):
        own = "Long arrays are left out here. The full summary has them."
        group = "These are the group's values. The full summary has each member's too."
        found.append(own if fit.notes.program else group)
    return found
