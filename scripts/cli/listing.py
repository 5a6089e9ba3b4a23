"""Describe models in plain text, from the models themselves.

The zoo's text is kept in `zoo.txt`, so that listing it imports nothing. After changing a model, run
`python -m observerzoo.scripts.cli.listing`.
"""

import inspect
import textwrap
from pathlib import Path
from typing import Any

from ... import data, models
from ...models import compiling, parameters
from . import options


def zoo() -> str:
    networks = [f"  {name}: {_first_line(program)}" for name, program in models.NETWORKS.items()]
    shared = textwrap.fill(
        ", ".join(models.Observer.shared_options), 96, initial_indent="  ", subsequent_indent="  "
    )
    return "\n\n".join(
        [
            *map(describe, models.ZOO),
            f"Further settings, where they suit the response:\n{shared}",
            "\n".join(["Networks, for `observerzoo query`:", *networks]),
        ]
    )


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


@compiling.in_double
def describe(name: str) -> str:
    """Priors that scale with the stimuli are shown for the model's example."""
    model, _ = options.model_and_values(name, {})
    if isinstance(model, models.Joint):
        return "\n".join(_described(label, one) for label, one in model.observers.items())
    return _described(name, model)


def _described(name: str, model: Any) -> str:
    own = type(model) is models.Observer
    columns = [f"{s}_1, {s}_2, …" if items else s for s, items in model.stimulus_sites.items()]
    columns += [*model.response.columns, *(c for c, needed in model.covariates.items() if needed)]
    optional = ["subject", *model.column_defaults]
    scale = parameters.Scale(1.0)
    if name in models.ZOO:
        scale = model.scale(model.displays(data.example(name).trials))

    lines = [name if own else f"{name}: {_first_line(type(model))}"]
    if not own:
        lines.append("  settings    " + ", ".join(f"{k}={v}" for k, v in model.arguments.items()))
    lines.append(f"  columns     {', '.join(columns)}; optional: {', '.join(optional)}")
    lines.append(f"  parameters  with their priors for stimuli of scale {scale:.3g}")
    for key, parameter in model.parameters.items():
        prior = parameters.describe(parameters.scaled(key, parameter.prior, scale))
        lines.append(f"    {key:<13}{prior:<26}{parameter.about}")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("zoo.txt").write_text(zoo() + "\n", encoding="utf-8")
