"""Commands that look at trials and fit one model to them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import arguments as a

if TYPE_CHECKING:
    import pandas as pd

    from ..fitting import Candidate

app = typer.Typer()
_MOST_PRINTED = 200


@app.command()
def demo(
    model: Annotated[str, typer.Argument(help="Whose example to fit.")] = "visual-search",
    out: a.Out = Path("results/demo"),
    seed: a.Seed = 0,
    report: a.Report = True,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit a simulated subject, and show the estimates beside the truth."""
    from .. import data

    example = data.example(model)
    typer.echo(f"Fitting simulated data: {example.about}.")
    from .. import fitting, models

    candidate = fitting.Candidate(models.ZOO[model](**example.settings), example.formulas)
    _fit(candidate, example.trials, out, report, overwrite, example.truth, seed=seed)


@app.command()
def inspect(
    files: a.Files,
    columns: a.Columns,
    coding: a.Codings,
    select: a.Selects,
    by: Annotated[list[str], a.repeatable("--by", "COLUMN", "A condition to show.")],
    part: a.Part = None,
    out: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf file for the plots.", dir_okay=False)
    ] = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Show what is read from files, by subject and condition, with no model."""
    from ..data import overview

    a.claim_file(out, overwrite)
    trials = a.read(files, columns, coding, select, part)
    conditions = overview.conditions(trials, by)
    for table in filter(len, (overview.columns(trials), overview.subjects(trials), conditions)):
        typer.echo(table.head(_MOST_PRINTED).to_string(float_format="{:.3g}".format) + "\n")
        if len(table) > _MOST_PRINTED:
            typer.echo(
                f"… and {len(table) - _MOST_PRINTED} more rows. Narrow them with --select.\n"
            )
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
def fit(
    model: a.Model,
    files: a.Files,
    out: a.Out,
    sets: a.Sets,
    formulas: a.Formulas,
    priors: a.Priors,
    columns: a.Columns,
    coding: a.Codings,
    select: a.Selects,
    part: a.Part = None,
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
    )
    trials = a.read(files, columns, coding, select, part)
    from . import options

    (candidate,) = options.rivals(*typed, {}).values()
    _fit(candidate, trials, out, report, overwrite, None, seed=seed, max_draws=max_draws)


def _fit(
    candidate: "Candidate",
    trials: "pd.DataFrame",
    out: Path,
    report: bool,
    overwrite: bool,
    truth: dict[str, float] | None,
    **sampling: Any,
) -> None:
    from ..fitting import entry, jobs, storage, verdict
    from ..fitting.sampling.convergence import Goal

    planned = jobs.plan(candidate, trials)
    subjects, several = [job.subject for job in planned], len(planned) > 1
    folders = storage.subfolders(out, subjects) if several else {subjects[0]: out}
    for folder in (out, *folders.values()):
        storage.check_free(folder, overwrite)
    pending = entry.in_turn(planned, Goal.checked(**sampling), progress=True)
    storage.claim(out, overwrite)
    summaries, converged = {}, True
    for subject, result in pending:
        result.save(folders[subject], report, overwrite)
        summaries[subject], converged = result.summary(), converged and result.converged
        table = result.summary("group").drop(columns="median")
        if truth is not None:
            table.insert(0, "true", table.index.map(truth))
        if several:
            storage.write_summaries(out, summaries)
            typer.echo(f"\nSubject {subject}")
        said = [verdict.as_text(table), result.verdict, *verdict.remarks(result)]
        typer.echo("\n" + "\n\n".join(said))
        typer.echo(f"Saved in {folders[subject]}" + f": open {storage.REPORT}." * report)
    if not converged:
        raise typer.Exit(a.UNTRUSTWORTHY)


@app.command()
def report(saved: Annotated[str, typer.Argument(help="A saved fit.")], own: a.Own) -> None:
    """Write a saved fit's report beside it, if it has none."""
    from ..fitting import loading, storage
    from . import options

    for file in loading.saved_files(Path(saved)) or [Path(saved)]:
        if not (page := file.with_name(storage.REPORT)).exists():
            storage.write_text(page, options.saved(str(file), own).report())
        typer.echo(f"Open {page}.")
