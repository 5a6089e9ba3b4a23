"""Commands that run many fits: comparison, recovery, and a whole study from a file."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import arguments as a
from .model_commands import print_table
from .reading import Reading, read, with_options

if TYPE_CHECKING:
    from ...fitting import Candidate, Study

app = typer.Typer()


@app.command()
@with_options
def compare(
    what: Annotated[
        list[str],
        typer.Argument(metavar="MODEL... FILE...", help="Models, then trials; or only saved fits."),
    ],
    out: a.Out,
    sets: a.Sets,
    factors: a.Factors,
    formulas: a.Formulas,
    priors: a.Priors,
    quantities: a.Quantities,
    own: a.Own,
    reading: Reading,
    seed: a.Seed = 0,
    max_draws: a.MaxDraws = 5000,
    workers: a.Workers = None,
    scheduler: a.Scheduler = None,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit rival models to every subject and compare them, or compare saved fits."""
    if all(not a.is_model(one) and a.is_saved_fit(one) for one in what):
        _finish(_of_saved(what, own, out, report, overwrite), out, report)
        return
    names, files = _split(what)
    trials = read(files, reading)
    candidates = _rivals(names, sets, formulas, priors, factors, quantities)
    if len(candidates) < 2:
        raise ValueError("Give two or more models, or cross some with --factor NAME=A,B.")
    where = {"workers": workers, "scheduler": scheduler, "report": report, "overwrite": overwrite}
    _study(candidates, trials, out, seed=seed, max_draws=max_draws, **where)


@app.command()
@with_options
def recover(
    what: Annotated[
        list[str],
        typer.Argument(metavar="MODEL... FILE...", help="Models, then the design's trials."),
    ],
    out: a.Out,
    sets: a.Sets,
    factors: a.Factors,
    formulas: a.Formulas,
    priors: a.Priors,
    reading: Reading,
    datasets: Annotated[int, typer.Option(help="How many from each model.", min=1)] = 200,
    fitted: Annotated[
        bool, typer.Option("--fitted", help="Take true parameters from fits, not from the priors.")
    ] = False,
    seed: a.Seed = 0,
    max_draws: a.MaxDraws = 5000,
    workers: a.Workers = None,
    scheduler: a.Scheduler = None,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Simulate experiments on your design: parameter recovery, model recovery and calibration."""
    names, files = _split(what)
    trials = read(files, reading)
    candidates = _rivals(names, sets, formulas, priors, factors)
    how: dict[str, Any] = {
        "workers": workers,
        "scheduler": scheduler,
        "seed": seed,
        "max_draws": max_draws,
    }
    if fitted:
        _study(
            candidates, trials, out, recovery=datasets, report=report, overwrite=overwrite, **how
        )
        return
    from ... import fitting
    from ...fitting.studies import study_folder

    study_folder.claim(out, overwrite)
    recovery = fitting.recover(candidates, trials, datasets, out=out, **how)
    found = fitting.Study(candidates, {}, recovery=recovery)
    found.save(out, report)
    _finish(found, out, report)


@app.command()
@with_options
def maximize(
    what: Annotated[
        list[str], typer.Argument(metavar="MODEL... FILE...", help="Models, then trials.")
    ],
    sets: a.Sets,
    factors: a.Factors,
    formulas: a.Formulas,
    priors: a.Priors,
    quantities: a.Quantities,
    reading: Reading,
    posterior: Annotated[
        bool, typer.Option("--posterior", help="Use the priors too (MAP).")
    ] = False,
    starts: Annotated[int, typer.Option(help="Random starts.", min=0, max=1000)] = 20,
    seed: a.Seed = 0,
) -> None:
    """Print maximum-likelihood estimates with AIC and BIC as CSV. It runs no MCMC."""
    names, files = _split(what)
    trials = read(files, reading)
    candidates = _rivals(names, sets, formulas, priors, factors, quantities)
    from ... import fitting

    with warnings.catch_warnings(record=True, action="always", category=fitting.FitWarning) as said:
        table = fitting.maximize(candidates, trials, posterior=posterior, starts=starts, seed=seed)
    print_table(table.reset_index(), source=trials, each_trial=False)
    if problems := [str(one.message) for one in said if one.category is fitting.FitWarning]:
        typer.echo("\n".join(problems), err=True)
        raise typer.Exit(a.UNTRUSTWORTHY)


@app.command()
def study(
    file: Annotated[Path, typer.Argument(help="The study, in TOML.", exists=True, dir_okay=False)],
    out: Annotated[
        Path | None,
        typer.Option(help="In place of the file's own folder for results.", file_okay=False),
    ] = None,
    workers: a.Workers = None,
    scheduler: a.Scheduler = None,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Run the data, models and checks in one file. Run it again to resume."""
    from . import study_file

    plan = study_file.read(file)
    where = {"workers": workers, "scheduler": scheduler, "report": report, "overwrite": overwrite}
    _study(plan.candidates, plan.trials, out or plan.out, **plan.options, **where)


def _split(what: list[str]) -> tuple[list[str], list[str]]:
    count = next((i for i, one in enumerate(what) if not a.is_model(one)), len(what))
    a.check_model(what[0])
    if count == len(what):
        raise ValueError("Give the files of trials after the models.")
    return [a.check_model(name) for name in what[:count]], what[count:]


def _rivals(
    names: list[str],
    sets: list[str],
    formulas: list[str],
    priors: list[str],
    factors: list[str],
    quantities: Sequence[str] = (),
) -> dict[str, Candidate]:
    levels = {
        name: {level: a.value(level) for level in map(str.strip, re.split(r",(?![^()]*\))", text))}
        for name, text in a.assignments("--factor", factors).items()
    }
    typed = a.values("--set", sets), formulas, a.assignments("--prior", priors), levels
    derived = a.assignments("--quantity", list(quantities))
    from . import options

    return options.merged({name: options.rivals(name, *typed, derived) for name in names})


def _of_saved(paths: list[str], own: list[str], out: Path, report: bool, overwrite: bool) -> Study:
    from ... import fitting
    from ...fitting.regression.formulas import Stored
    from ...fitting.studies import study_folder
    from . import options

    short = len({Path(path).name for path in paths}) == len(paths)
    fits = {Path(path).name if short else path: options.saved(path, own) for path in paths}
    candidates = {}
    for name, each in fits.items():
        one = next(iter(each.values())) if isinstance(each, fitting.Fits) else each
        formulas = [Stored(f"{key} ~ {terms}") for key, terms in one.notes.formulas.items()]
        candidates[name] = fitting.Candidate(one.model, formulas, fixed=one.notes.fixed)
    found = fitting.Study(candidates, fits)
    _ = found.comparison  # refuses fits of different trials before anything is written
    study_folder.claim(out, overwrite)
    found.save(out, report)
    return found


def _study(candidates: Any, trials: Any, out: Path, **options: Any) -> None:
    from ... import fitting

    # The command prints the same problems with its results.
    with warnings.catch_warnings(action="ignore", category=fitting.FitWarning):
        _finish(fitting.study(candidates, trials, out, **options), out, options["report"])


def _finish(found: Study, out: Path, report: bool) -> None:
    typer.echo(f"\n{found!r}\n\nSaved in {out}" + ": open report.html." * report)
    if not found.trustworthy:
        raise typer.Exit(a.UNTRUSTWORTHY)
