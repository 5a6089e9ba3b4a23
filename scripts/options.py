"""Turn what is typed on the command line into a model, parameter values and priors."""

import ast
import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpyro.distributions as dist

from .. import models
from ..models.columns import suggest

OBSERVER_OPTIONS = ("criterion", "confidence", "symmetric", "decision_noise", "readout", "motor",
                     "response_range", "response_step")  # fmt: skip


def assignments(option: str, texts: list[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise ValueError(f"{option} takes NAME=VALUE, not '{text}'.")
        if name in found:
            raise ValueError(f"{option} gives {name} twice. Remove one.")
        found[name] = value
    return found


def value(text: str) -> Any:
    """A number, true, false or none; a tuple if there are commas; else the text."""
    if "," in text:
        return tuple(value(part.strip()) for part in text.strip("()[]").split(",") if part.strip())
    words = {"true": True, "false": False, "none": None}
    for convert in (lambda t: words[t.lower()], int, float):
        try:
            return convert(text)
        except (KeyError, ValueError):
            continue
    return text


def values(option: str, texts: list[str]) -> dict[str, Any]:
    return {name: value(text) for name, text in assignments(option, texts).items()}


def model_and_values(name: str, texts: list[str]) -> tuple[models.Observer, dict[str, Any]]:
    """The model with the settings among `--set`, and the rest of those as parameter values."""
    given = values("--set", texts)
    own = _own_model(name) if ":" in name else None
    if own is None and name not in models.ZOO:
        raise ValueError(
            f"There is no model '{name}'. {suggest(name, models.ZOO)} Or give FILE.py:NAME."
        )
    maker = models.ZOO[name] if own is None else type(own)
    names = set(OBSERVER_OPTIONS)
    if maker is not models.Observer:
        names |= inspect.signature(maker.__init__).parameters.keys() - {"self", "options"}
    # `criterion` and `decision_noise` name both an option and the parameter that it adds.
    numeric = {n for n in ("criterion", "decision_noise") if type(given.get(n)) in (int, float)}
    settings = {key: given.pop(key) for key in list(given) if key in names - numeric}
    if "decision_noise" in numeric:
        settings["decision_noise"] = True
    model = maker(**settings) if own is None else own.with_settings(**settings)
    for key in given.keys() - model.parameters.keys():
        known = [*model.parameters, *sorted(names)]
        raise ValueError(
            f"--set {key}: {name} has no such setting or parameter. {suggest(key, known)}"
        )
    for key in (key for key, one in given.items() if type(one) not in (int, float)):
        raise ValueError(f"--set {key} takes one number, with a decimal point, not {given[key]!r}.")
    return model, given


@cache
def _from_file(reference: str) -> Any:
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
    if not isinstance(model := _from_file(reference), models.Observer):
        raise ValueError(
            f"{reference} is not an Observer. Wrap the program: models.Observer(program, …)."
        )
    return model


def is_network(name: str) -> bool:
    if name in models.NETWORKS or name.endswith((".toml", ".json")):
        return True
    return ":" in name and not isinstance(_from_file(name), models.Observer)


def network(name: str) -> Any:
    if not is_network(name):
        raise ValueError(
            f"There is no network '{name}'. {suggest(name, models.NETWORKS)} Or give a file."
        )
    if name.endswith((".toml", ".json")):
        return models.Network.read(name)
    return models.NETWORKS.get(name) or _from_file(name)


def priors(texts: list[str]) -> dict[str, dist.Distribution]:
    """Priors typed as `sigma=LogNormal(1, 0.5)`."""
    found = {}
    for name, text in assignments("--prior", texts).items():
        try:
            call: Any = ast.parse(text.removeprefix("dist."), mode="eval").body
            arguments = [float(ast.literal_eval(argument)) for argument in call.args]
            keywords = {k.arg: float(ast.literal_eval(k.value)) for k in call.keywords}
            found[name] = getattr(dist, call.func.id)(*arguments, **keywords)
        except (AttributeError, SyntaxError, TypeError, ValueError):
            raise ValueError(
                f"--prior {name}: '{text}' is not a NumPyro distribution with valid numbers. Write"
                " it like LogNormal(1, 0.5), Beta(2, 20) or Uniform(0, 1)."
            ) from None
    return found
