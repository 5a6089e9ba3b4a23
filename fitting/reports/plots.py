"""Figures of a fit. They are plain Matplotlib figures that leave pyplot's state alone."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import ScalarFormatter

from ...data.figure import Figure
from ...models import views

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#999933")


def literal(text: Any, width: int = 38) -> str:
    """A user's label, wrapped, with no dollar sign read as mathematics."""
    return textwrap.fill(str(text), width).replace("$", r"\$")


def grid(count: int, most_columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    """`count` panels of `size` inches each."""
    columns = 2 if (count, most_columns) == (4, 3) else min(count, most_columns)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def panels_of(table: pd.DataFrame) -> list[str]:
    """The columns of a table of checks that tell its panels apart."""
    return [name for name in ("task", "statistic", "against") if name in table]


def checks(table: pd.DataFrame, rows: str | None = None) -> Figure:
    """The data as points, and the model's mean and 95% band. The column `rows` names each row."""
    groups = table.groupby([rows] * bool(rows) + panels_of(table), sort=False)
    across = len(groups) // table[rows].nunique() if rows else 3
    figure, panels = grid(len(groups), min(across, 4), (3.4, 2.9) if rows else (3.7, 3.3))
    for panel, (key, own) in zip(panels, groups, strict=True):
        draw_check(panel, own)
        if key[:-2]:
            title = ": ".join(filter(None, [*map(str, key[:-2]), panel.get_title() * (not rows)]))
            panel.set_title(literal(title), fontsize="medium")
    return figure


def draw_check(panel: Any, rows: pd.DataFrame, legend: bool = True) -> None:
    """One statistic against one variable."""
    statistic, against = rows[["statistic", "against"]].iloc[0]
    labels = (
        None
        if all(isinstance(x, int | float | np.number) for x in rows["x"])
        else sorted(set(rows["x"]), key=str)
    )
    for number, (series, curve) in enumerate(rows.groupby("series")):
        colour = COLOURS[number % len(COLOURS)]
        x = np.array([labels.index(v) for v in curve["x"]] if labels else curve["x"], float)
        if len(x) > 1 and not labels:
            panel.fill_between(
                x, curve["lower_95"], curve["upper_95"], color=colour, alpha=0.2, lw=0
            )
            panel.plot(x, curve["predicted"], color=colour, lw=1)
        else:
            panel.vlines(x, curve["lower_95"], curve["upper_95"], color=colour, alpha=0.25, lw=12)
        panel.plot(x, curve["observed"], "o", color=colour, ms=4.5, label=literal(series))
    if labels:
        panel.set_xticks(range(len(labels)), map(literal, labels))
        panel.set_xlim(-0.5, len(labels) - 0.5)
    elif rows["x"].nunique() <= 6 and against != views.CALIBRATION:
        ticks = sorted(set(rows["x"]))
        panel.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    if against == views.CALIBRATION:
        panel.plot([0, 1], [0, 1], color="0.6", ls=":", lw=1)
        panel.set_title("calibration", fontsize="medium")
    if "proportion" in statistic:
        panel.set_ylim(-0.03, 1.03)
    panel.set(xlabel=literal(against), ylabel=literal(statistic))
    if legend and rows["series"].any():
        panel.legend(frameon=False, fontsize="small", handletextpad=0.1, labelspacing=0.2)


def marginals(posterior: dict[str, np.ndarray], prior: dict[str, np.ndarray]) -> Figure:
    """Each parameter's posterior, over the part of its prior that lies nearby."""
    figure, panels = grid(len(posterior), 4, (2.75, 1.8))
    for panel, (name, draws) in zip(panels, posterior.items(), strict=True):
        low, high = np.quantile(draws, [0.001, 0.999])
        if wide := low > 0 and np.quantile(draws, 0.99) > 8 * np.median(draws):
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter(ScalarFormatter())
            panel.minorticks_off()
        for values, bins, style in (
            (draws, 25, {"fill": True, "color": COLOURS[0], "alpha": 0.75}),
            (prior[name], 5, {"color": "0.35", "baseline": None}),
        ):
            edges = np.geomspace(low, high, bins + 1) if wide else np.linspace(low, high, bins + 1)
            panel.stairs(np.histogram(values, edges)[0] * bins / values.size, edges, **style)
        panel.set_title(literal(name, 30), fontsize="medium")
        panel.spines["left"].set_visible(False)
        panel.set_yticks([])
    return figure


def traces(posterior: dict[str, np.ndarray], diverging: np.ndarray) -> Figure:
    """Each chain's draws, [chain, draw], with a tick at each divergence."""
    figure, panels = grid(len(posterior), 4, (2.75, 1.8))
    for panel, (name, draws) in zip(panels, posterior.items(), strict=True):
        panel.set_prop_cycle(color=COLOURS)
        panel.plot(draws.T, lw=0.4)
        panel.plot(np.nonzero(diverging)[1], draws[diverging], "k|")
        panel.set_title(literal(name, 30), fontsize="medium")
    return figure
