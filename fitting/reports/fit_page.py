"""One self-contained HTML page about a fit."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..diagnostics import verdict
from ..regression.variables import labelled_draws
from ..storage.notes import in_words
from ..storage.record import Record
from . import pages, plots, study_plots

_MOST_PANELS = 24


def page(
    fit: Record, checks: pd.DataFrame, loo: pd.DataFrame, group: pd.DataFrame, members: pd.DataFrame
) -> str:
    """`group` and `members` are those rows of the summary."""
    drawn = labelled_draws(fit.idata["posterior"], "group").items()
    posterior = dict([pair for pair in drawn if np.isfinite(pair[1]).all()][:_MOST_PANELS])
    figures: dict[str, Figure] = {
        "checks": plots.checks(checks),
        "marginals": plots.marginals(posterior, labelled_draws(fit.idata["prior"], "group")),
        "traces": plots.traces(posterior, fit.idata["sample_stats"]["diverging"].to_numpy()),
    }
    if len(members):
        figures["members"] = study_plots.parameters(members.reset_index())
    outside = ~checks["observed"].between(checks["lower_95"], checks["upper_95"])
    return pages.render(
        "fit.html",
        fit=fit,
        notes=fit.notes,
        settings=in_words(fit.notes.settings),
        account=verdict.account(fit.notes),
        rows=group.to_dict("index"),
        members=members.to_dict("index"),
        outside=int(outside.sum()),
        points=len(checks),
        images={name: pages.raster(figure) for name, figure in figures.items()},
        loo=loo,
    )
