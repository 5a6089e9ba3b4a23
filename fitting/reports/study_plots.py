"""Figures of a group, a comparison and a recovery."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from scipy import special

from .plots import COLOURS, draw_check, grid, literal, panels_of

_MOST_PANELS = 24
_RANK_BINS = 10


def _scale(panel: Any, values: Any, *axes: str) -> None:
    """A log scale for positive values that span more than a factor of 30."""
    if np.min(values) > 0 and np.max(values) > 30 * np.min(values):
        for axis in axes:
            panel.set(**{f"{axis}scale": "log"})
            getattr(panel, f"{axis}axis").set_major_formatter(StrMethodFormatter("{x:g}"))
            getattr(panel, f"{axis}axis").set_minor_formatter(NullFormatter())


def comparison(table: pd.DataFrame, scores: pd.DataFrame, criterion: str) -> Figure:
    figure, panels = grid(3, 3, (3.8, 1.2 + 0.42 * len(table)))
    place, gap = np.arange(len(table)), scores[table.index].sub(scores[table.index[0]], axis=0)
    panels[0].errorbar(
        table["difference"], place, xerr=table["se"].fillna(0), fmt="o", color=COLOURS[0]
    )
    jitter = np.linspace(-0.2, 0.2, len(gap) + 2)[1:-1, None]
    panels[1].plot(
        gap.to_numpy().ravel(), (place + jitter).ravel(), ".", color=COLOURS[0], alpha=0.6
    )
    panels[2].barh(place, table["protected_exceedance"], 0.6, color=COLOURS[0])
    panels[2].axvline(1 / len(table), color="0.6", ls=":", lw=1)
    panels[2].set_xlim(0, 1)
    labels = (f"summed {criterion.upper()} difference ± SE (nats)", "each subject's difference",
              "protected exceedance probability")  # fmt: skip
    for panel, label in zip(panels, labels, strict=True):
        panel.set(xlabel=label, ylim=(len(table) - 0.5, -0.5), yticks=place, yticklabels=[])
    for panel in panels[:2]:
        panel.axvline(0, color="0.6", ls=":", lw=1)
    panels[0].set_yticklabels([literal(name, 34) for name in table.index])
    return figure


def parameters(table: pd.DataFrame) -> Figure:
    """A panel per parameter: each subject's median and 95% interval, by condition."""
    table = table.copy()
    table[["name", "condition"]] = table["parameter"].str.extract(r"(?s)^(\w+)\[?(.*?)\]?$")
    if "subject" not in table:
        # A member's label starts with the grouping, as in "subject=s01, difficulty=2".
        parts = table["condition"].str.extract(r"(?s)^\w+=(.*?)(?:, (\w+=.*))?$").fillna("")
        table[["subject", "condition"]] = parts
    names, groups = list(dict.fromkeys(table["subject"])), table.groupby("name", sort=False)
    figure, panels = grid(len(groups), 2, (5.4, 2.7))
    for panel, (name, own) in zip(panels, groups, strict=True):
        conditions = list(dict.fromkeys(own["condition"]))[: len(COLOURS)]
        for number, condition in enumerate(conditions):
            rows = own[own["condition"] == condition]
            x = rows["subject"].map(names.index) + 0.7 * ((number + 0.5) / len(conditions) - 0.5)
            panel.vlines(x, rows["lower_95"], rows["upper_95"], color=COLOURS[number], lw=1)
            panel.plot(
                x, rows["median"], "o", color=COLOURS[number], ms=3.5, label=literal(condition)
            )
        _scale(panel, own["median"], "y")
        every = -(-len(names) // 24)
        labels = [literal(name) for name in names[::every]]
        panel.set_xticks(range(0, len(names), every), labels, rotation=90 * (len(names) > 8))
        panel.set(ylabel=literal(name), xlim=(-0.6, len(names) - 0.4))
        if len(conditions) > 1:
            panel.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def subjects(table: pd.DataFrame) -> Figure:
    """The first of a model's checks, a panel per subject."""
    first = table.groupby(panels_of(table), sort=False).ngroup() == 0
    groups = table[first].groupby("subject", sort=False)
    figure, panels = grid(len(groups), 4, (2.75, 2.3))
    for panel, (subject, own) in zip(panels, groups, strict=True):
        draw_check(panel, own, legend=False)
        panel.set_title(literal(subject), fontsize="medium")
    handles, labels = panels[0].get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside upper center", ncols=8, frameon=False)
    return figure


def _by_parameter(table: pd.DataFrame, size: tuple[float, float]) -> tuple[Figure, Any]:
    groups = list(table.groupby("parameter", sort=False))[:_MOST_PANELS]
    figure, panels = grid(len(groups), 4, size)
    for panel, (name, _) in zip(panels, groups, strict=True):
        panel.set_title(literal(name, 30), fontsize="medium")
    return figure, [(panel, own) for panel, (_, own) in zip(panels, groups, strict=True)]


def recovery(estimates: pd.DataFrame) -> Figure:
    figure, panels = _by_parameter(estimates, (2.75, 2.5))
    for panel, own in panels:
        ends = [own["truth"].min(), own["truth"].max()]
        panel.vlines(
            own["truth"], own["lower_95"], own["upper_95"], color=COLOURS[0], alpha=0.2, lw=1
        )
        panel.plot(own["truth"], own["median"], ".", color=COLOURS[0], ms=4)
        panel.plot(ends, ends, color="0.3", ls=":", lw=1)
        _scale(panel, own[["truth", "median"]].to_numpy(), "x", "y")
        panel.set(xlabel="true", ylabel="recovered")
    return figure


def ranks(table: pd.DataFrame) -> Figure:
    figure, panels = _by_parameter(table, (2.75, 1.9))
    for panel, own in panels:
        counts = np.arange(len(own) + 1)
        band = np.searchsorted(special.bdtr(counts, len(own), 1 / _RANK_BINS), [0.005, 0.995])
        panel.axhspan(*band, color="0.88", lw=0)
        panel.hist(
            own["rank"], _RANK_BINS, range=(0, 100), color=COLOURS[0], alpha=0.75, rwidth=0.9
        )
        panel.set(xlabel="rank of the truth", ylabel="data sets")
    return figure


def confusion(table: pd.DataFrame) -> Figure:
    figure, (panel,) = grid(1, 1, (3.4 + 0.6 * len(table), 2.4 + 0.5 * len(table)))
    panel.pcolormesh(table.to_numpy(), cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(table.to_numpy()):
        colour = "white" if share > 0.6 else "black"
        panel.text(column + 0.5, row + 0.5, f"{share:.2f}", ha="center", va="center", color=colour)
    labels, place = [literal(name, 22) for name in table.index], np.arange(len(table)) + 0.5
    panel.set_xticks(place, labels, rotation=40, ha="right")
    panel.set_yticks(place, labels)
    panel.set(xlabel="best model by LOO", ylabel="simulated from", ylim=(len(table), 0))
    return figure
