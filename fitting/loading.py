"""Open saved fits. Nothing in a file is run: a model is rebuilt from the zoo, or passed in."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..models import ZOO, Joint, Model, parameters
from . import predictive
from .regression import formulas
from .regression.terms import natural_order
from .results import Fit, Fits, FitWarning, not_fitted
from .storage import disk, folders
from .storage.notes import FORMAT, Notes, settings
from .storage.record import OBSERVER

if TYPE_CHECKING:
    import xarray as xr

_EXACT, _INTEGRATED, _EMULATED = 1e-4, 0.01, 0.04
"""The RMS gap between stored and recomputed log-likelihoods of trials that one model can show."""
_MOST_NATS = 2.0
"""The same for their sum over 1,000 trials."""


def load(path: str | PathLike[str], model: Model | None = None) -> Any:
    """A saved fit, from its netCDF file or its folder.

    Parameters
    ----------
    model
        Needed if it holds code of your own. It must give the stored likelihoods again.

    Returns
    -------
    Fit
        Or `Fits`, from a folder with a subfolder for each subject.
    """
    files = saved_files(Path(path))
    if not files:
        raise FileNotFoundError(f"{path} is not a saved fit, nor a folder with {disk.POSTERIOR}.")
    fits: list[Fit] = []
    for file in files:
        with open_tree(file) as tree:
            in_memory(tree)
        notes = Notes.read(tree)
        if fits and _recipe(notes) != _recipe(fits[0].notes):
            raise ValueError(
                f"{files[0]} and {file} are of different models. Load them one by one."
            )
        own = model or (fits[0].model if fits else _rebuilt(notes, file))
        fits.append(Fit(*separate(tree, own)))
        # A model rebuilt from the zoo is the one that was named, and needs no proof.
        if model is not None and (
            notes.own is not False or settings(own) != notes.settings or own.name != notes.model
        ):
            _verify(fits[-1], file)
    contents = folders.Contents.read(Path(path))
    failures = contents.failures if contents else {}
    for caution in _cautions(Path(path), files, fits[0].notes, failures):
        warnings.warn(caution, FitWarning, stacklevel=2)
    if len(fits) == 1 and not failures:
        return fits[0]
    by_subject = Fits({_subject(fit): fit for fit in fits})
    by_subject.failures = failures
    if len(by_subject) < len(fits):
        raise ValueError(f"{path} holds several fits of one subject. Load them one by one.")
    return by_subject


def _cautions(
    path: Path, files: list[Path], notes: Notes, failures: Mapping[Any, str]
) -> Iterator[str]:
    yield from (not_fitted(*failure) for failure in failures.items())
    if (path / folders.STAGING).is_dir():
        yield (
            f"These are the earlier results in {path}: a run that was to replace them has not"
            f" finished. Run it again to resume, or delete {path / folders.STAGING}."
        )
    listed, loaded = set(folders.listed(path)), {file.parent for file in files}
    if missing := ", ".join(sorted(own.name for own in listed - loaded)):
        yield f"{path / disk.SUMMARY} lists fits that were not loaded: {missing}."
    if listed and (others := ", ".join(sorted(map(str, loaded - listed)))):
        yield (
            f"{path / disk.SUMMARY} does not list the fits in {others}. If they are left from"
            " an earlier run, move them out of the folder."
        )
    for name, terms in notes.formulas.items():
        if formulas.has_false_power(terms):
            yield (
                f"{path} was fitted with '{name} ~ {terms}' by observerzoo 0.2.0, which read"
                " I(x^2) as exclusive-or and x^2 as x. The fit keeps that meaning. For a power,"
                " fit again."
            )


def saved_files(path: Path) -> list[Path]:
    """The files of the fits that `path` stands for. Refuses a folder that lacks some."""
    if contents := folders.Contents.read(path):
        files = [path / name / disk.POSTERIOR for name in contents.folders]
        missing = ", ".join(file.parent.name for file in files if not file.is_file())
        if not contents.finished:
            raise ValueError(
                f"The run into {path} has not finished{f', and lacks {missing}' * bool(missing)}."
                " Run it again to resume, or load a finished subject's own folder."
            )
        if missing:
            raise ValueError(
                f"{path} has lost the fit of {missing}. Put it back, or delete"
                f" {path / folders.CONTENTS} to load the rest."
            )
    else:
        for file in (path, path / disk.POSTERIOR):
            if file.is_file():
                return [file]
        files = [f for f in path.glob(f"*/{disk.POSTERIOR}") if f.parent.name[0] != "."]
    return sorted(files, key=lambda file: natural_order(file.parent.name))


@contextmanager
def open_tree(file: Path) -> Iterator[xr.DataTree]:
    """The file's groups, read only when they are used, and only inside the block."""
    import xarray as xr  # slow to import

    # Given a path, xarray opens the file again whenever it likes, and Windows then locks it.
    with file.open("rb") as stream:
        try:
            tree = xr.open_datatree(stream, engine="h5netcdf", cache=False)
        except OSError, ValueError:
            raise ValueError(
                f"{file} is not a whole netCDF file. Copy it again, or refit."
            ) from None
        with tree:
            if (found := tree.attrs.get("observerzoo_format")) is None:
                raise ValueError(f"{file} was not saved by observerzoo. Open it with xarray.")
            if found != FORMAT:
                raise ValueError(
                    f"{file} is in format {found}, from a later observerzoo. Upgrade it."
                )
            yield tree


