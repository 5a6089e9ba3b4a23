"""Draw the figures in `docs/figures`."""

import contextlib
import os
import re
from pathlib import Path

import matplotlib

from observerzoo import data, fitting, models

FOLDER = Path(__file__).parents[1] / "docs" / "figures"

if __name__ == "__main__":
    matplotlib.rcParams.update({"svg.hashsalt": "observerzoo", "svg.fonttype": "none"})
    os.environ["SOURCE_DATE_EPOCH"] = "0"
    walk = (FOLDER.parent / "lecture.md").read_text(encoding="utf-8")
    with contextlib.chdir(FOLDER):
        exec("\n".join(re.findall(r"```python\n(.*?)```", walk, re.DOTALL)), {})
    drawn = {name: maker() for name, maker in models.ZOO.items()}  # type: ignore[call-arg]
    for name, model in {**drawn, "seven-nodes": models.NETWORKS["seven-nodes"]}.items():
        models.graph(model).savefig(FOLDER / f"{name}.svg", metadata={"Date": None})  # type: ignore[arg-type]
    example = data.example()
    fit = fitting.fit(models.VisualSearch(**example.settings), example.trials, example.formulas)
    fit.plot_checks().savefig(FOLDER / "demo.png", dpi=90)
