"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import arviz_plots
import arviz_stats
import jinja2
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy import special

from . import plots
from .verdict import labelled_draws

if TYPE_CHECKING:
    from .results import Fit

_MOST_PANELS = 24


def page(fit: "Fit") -> str:
    table, checks = fit.summary(), fit.checks()
    posterior = dict(list(labelled_draws(fit.idata["posterior"]).items())[:_MOST_PANELS])
    prior = labelled_draws(fit.idata["prior"])
    outside = (checks["observed"] < checks["lower_95"]) | (checks["observed"] > checks["upper_95"])
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = _number
    return environment.from_string(template).render(
        fit=fit,
        notes=fit.notes,
        rows=list(table.itertuples()),
        outside=int(outside.sum()),
        points=len(checks),
        checks=_image(plots.checks(checks)),
        marginals=_image(plots.marginals(posterior, prior)),
        traces=_image(_traces(posterior, fit.idata)),
        loo=_loo(fit.idata),
        statistics=fit.idata["sample_stats"],
    )


def _number(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, unique=False, trim="k").rstrip(
        "."
    )


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _traces(posterior: dict[str, np.ndarray], tree: xr.DataTree) -> Figure:
    """ArviZ's trace plot, one panel per reported number."""
    named = {f"v{i}": (("chain", "draw"), draws) for i, draws in enumerate(posterior.values())}
    statistics = tree["sample_stats"].to_dataset()
    flat = xr.DataTree.from_dict(
        {"posterior": xr.Dataset(named, statistics.coords), "sample_stats": statistics}
    )
    columns = min(4, len(named))
    size = (2.75 * columns, 1.8 * -(-len(named) // columns))
    with plt.ioff():
        collection = arviz_plots.plot_trace(
            flat,
            backend="matplotlib",
            col_wrap=columns,
            visuals={"trace": {"linewidth": 0.4}, "xlabel": False},
            figure_kwargs={"figsize": size, "figsize_units": "inches", "layout": "constrained"},
        )
    for key, name in zip(named, posterior, strict=True):
        panel = collection.get_target(key, {})
        panel.set_title(plots.literal(name, 30), fontsize="medium")
        panel.tick_params(labelsize="medium")
    figure = collection.viz["figure"].item()
    plt.close(figure)
    return figure


def _loo(tree: xr.DataTree) -> Any:
    log_likelihood = (
        tree["log_likelihood"]["response"]
        .to_numpy()
        .reshape(-1, tree["observed_data"].sizes["trial"])
    )
    # ArviZ cannot smooth a trial whose least likely draws are all alike, and there is no need to.
    varied = np.quantile(log_likelihood, 0.01, axis=0) > log_likelihood.min(0) + 1e-12
    each = np.log(len(log_likelihood)) - special.logsumexp(-log_likelihood, axis=0)
    bad = 0
    if varied.any():
        groups = {
            "posterior": tree["posterior"].to_dataset(),
            "log_likelihood": tree["log_likelihood"].to_dataset().isel(trial=varied),
        }
        # The page reports the Pareto k values that ArviZ would warn about.
        with warnings.catch_warnings(action="ignore"):
            loo = arviz_stats.loo(xr.DataTree.from_dict(groups), pointwise=True)
        each[varied], bad = loo.elpd_i, int((loo.pareto_k > loo.good_k).sum())
    fitted = special.logsumexp(log_likelihood, axis=0) - np.log(len(log_likelihood))
    return {
        "elpd": each.sum(),
        "se": each.std() * np.sqrt(len(each)),
        "p": (fitted - each).sum(),
        "bad": bad,
    }