def in_memory(tree: xr.DataTree) -> xr.DataTree:
    """Read all now. xarray's `load` skips a variable named like a group, as `prior` is."""
    for node in tree.subtree:
        for variable in node.variables.values():
            variable.load()
    return tree


def separate(tree: xr.DataTree, model: Model) -> tuple[xr.DataTree, Model, pd.DataFrame]:
    """A `Fit`'s fields from a stored tree."""
    stored, table = tree["trials"], {}
    for variable in stored.data_vars.values():
        values = variable.to_numpy()
        numeric = values.dtype.kind in "iuf"
        table[variable.attrs["name"]] = values if numeric else json.loads(f"[{','.join(values)}]")
    return (
        tree.drop_nodes("trials"),
        model,
        pd.DataFrame(table, stored["trial"].to_numpy().tolist()),
    )


def _subject(fit: Fit) -> Any:
    return fit.trials["subject"].tolist()[0] if "subject" in fit.trials else None


def _recipe(notes: Notes) -> tuple[Any, ...]:
    return notes.model, notes.settings, notes.formulas, notes.fixed.keys()


def _rebuilt(notes: Notes, file: Path) -> Model:
    if notes.own or notes.model not in (*ZOO, "joint") or '"<' in json.dumps(notes.settings):
        raise ValueError(
            f"{file} is a fit of your own model '{notes.model}', whose code is never stored. Pass"
            " the model again: fitting.load(path, model), or --model FILE.py:NAME."
        )
    return _from_the_zoo(notes.model, notes.settings)


def _from_the_zoo(model: str, settings: Mapping[str, Any]) -> Any:
    def thawed(value: Any) -> Any:
        return tuple(map(thawed, value)) if isinstance(value, list) else value

    if model == "joint":
        return Joint(
            {n: _from_the_zoo(**one) for n, one in settings["tasks"].items()}, settings["by"]
        )
    given = {name: thawed(value) for name, value in settings.items()}
    # The fit's own priors are in its notes and draws; these only declare the parameters.
    declared = {}
    for name, text in (given.pop("priors", None) or {}).items():
        with suppress(ValueError):
            declared[name] = parameters.parse(name, text)
    return ZOO[model](**(given | {"priors": declared} if declared else given))


def _verify(fit: Fit, file: Path) -> None:
    notes, remedy = fit.notes, "Pass the model as it was when it was fitted, or fit again."
    own = fit.idata[OBSERVER["posterior"]].data_vars if notes.program else notes.priors
    names = {str(key) for key in own if ":" not in str(key)} | notes.fixed.keys()
    stored = fit.idata["log_likelihood"]["response"].to_numpy().reshape(-1, len(fit.trials))
    try:
        # A subject who missed one task of several lacks its parameters.
        whole = isinstance(fit.model, Joint) and fit.likelihood.parameters or fit.model.parameters
        if same := whole.keys() <= names <= fit.model.parameters.keys():
            again, exact = predictive.log_likelihoods(fit, 3)
    except ValueError as error:
        raise ValueError(f"This model cannot read the trials in {file}. {error} {remedy}") from None
    if not same:
        raise ValueError(
            f"{file} has the parameters {', '.join(sorted(names))}, but this model has"
            f" {', '.join(sorted(fit.model.parameters))}. {remedy}"
        )
    gap = again - stored[predictive.spaced(len(stored), 3)]
    allowed = (
        _EMULATED if notes.emulated and not notes.corrected else _EXACT if exact else _INTEGRATED
    )
    rms, total = np.sqrt(np.mean(gap**2)), np.abs(gap.sum(1)).min()
    if not (rms <= allowed and total <= _MOST_NATS * max(1, len(fit.trials) / 1000)):
        if notes.history is None:
            # Release 0.2.0 got some likelihoods wrong, so the model may well be the right one.
            warnings.warn(
                f"The log-likelihoods in {file} differ from this model's by {rms:.2g} (RMS). Either"
                " it is another model, or the fit is one that the changelog says to redo.",
                stacklevel=3,
            )
            return
        raise ValueError(
            f"This is not the model that {file} was fitted with: the trials' log-likelihoods"
            f" differ by {rms:.2g} (RMS). {remedy}"
        )
