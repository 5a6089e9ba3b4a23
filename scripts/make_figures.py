"""Draw the figures in `docs/figures`."""

from pathlib import Path

import matplotlib

from observerzoo import data, fitting, models

FOLDER = Path(__file__).parents[1] / "docs" / "figures"

if __name__ == "__main__":
    matplotlib.rcParams.update({"svg.hashsalt": "observerzoo", "svg.fonttype": "none"})
    drawn = {name: maker() for name, maker in models.ZOO.items()}  # type: ignore[call-arg]
    for name, model in {**drawn, "seven-nodes": models.NETWORKS["seven-nodes"]}.items():
        models.graph(model).savefig(FOLDER / f"{name}.svg", metadata={"Date": None})  # type: ignore[arg-type]
    example = data.example()
    fit = fitting.fit(models.VisualSearch(**example.settings), example.trials, example.formulas)
    fit.plot_checks().savefig(FOLDER / "demo.png", dpi=90)
