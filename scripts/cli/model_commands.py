"""Commands that ask a model, and need no responses."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import arguments as a
from .reading import Reading, read, with_options

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


@app.command()
@with_options
def predict(
    model: Annotated[str, typer.Argument(help="A model, or a saved fit.")],
    files: a.Files,
    sets: a.Sets,
    own: a.Own,
    reading: Reading,
) -> None:
    """Print the trials as CSV, with the probability of each response."""
    saved, given = not a.is_model(model) and a.is_saved_fit(model), a.values("--set", sets)
    if not saved:
        a.check_model(model)
    trials = read(files, reading)
    from . import options

    if saved:
        found = options.saved(model, own).predict(trials, **given)
    else:
        observer, values = options.model_and_values(model, given)
        found = observer.predict(trials, **values)
    print_table(found, trials)


@app.command()
@with_options
def simulate(
    model: a.Model,
    sets: a.Sets,
    reading: Reading,
    files: Annotated[list[str] | None, typer.Argument(help="Trials to respond to.")] = None,
    trials: Annotated[
        int, typer.Option(help="How many, without a file.", min=1, max=2_000_000)
    ] = 500,
    set_size: Annotated[str, typer.Option(help="Set sizes to mix, such as 2,4,8.")] = "",
    seed: a.Seed = 0,
) -> None:
    """Print a simulated experiment as CSV."""
    typed = a.check_model(model), a.values("--set", sets)
    import numpy as np
    import pandas as pd

    design: pd.DataFrame | int = trials
    if files:
        design = read(files, reading)
    elif set_size:
        design = pd.DataFrame({"set_size": np.resize(a.value(set_size), trials)})
    from . import options

    observer, values = options.model_and_values(*typed)
    print_table(observer.simulate(design, seed, **values), design if files else None)


@app.command(name="models")
def list_models(model: Annotated[str, typer.Argument(help="Only this one.")] = "") -> None:
    """List the zoo: each model's settings, parameters, priors and columns."""
    if not model:
        typer.echo("\n\n".join(a.zoo().values()), nl=False)
    elif a.check_model(model) in a.zoo():
        typer.echo(a.zoo()[model])
    else:
        from . import listing

        typer.echo(listing.describe(model))


@app.command()
def query(
    network: Annotated[
        str, typer.Argument(help="A network of the zoo, a TOML, JSON or BIF file, or file.py:name.")
    ],
    node: Annotated[str, typer.Argument(help="The node to ask about.")],
    given: Annotated[list[str], a.repeatable("--given", "NODE=VALUE", "Evidence.")],
    sets: a.Sets,
) -> None:
    """Print the exact posterior over one node of a discrete network, as CSV."""
    evidence, settings = a.assignments("--given", given), a.values("--set", sets)
    import pandas as pd

    from ...models import networks
    from . import options

    values, chances = networks.query(options.network(network, settings), node, evidence, settings)
    print_table(pd.DataFrame(zip(values, chances, strict=True), columns=[node, "probability"]))


@app.command()
def graph(
    model: Annotated[str, typer.Argument(help="A model or a network.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.", dir_okay=False)],
    sets: a.Sets,
    overwrite: a.Overwrite = False,
) -> None:
    """Draw a generative model's graph."""
    a.claim_file(out, overwrite)
    given = a.values("--set", sets)
    from ... import models
    from . import options

    if options.is_network(model):
        figure = models.graph(options.network(model, given), **given)
    else:
        if isinstance(found := options.model_and_values(model, given)[0], models.Joint):
            raise ValueError("A joint model has a graph for each task. Name one task's model.")
        figure = models.graph(found)  # type: ignore[arg-type]
    figure.savefig(out, dpi=150)


def print_table(
    table: pd.DataFrame, source: pd.DataFrame | None = None, each_trial: bool = True
) -> None:
    """`source` has the trials that were read for it."""
    from ...data import people
    from ...fitting.storage.disk import as_csv

    if source is not None:
        typer.echo(people.account(source), err=True)
        if each_trial and (left_out := len(source) - len(table)):
            typer.echo(
                f"{left_out} row(s) with no stimulus and no response were left out.", err=True
            )
    # As UTF-8, for a Windows pipe's own encoding would lose labels.
    text = as_csv(table)
    typer.echo(text.removeprefix("\ufeff") if sys.stdout.isatty() else text.encode(), nl=False)
