"""Turn what is typed on the command line into a model, parameter values and priors."""

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ... import fitting, models
from ...fitting import candidates, loading
from ...fitting.storage.notes import Notes
from ...models import columns, parameters
from . import own_files
from .arguments import check_model, tasks

_NETWORK_FILES = (".toml", ".json", ".bif")


def model_and_values(name: str, given: Mapping[str, Any]) -> tuple[models.Model, dict[str, Any]]:
    """The model with the settings among `given`, and the rest of those as parameter values."""
    model, values = _configured(name, given)
    for key in sorted(values.keys() - model.parameters.keys()):
        raise _lacks(name, model, key)
    return model, values


def _model(name: str) -> Any:
    if each := tasks(name):
        return models.Joint({label: _model(own) for label, own in each.items()})
    return models.ZOO[name]() if name in models.ZOO else _own_model(name)  # type: ignore[call-arg]


def _configured(name: str, given: Mapping[str, Any]) -> tuple[models.Model, dict[str, Any]]:
    model = _model(check_model(name))
    given = {key: _setting(name, model, key, value) for key, value in given.items()}
    if settings := candidates.settings_among(model, given):
        with _explained(name, model, settings):
            model = model.with_settings(**settings)
    values = candidates.parameters_among(settings, given)
    for key in (
        k for k, one in values.items() if k in model.parameters and type(one) not in (int, float)
    ):
        raise ValueError(f"--set {key} takes one number, with a decimal point, not {given[key]!r}.")
    return model, values


def _lacks(name: str, model: models.Model, key: str) -> ValueError:
    close = difflib.get_close_matches(
        key, [*model.parameters, *sorted(model.setting_names)], 1, 0.75
    )
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return ValueError(f"{name} has no setting or parameter '{key}'.{hint} {_offers(model)}")


def _offers(model: models.Model) -> str:
    return (
        f"Its settings are: {', '.join(sorted(model.setting_names)) or 'none'}. Its parameters are:"
        f" {', '.join(model.parameters)}."
    )


def _setting(name: str, model: models.Model, key: str, value: Any) -> Any:
    """A typed value as the model takes it: `file.py:name` is what that file defines."""
    usual = {*models.Observer.shared_options, "rule", "beliefs"}
    if key in usual - {*model.setting_names, *model.parameters}:
        raise _lacks(name, model, key)
    if isinstance(value, str) and ".py:" in value:
        return from_file(value)
    declared = models.settings.signature(type(model).__init__).parameters
    by_name = key in declared and type(model) is not models.Observer or type(model) is models.Joint
    if key in ("rule", "beliefs") and isinstance(value, str | int | float | tuple) and not by_name:
        raise ValueError(
            f"{name} has no {key} called '{value}'. Give a function, as {key}=FILE.py:NAME."
            f" {_offers(model)}"
        )
    return value


@contextmanager
def _explained(name: str, model: models.Model, settings: Mapping[str, Any]) -> Iterator[None]:
    """Typed values can be of any type, so a `TypeError` from them is bad input."""
    try:
        yield
    except TypeError as error:
        raise ValueError(
            f"{name} cannot take this {' or '.join(settings)} ({error}). {_offers(model)}"
        ) from None


def rivals(
    name: str,
    given: Mapping[str, Any],
    formulas: list[str],
    typed_priors: Mapping[str, str],
    factors: Mapping[str, Any],
    derived: Mapping[str, str] | None = None,
) -> dict[str, fitting.Candidate]:
    """One model, or with `factors` its factorial set, under the names of their levels."""
    model, fixed = (_configured if factors else model_and_values)(name, given)
    base = fitting.Candidate(model, formulas, priors(typed_priors), fixed, derived=derived or {})
    levels = {
        key: {label: _setting(name, model, key, value) for label, value in own.items()}
        if isinstance(own, Mapping)
        else own
        for key, own in factors.items()
    }
    with _explained(name, model, levels):
        return fitting.factorial(base, **levels) if factors else {"": base}


def merged(sets: Mapping[str, Mapping[str, fitting.Candidate]]) -> dict[str, fitting.Candidate]:
    """Several models' `rivals` as one set. A model's name is added only where it is needed."""
    return {
        ", ".join(filter(None, [name * (len(sets) > 1 or not cell), cell])): candidate
        for name, found in sets.items()
        for cell, candidate in found.items()
    }


def saved(path: str, own: list[str]) -> fitting.Fit | fitting.Fits:
    """A saved fit, with whichever of the user's models it was made with."""
    errors = []
    for file in loading.saved_files(Path(path))[:1]:
        with loading.open_tree(file) as tree:
            notes = Notes.read(tree)
        for model in map(_own_model, () if notes.own is False else own):
            try:
                return fitting.load(path, model)
            except ValueError as error:
                errors.append(error)
    if errors:
        raise errors[0]
    return fitting.load(path)


def from_file(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    module = own_files.run((path := Path(file)).resolve())
    if not hasattr(module, name):
        public = [n for n in vars(module) if not n.startswith("_")]
        raise ValueError(f"{path} defines no '{name}'. {columns.suggest(name, public)}")
    found = getattr(module, name)
    return found() if isinstance(found, type) and issubclass(found, models.Model) else found  # type: ignore[call-arg]


def _own_model(reference: str) -> models.Model:
    if not isinstance(model := from_file(reference), models.Model):
        raise ValueError(
            f"{reference} is not an Observer. Wrap the program: models.Model(program, …)."
        )
    return model


def is_network(name: str) -> bool:
    if tasks(name):
        return False
    if name in models.NETWORKS or name.endswith(_NETWORK_FILES):
        return True
    return ":" in name and not isinstance(from_file(name), models.Model)


def network(name: str, settings: Mapping[str, Any]) -> Any:
    """The network's program, which must take all of `settings`."""
    if not is_network(name):
        raise ValueError(
            f"There is no network '{name}'. {columns.suggest(name, models.NETWORKS)}"
            " Or give a file."
        )
    if name.endswith(_NETWORK_FILES):
        found: Any = models.Network.read(name)
    else:
        found = models.NETWORKS.get(name) or from_file(name)
    found = models.Network(found) if isinstance(found, Mapping) else found
    for key in sorted(
        settings.keys() - (known := models.settings.signature(found).parameters).keys()
    ):
        raise ValueError(
            f"{name} has no setting '{key}'. Its settings are: {', '.join(known) or 'none'}."
            " Evidence goes in --given."
        )
    return found


def priors(texts: Mapping[str, str]) -> dict[str, Any]:
    """Priors typed as `LogNormal(1, 0.5)`."""
    return {name: parameters.parse(f"--prior {name}", text) for name, text in texts.items()}
