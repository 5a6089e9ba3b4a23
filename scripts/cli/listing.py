"""Describe models in plain text, from the models themselves.

The zoo's text is kept in `zoo.txt`, so that listing it imports nothing. After changing a model, run
`python -m observerzoo.scripts.cli.listing`.
"""

import inspect
import textwrap
from pathlib import Path

from ... import data, models
from ...fitting.candidates import OBSERVER_OPTIONS
from ...models.compiling import in_double
from ...models.parameters import Scale, scaled
from ...models.parameters import describe as describe_prior
from . import options


def zoo() -> str:
    networks = [f"  {name}: {_first_line(program)}" for name, program in models.NETWORKS.items()]
    shared = textwrap.fill(
        ", ".join(OBSERVER_OPTIONS), 96, initial_indent="  ", subsequent_indent="  "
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


@in_double
def describe(name: str) -> str:
    """Priors that scale with the stimuli are shown for the model's example."""
    model, _ = options.model_and_values(name, {})
    definition, own = model.definition, type(model) is models.Observer
    sites = definition.setup.world.program.sites(definition.example())
    columns = [f"{s}_1, {s}_2, …" if sites[s].shape else s for s in definition.setup.world.stimulus]
    columns += ["response", *["confidence"] * bool(model.coding.ratings)]
    columns += [column for column, required in definition.columns.items() if required]
    optional = ["subject", *definition.defaults]
    scale = Scale(1.0)
    if name in models.ZOO:
        scale = model.scale(model.displays(data.example(name).trials))

    lines = [name if own else f"{name}: {_first_line(type(model))}"]
    if not own:
        lines.append("  settings    " + ", ".join(f"{k}={v}" for k, v in model.arguments.items()))
    lines.append(f"  columns     {', '.join(columns)}; optional: {', '.join(optional)}")
    lines.append(f"  parameters  with their priors for stimuli of scale {scale:.3g}")
    for key, parameter in model.parameters.items():
        prior = describe_prior(scaled(key, parameter.prior, scale))
        lines.append(f"    {key:<13}{prior:<26}{parameter.about}")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("zoo.txt").write_text(zoo() + "\n", encoding="utf-8")
