"""One self-contained HTML page about a fit."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from .. import verdict
from ..quantities import labelled_draws
from . import pages, plots, study_plots

if TYPE_CHECKING:
    from ..results import Fit

_MOST_PANELS = 24


def page(fit: "Fit") -> str:
    checks, loo = fit.checks(), fit.loo()
    posterior = dict(list(labelled_draws(fit.idata["posterior"], "group").items())[:_MOST_PANELS])
    figures: dict[str, Figure] = {
        "checks": plots.checks(checks),
        "marginals": plots.marginals(posterior, labelled_draws(fit.idata["prior"], "group")),
        "traces": plots.traces(posterior, fit.idata["sample_stats"]["diverging"].to_numpy()),
    }
    if members := fit.summary("member").to_dict("index"):
        figures["members"] = study_plots.parameters(fit)
    outside = ~checks["observed"].between(checks["lower_95"], checks["upper_95"])
    return pages.render(
        "fit.html",
        fit=fit,
        notes=fit.notes,
        account=verdict.account(fit.notes),
        rows=fit.summary("group").to_dict("index"),
        members=members,
        outside=int(outside.sum()),
        points=len(checks),
        images={name: pages.raster(figure) for name, figure in figures.items()},
        loo=loo,
    )
