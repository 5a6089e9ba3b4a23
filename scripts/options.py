"""Turn what is typed on the command line into a model, parameter values and priors."""

import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .. import fitting, models
from ..fitting import candidates, loading
from ..fitting.record import Notes
from ..models import parameters
from ..models.columns import suggest
from .arguments import check_model


def model_and_values(name: str, given: Mapping[str, Any]) -> tuple[models.Observer, dict[str, Any]]:
    """The model with the settings among `given`, and the rest of those as parameter values."""
    model, values = _configured(name, given)
    for key in values.keys() - model.parameters.keys():
        known = [*model.parameters, *sorted(candidates.setting_names(type(model)))]
        raise ValueError(
            f"--set {key}: {name} has no such setting or parameter. {suggest(key, known)}"
        )
    return model, values


def _configured(name: str, given: Mapping[str, Any]) -> tuple[models.Observer, dict[str, Any]]:
    own = _own_model(name) if name not in models.ZOO and check_model(name) else None
    maker = models.ZOO[name] if own is None else type(own)
    settings = candidates.settings_among(maker, given)
    model = maker(**settings) if own is None else own.with_settings(**settings)
    values = candidates.parameters_among(settings, given)
    for key in (
        k for k, one in values.items() if k in model.parameters and type(one) not in (int, float)
    ):
        raise ValueError(f"--set {key} takes one number, with a decimal point, not {given[key]!r}.")
    return model, values


def rivals(
    name: str,
    given: Mapping[str, Any],
    formulas: list[str],
    typed_priors: Mapping[str, str],
    factors: Mapping[str, Any],
) -> dict[str, fitting.Candidate]:
    """One model, or with `factors` its factorial set, under the names of their levels."""
    model, fixed = (_configured if factors else model_and_values)(name, given)
    base = fitting.Candidate(model, formulas, priors(typed_priors), fixed)
    return fitting.factorial(base, **factors) if factors else {"": base}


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


@cache
def from_file(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    path = Path(file)
    specification = importlib.util.spec_from_file_location(f"own_model_{path.stem}", path)
    if not path.is_file() or specification is None or specification.loader is None:
        raise ValueError(f"{path} is not a Python file. Name a model as path/to/file.py:name.")
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.insert(0, str(path.resolve().parent))
    specification.loader.exec_module(module)
    if not hasattr(module, name):
        public = [n for n in vars(module) if not n.startswith("_")]
        raise ValueError(f"{path} defines no '{name}'. {suggest(name, public)}")
    found = getattr(module, name)
    return found() if isinstance(found, type) and issubclass(found, models.Observer) else found  # type: ignore[call-arg]


def _own_model(reference: str) -> models.Observer:
    if not isinstance(model := from_file(reference), models.Observer):
        raise ValueError(
            f"{reference} is not an Observer. Wrap the program: models.Observer(program, …)."
        )
    return model


def is_network(name: str) -> bool:
    if name in models.NETWORKS or name.endswith((".toml", ".json")):
        return True
    return ":" in name and not isinstance(from_file(name), models.Observer)


def network(name: str) -> Any:
    if not is_network(name):
        raise ValueError(
            f"There is no network '{name}'. {suggest(name, models.NETWORKS)} Or give a file."
        )
    if name.endswith((".toml", ".json")):
        return models.Network.read(name)
    return models.NETWORKS.get(name) or from_file(name)


def priors(texts: Mapping[str, str]) -> dict[str, Any]:
    """Priors typed as `LogNormal(1, 0.5)`."""
    return {name: parameters.parse(f"--prior {name}", text) for name, text in texts.items()}
