"""The `observerzoo` command. Heavy imports wait until a command needs them, so help is quick."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

    from ..models import Observer

BAD_INPUT, UNTRUSTWORTHY = 2, 3

app = typer.Typer(
    help="Fit Bayesian observer models to trials from perception experiments.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[str, typer.Argument(help="A model of the zoo, or path/to/file.py:name.")]
File = Annotated[
    Path, typer.Argument(help="A table with one row per trial.", exists=True, dir_okay=False)
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)]
Sets = Annotated[
    list[str],
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        default_factory=list,
        show_default=False,
        help="A setting, or a parameter's value. Repeatable.",
    ),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.", min=0)]
Report = Annotated[bool, typer.Option(help="Write report.html.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results already there.")]


@app.command()
def demo(
    model: Annotated[str, typer.Argument(help="Whose example to fit.")] = "visual-search",
    out: Out = Path("results/demo"),
    seed: Seed = 0,
    report: Report = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit a simulated subject, and show the estimates beside the truth."""
    from .. import data, models

    example = data.example(model)
    typer.echo(f"Fitting simulated data: {example.about}.")
    observer = models.ZOO[model](**example.settings)
    _fit(
        observer,
        example.trials,
        out,
        report,
        overwrite,
        example.truth,
        formulas=example.formulas,
        seed=seed,
    )


@app.command()
def fit(
    model: Model,
    file: File,
    out: Out,
    sets: Sets,
    formula: Annotated[
        list[str],
        typer.Option(
            default_factory=list,
            show_default=False,
            help='Such as "sigma ~ 0 + C(set_size)". Repeatable.',
        ),
    ],
    prior: Annotated[
        list[str],
        typer.Option(
            default_factory=list,
            show_default=False,
            metavar="NAME=PRIOR",
            help='Such as "sigma=LogNormal(1, 0.5)". Repeatable.',
        ),
    ],
    seed: Seed = 0,
    max_draws: Annotated[int, typer.Option(help="The cap on draws per chain.", min=20)] = 5000,
    report: Report = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit a model to each subject's responses. Exits with 3 if a fit should not be trusted."""
    from .. import data
    from . import options

    trials = data.read_trials(file, line_numbers=True)
    observer, fixed = options.model_and_values(model, sets)
    chosen = {"formulas": formula, "priors": options.priors(prior), "fixed": fixed}
    _fit(observer, trials, out, report, overwrite, None, seed=seed, max_draws=max_draws, **chosen)


def _fit(
    model: "Observer",
    trials: "pd.DataFrame",
    out: Path,
    report: bool,
    overwrite: bool,
    truth: dict[str, float] | None,
    **arguments: Any,
) -> None:
    from .. import fitting
    from ..fitting import entry, results, storage

    subjects = list(entry.subjects(trials))
    pending = fitting.fit_each(model, trials, **arguments)
    folders = storage.subject_folders(out, subjects) if len(subjects) > 1 else {subjects[0]: out}
    for folder in (out, *folders.values()):
        storage.claim(folder, overwrite)
    fits = fitting.Fits()
    for subject, result in pending:
        fits[subject] = result
        result.save(folders[subject], report, overwrite)
        table = result.summary().drop(columns="median")
        if truth is not None:
            table.insert(0, "true", table.index.map(truth))
        if len(subjects) > 1:
            storage.write_table(out / storage.SUMMARY, fits.summary().reset_index())
            typer.echo(f"\nSubject {subject}")
        typer.echo(f"\n{results.as_text(table)}\n\n{result.verdict}")
        if missed := result.notes.missed_trials:
            typer.echo(f"{missed} trial(s) without a response were left out.")
        typer.echo(f"Saved in {folders[subject]}" + f": open {storage.REPORT}." * report)
    if not fits.converged:
        raise typer.Exit(UNTRUSTWORTHY)


@app.command()
def predict(model: Model, file: File, sets: Sets) -> None:
    """Print the trials as CSV, with the probability of each response."""
    from .. import data
    from . import options

    trials = data.read_trials(file, line_numbers=True)
    observer, values = options.model_and_values(model, sets)
    _print(observer.predict(trials, **values))


@app.command()
def simulate(
    model: Model,
    sets: Sets,
    file: Annotated[
        Path | None, typer.Argument(help="Trials to respond to.", exists=True, dir_okay=False)
    ] = None,
    trials: Annotated[
        int, typer.Option(help="How many, without a file.", min=1, max=2_000_000)
    ] = 500,
    set_size: Annotated[str, typer.Option(help="Set sizes to mix, such as 2,4,8.")] = "",
    seed: Seed = 0,
) -> None:
    """Print a simulated experiment as CSV."""
    import numpy as np
    import pandas as pd

    from .. import data
    from . import options

    observer, values = options.model_and_values(model, sets)
    design: pd.DataFrame | int = trials
    if file is not None:
        design = data.read_trials(file, line_numbers=True)
    elif set_size:
        design = pd.DataFrame({"set_size": np.resize(options.value(set_size), trials)})
    _print(observer.simulate(design, seed, **values))


@app.command(name="models")
def list_models(model: Annotated[str, typer.Argument(help="Only this one.")] = "") -> None:
    """List the zoo: each model's settings, parameters, priors and columns."""
    from . import listing

    typer.echo(listing.describe(model) if model else listing.zoo())


@app.command()
def query(
    network: Annotated[
        str, typer.Argument(help="A network of the zoo, a TOML or JSON file, or file.py:name.")
    ],
    node: Annotated[str, typer.Argument(help="The node to ask about.")],
    given: Annotated[
        list[str],
        typer.Option(
            metavar="NODE=VALUE",
            default_factory=list,
            show_default=False,
            help="Evidence. Repeatable.",
        ),
    ],
    sets: Sets,
) -> None:
    """Print the exact posterior over one node of a discrete network, as CSV."""
    import pandas as pd

    from ..models.inference import elimination
    from . import options

    evidence, settings = options.values("--given", given), options.values("--set", sets)
    values, chances = elimination.query(options.network(network), node, evidence, settings)
    _print(pd.DataFrame(zip(values, chances, strict=True), columns=[node, "probability"]))


@app.command()
def graph(
    model: Annotated[str, typer.Argument(help="A model or a network.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.", dir_okay=False)],
    sets: Sets,
    overwrite: Overwrite = False,
) -> None:
    """Draw a generative model's graph."""
    from .. import models
    from . import options

    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another name, or add --overwrite.")
    if options.is_network(model):
        figure = models.graph(options.network(model), **options.values("--set", sets))
    else:
        figure = models.graph(options.model_and_values(model, sets)[0])
    figure.savefig(out, dpi=150)


def _print(table: "pd.DataFrame") -> None:
    from ..fitting.storage import as_csv

    sys.stdout.write(as_csv(table))


def main() -> None:
    # Tracing makes millions of objects that live on; scanning them again and again costs seconds.
    gc.set_threshold(200_000, 50, 100)
    try:
        app()
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()
