"""A study as one TOML file: its data, models and checks. Paths are relative to the file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from . import arguments, reading

if TYPE_CHECKING:
    import pandas as pd

    from ...fitting import Candidate

_TEXTS = (str, list)
_STUDY = {"out": str, "data": dict, "models": dict, "checks": dict, "sampling": dict}
_DATA = {
    "files": _TEXTS,
    "columns": dict,
    "coding": (*_TEXTS, dict),
    "select": _TEXTS,
    "swap": _TEXTS,
    "derive": (*_TEXTS, dict),
    "missing": (*_TEXTS, dict, int, float),
    "names": _TEXTS,
    **dict.fromkeys(("part", "subjects", "counts", "separator"), str),
}
_MODEL = {
    "model": str,
    "set": dict,
    "formulas": _TEXTS,
    "priors": dict,
    "factors": dict,
    "quantities": dict,
}
_CHECKS = {"recovery": int, "calibration": int, "prior_checks": bool, "statistics": _TEXTS}
_SAMPLING = dict.fromkeys(("seed", "chains", "ess", "max_draws"), int)
_KINDS = {
    str: "text in quotes",
    list: "a list",
    dict: "a table",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


class Plan(NamedTuple):
    """What a study file asks for."""

    candidates: dict[str, Candidate]
    trials: pd.DataFrame
    out: Path
    options: dict[str, Any]
    """For `fitting.study`."""


def read(file: Path) -> Plan:
    from ...data.formats.text import decoded

    try:
        study = _checked("the top", tomllib.loads(decoded(file)), _STUDY, "data", "models")
        data = _checked("[data]", study["data"], _DATA, "files")
        models = {n: _checked(f"[models.{n}]", m, _MODEL) for n, m in study["models"].items()}
        checks = _checked("[checks]", study.get("checks", {}), _CHECKS)
        sampling = _checked("[sampling]", study.get("sampling", {}), _SAMPLING)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None

    def located(name: str) -> str:
        if each := arguments.tasks(name):
            return ",".join(f"{label}={located(own)}" for label, own in each.items())
        return str(file.parent / name) if ".py:" in name else name

    from ...data.public import SOURCES

    names = {n: arguments.check_model(located(m.get("model", n))) for n, m in models.items()}
    files = [f if f in SOURCES else str(file.parent / f) for f in _listed(data.pop("files"))]
    trials = reading.read(files, data)

    from . import options

    def setting(value: Any) -> Any:
        if isinstance(value, str):
            return options.from_file(located(value)) if ".py:" in value else arguments.value(value)
        return tuple(value) if isinstance(value, list) else value

    sets = {}
    for name, model in models.items():
        given = {key: setting(value) for key, value in model.get("set", {}).items()}
        factors = {}
        for factor, levels in model.get("factors", {}).items():
            if isinstance(levels, list):
                levels = {str(level).rpartition(".py:")[2]: level for level in levels}
            named = isinstance(levels, dict)
            factors[factor] = {n: setting(v) for n, v in levels.items()} if named else levels
        typed = {key: str(prior) for key, prior in model.get("priors", {}).items()}
        derived = {key: str(text) for key, text in model.get("quantities", {}).items()}
        formulas = _listed(model.get("formulas", []))
        sets[name] = options.rivals(names[name], given, formulas, typed, factors, derived)
    checks["statistics"] = [
        options.from_file(located(s)) for s in _listed(checks.get("statistics", []))
    ]
    out = file.parent / study.get("out", f"results/{file.stem}")
    return Plan(options.merged(sets), trials, out, checks | sampling)


def _listed(value: str | list[Any]) -> list[str]:
    return [value] if isinstance(value, str) else list(map(str, value))


def _checked(place: str, table: Any, kinds: Mapping[str, Any], *required: str) -> dict[str, Any]:
    """A misspelt key would otherwise change the study without a word."""
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table.")
    for key, value in table.items():
        if key not in kinds:
            raise ValueError(f"'{key}' is not a key of {place}. There are: {', '.join(kinds)}.")
        allowed = kinds[key] if isinstance(kinds[key], tuple) else (kinds[key],)
        if type(value) not in allowed:
            raise ValueError(
                f"'{key}' in {place} must be {' or '.join(_KINDS[k] for k in allowed)}."
            )
    for key in set(required) - table.keys():
        raise ValueError(f"{place} needs '{key}'.")
    return dict(table)
