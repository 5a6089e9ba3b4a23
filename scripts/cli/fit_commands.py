"""Commands that look at trials and fit one model to them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import arguments as a
from .reading import Reading, read, with_options

if TYPE_CHECKING:
    import pandas as pd

    from ...fitting import Candidate, Fit
    from ...fitting.jobs import Job
    from ...fitting.sampling.convergence import Goal

app = typer.Typer()


@app.command()
def demo(
    model: Annotated[str, typer.Argument(help="Whose example to fit.")] = "visual-search",
    out: a.Out = Path("results/demo"),
    seed: a.Seed = 0,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit a simulated subject, and show the estimates beside the truth."""
    from ... import data

    example = data.example(model)
    typer.echo(f"Fitting simulated data: {example.about}.")
    from ... import fitting, models

    candidate = fitting.Candidate(models.ZOO[model](**example.settings), example.formulas)
    _fit(candidate, example.trials, out, report, overwrite, example.truth, seed=seed)


@app.command()
@with_options
def inspect(
    files: a.Files,
    reading: Reading,
    by: Annotated[list[str], a.repeatable("--by", "COLUMN", "A condition to show.")],
    everything: Annotated[bool, typer.Option("--all", help="Print whole tables.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf file for the plots.", dir_okay=False)
    ] = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Show what is read from files, by subject and condition, with no model."""
    from ...data import overview

    a.claim_file(out, overwrite)
    trials = read(files, reading)
    typer.echo(overview.text(trials, by, everything))
    if "response" not in trials:
        typer.echo("No column is named 'response'. Name yours with --column response=YOURS.")
    elif trials["response"].dtype.kind not in "iuf":
        typer.echo("The responses are text. Give their meaning, as in --coding f=absent,j=present.")
    elif out is None:
        typer.echo("For plots, add --out overview.png.")
    if out is not None:
        overview.plot(trials, by).savefig(out, dpi=130)
        typer.echo(f"The plots are in {out}.")


@app.command()
@with_options
def fit(
    model: a.Model,
    files: a.Files,
    out: a.Out,
    sets: a.Sets,
    formulas: a.Formulas,
    priors: a.Priors,
    quantities: a.Quantities,
    reading: Reading,
    seed: a.Seed = 0,
    max_draws: a.MaxDraws = 5000,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit a model to each subject, or to the group. Exits with 3 if a fit should not be trusted."""
    typed = (
        a.check_model(model),
        a.values("--set", sets),
        formulas,
        a.assignments("--prior", priors),
        dict[str, Any](),
        a.assignments("--quantity", quantities),
    )
    trials = read(files, reading)
    from . import options

    (candidate,) = options.rivals(*typed).values()
    _fit(candidate, trials, out, report, overwrite, None, seed=seed, max_draws=max_draws)


def _fit(
    candidate: Candidate,
    trials: pd.DataFrame,
    out: Path,
    report: bool,
    overwrite: bool,
    truth: dict[str, float] | None,
    **sampling: Any,
) -> None:
    from ...fitting import entry, jobs
    from ...fitting.sampling.convergence import Goal
    from ...fitting.storage import disk, folders

    planned, goal = jobs.plan(candidate, trials), Goal.checked(**sampling)
    typer.echo(planned[0].people)
    if len(planned) > 1 or (planned[0].subject is not None and folders.has_gaps(out)):
        trustworthy = _fit_several(planned, goal, out, report, overwrite)
    else:
        folders.check_free(out, overwrite)
        pending = entry.in_turn(planned, goal, progress=True)
        disk.claim(out, overwrite)
        ((_, result),) = pending
        assert not isinstance(result, ValueError)
        result.save(out, report, overwrite)
        _show(result, truth)
        typer.echo(f"Saved in {out}" + f": open {disk.REPORT}." * report)
        if result.failures:
            typer.echo("To replace this fit with one that follows the advice, add --overwrite.")
        trustworthy = result.converged
    if not trustworthy:
        raise typer.Exit(a.UNTRUSTWORTHY)


def _fit_several(planned: list[Job], goal: Goal, out: Path, report: bool, overwrite: bool) -> bool:
    """Save each subject's fit as it ends, and skip those that an unfinished run has saved."""
    from ...fitting import entry, loading, results
    from ...fitting.storage import disk, folders
    from ...fitting.studies import identity

    digests = {job.subject: found for job, found in identity.digests(planned, goal).items()}
    batch = folders.Batch(out, list(digests), overwrite, digests)
    todo = [job for job in planned if job.subject not in batch.saved]
    pending = entry.in_turn(todo, goal, True, others=bool(batch.saved)) if todo else iter(())
    batch.start()
    if batch.saved:
        typer.echo(f"Resuming: {len(batch.saved)} of {len(planned)} fits are saved already.")
    summaries, failures, converged = {}, {}, True
    for job in planned:
        if (saved := batch.saved.get(job.subject)) is not None:
            with loading.open_tree(saved / disk.POSTERIOR) as tree:
                result = results.Fit(*loading.separate(loading.in_memory(tree), job.model))
            folders.complete(saved, result, report)
        elif isinstance(outcome := next(pending)[1], ValueError):
            failures[job.subject] = str(outcome)
            continue
        else:
            batch.keep(job.subject, result := outcome, report)
        summaries[job.subject], converged = result.summary(), converged and result.converged
        typer.echo(f"\nSubject {job.subject}")
        _show(result, None)
    batch.finish(summaries, failures)
    typer.echo(f"\nSaved in {out}" + f": open each subject's {disk.REPORT}." * report)
    for failure in failures.items():
        typer.echo(f"\n{results.not_fitted(*failure)}")
    return converged and not failures


def _show(result: Fit, truth: dict[str, float] | None) -> None:
    from ...fitting import display

    table = result.summary("group").drop(columns="median")
    if truth is not None:
        table.insert(0, "true", table.index.map(truth))
    said = [display.as_text(table), result.verdict, *result.remarks]
    typer.echo("\n" + "\n\n".join(said))


@app.command()
def report(saved: Annotated[str, typer.Argument(help="A saved fit.")], own: a.Own) -> None:
    """Write a saved fit's report beside it, if it has none."""
    from ...fitting import loading
    from ...fitting.storage import disk
    from . import options

    for file in loading.saved_files(Path(saved)) or [Path(saved)]:
        if not (page := file.with_name(disk.REPORT)).exists():
            disk.write_text(page, (fit := options.saved(str(file), own)).report())
            typer.echo(fit.people)
        typer.echo(f"Open {page}.")
