"""What fits of simulated data show: bias, coverage, trade-offs, confusion and calibration."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.polynomial import legendre
from scipy import special

from ...models import settings
from ..display import Displayed, Part
from .rehearsal import LOG_LIKELIHOOD, RANKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ESTIMATE = ["truth", "lower_95", "lower_50", "median", "upper_50", "upper_95", "rank"]
_KEYS = ["source", "fitted", "dataset"]
_ORDERS = 4
_FEW = 50
_ALPHA = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Recovery(Displayed):
    """All of it is about simulated data. Estimates are posterior medians."""

    fits: pd.DataFrame
    """A row per fit: the `source` model, the `fitted` one, the data set, and how it went."""
    estimates: pd.DataFrame
    """A row per parameter of each fit of a model to its own data."""
    priors: dict[str, dict[str, str]]
    """Each model's, as one would type them."""
    from_prior: bool
    people: str = ""
    """A sentence on how the design's subjects were told apart."""

    @classmethod
    def of(
        cls, records: list[dict[str, Any]], priors: dict[str, dict[str, str]], from_prior: bool
    ) -> Recovery:
        models = list(priors)

        def order(record: dict[str, Any]) -> tuple[int, ...]:
            return models.index(record["source"]), models.index(record["fitted"]), record["dataset"]

        records = sorted(records, key=order)
        rows = [
            (record["source"], label, record["dataset"], *values)
            for record in records
            if record["source"] == record["fitted"]
            for label, values in record.get("parameters", {}).items()
        ]
        columns = [*_KEYS, "converged", "loo", "aic", "bic", "likelihood_rank", "failure"]
        estimates = pd.DataFrame(rows, columns=["model", "parameter", "dataset", *_ESTIMATE])
        return cls(pd.DataFrame(records).reindex(columns=columns), estimates, priors, from_prior)

    def parameters(self) -> pd.DataFrame:
        """Bias and error in natural units, and how often intervals hold the truth."""
        rows = {}
        for key, own in self.estimates.groupby(["model", "parameter"], sort=False):
            truth, error = own["truth"], own["median"] - own["truth"]
            rows[key] = {
                "datasets": len(own),
                "bias": error.mean(),
                "bias_se": error.sem(),
                "rmse": np.sqrt(np.mean(error**2)),
                "rank_correlation": own[["truth", "median"]].corr("spearman").iloc[0, 1],
                "coverage_50": truth.between(own["lower_50"], own["upper_50"]).mean(),
                "coverage_95": truth.between(own["lower_95"], own["upper_95"]).mean(),
            }
        return _indexed(rows, "model", "parameter")

    def trade_offs(self) -> pd.DataFrame:
        """The rank correlation between two parameters' errors, strongest first within a model."""
        rows, table = dict[Any, dict[str, Any]](), self.estimates
        # In units of each interval, so that data sets with large values do not decide.
        error = (table["median"] - table["truth"]) / (table["upper_95"] - table["lower_95"])
        for model, own in table.assign(error=error).groupby("model", sort=False):
            wide = own.pivot(index="dataset", columns="parameter", values="error")
            matrix = wide[own["parameter"].unique()[:40]].corr("spearman").fillna(0)
            pairs = {(model, *p): matrix.loc[p] for p in itertools.combinations(matrix, 2)}
            rows |= {
                k: {"correlation": pairs[k]} for k in sorted(pairs, key=lambda k: -abs(pairs[k]))
            }
        return _indexed(rows, "model", "parameter", "with")

    def confusion(self, criterion: str = "loo") -> pd.DataFrame:
        """The share of each source's data sets (rows) that each model (columns) wins."""
        settings.one_of("criterion", criterion, "loo", "aic", "bic")
        scores = self.fits.pivot(index=["source", "dataset"], columns="fitted", values=criterion)
        if (scores := scores.dropna()).empty:
            raise ValueError(f"No data set has a {criterion} score from two or more models.")
        wins = scores.eq(scores.max(axis=1), axis=0)
        shares = wins.div(wins.sum(axis=1), axis=0).groupby("source").mean()
        return shares.reindex(index=list(self.priors), columns=list(self.priors))

    def ranks(self) -> pd.DataFrame:
        """The truth's rank among 99 posterior draws, for each parameter and the log-likelihood."""
        if not self.from_prior:
            raise ValueError("Calibration needs truths from the prior. Leave `truth` out.")
        own = self.fits[self.fits["source"] == self.fits["fitted"]].dropna(subset="likelihood_rank")
        own = own.assign(model=own["source"], parameter=LOG_LIKELIHOOD, rank=own["likelihood_rank"])
        return pd.concat(
            [t[["model", "parameter", "dataset", "rank"]] for t in (self.estimates, own)]
        )

    def calibration(self) -> pd.DataFrame:
        """Simulation-based calibration: a right posterior gives uniform ranks.

        The test is Neyman's smooth one, on four Legendre moments. `uniform` holds a model's tests
        to a joint false-alarm rate of 1%.
        """
        rows = {}
        for key, own in self.ranks().groupby(["model", "parameter"], sort=False):
            rows[key] = {"datasets": len(own), "p_value": _p_value(own["rank"].to_numpy(float))}
        table = _indexed(rows, "model", "parameter").reindex(columns=["datasets", "p_value"])
        tests = table.groupby("model")["p_value"].transform("size")
        return table.assign(uniform=table["p_value"] > _ALPHA / tests)

    @property
    def problems(self) -> list[str]:
        """Fits that failed or should not be trusted, and ranks that are not uniform."""
        found, failures = [], self.fits["failure"].dropna()
        if len(failures):
            found.append(f"{len(failures)} fit(s) of simulated data failed: {failures.iloc[0]}")
        if bad := int(self.fits["converged"].eq(False).sum()):
            found.append(
                f"{bad} of {len(self.fits)} fits of simulated data should not be trusted. They are"
                " counted all the same, since leaving them out would flatter the design."
            )
        if self.from_prior and len(uneven := self.calibration().query("not uniform")):
            names = ", ".join(f"{label} of {model}" for model, label in uneven.index[:5])
            found.append(f"The ranks are not uniform for {names}: those posteriors are off.")
        return found

    def tables(self) -> dict[str, pd.DataFrame]:
        found = {"recovery": self.parameters(), "trade_offs": self.trade_offs()}
        if self.fits["loo"].notna().any():
            found["confusion"] = self.confusion()
        if self.from_prior:
            found["calibration"] = self.calibration()
        return found | {"simulated_fits": self.fits, "simulated_estimates": self.estimates}

    def figures(self) -> dict[str, Figure]:
        from ..reports import study_plots  # Matplotlib is slow to import

        found = {}
        if self.fits["loo"].notna().any():
            found["confusion"] = study_plots.confusion(self.confusion())
        for model, own in self.estimates.groupby("model", sort=False):
            found[f"recovery {model}"] = study_plots.recovery(own)
            if self.from_prior:
                ranks = self.ranks()
                found[f"calibration {model}"] = study_plots.ranks(ranks[ranks["model"] == model])
        return found

    def _parts(self) -> list[Part]:
        shown = ("recovery", "confusion", "calibration")
        return [
            *(table for name, table in self.tables().items() if name in shown),
            *self.problems,
            *filter(None, [self.people]),
        ]


def _p_value(ranks: np.ndarray) -> float:
    def unevenness(ranks: np.ndarray) -> np.ndarray:
        moments = legendre.legvander(2 * (ranks + 0.5) / RANKS - 1, _ORDERS).mean(-2)[..., 1:]
        return ranks.shape[-1] * moments**2 @ (2 * np.arange(1, _ORDERS + 1) + 1)

    p = special.chdtrc(_ORDERS, found := unevenness(ranks))
    if len(ranks) < _FEW:
        # The χ² tail is too thin for few data sets.
        chance = np.random.default_rng(0).integers(RANKS, size=(10_000, len(ranks)))
        p = max(p, np.mean(unevenness(chance) >= found))
    return float(p)


def _indexed(rows: dict[Any, dict[str, Any]], *names: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=names))
