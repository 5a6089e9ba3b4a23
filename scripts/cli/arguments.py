"""The command line's shared arguments, and the parsing of them that needs no heavy import."""

import difflib
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

BAD_INPUT, UNTRUSTWORTHY = 2, 3


def repeatable(flag: str, metavar: str, about: str) -> Any:
    return typer.Option(
        flag, metavar=metavar, default_factory=list, show_default=False, help=f"{about} Repeatable."
    )


Model = Annotated[
    str, typer.Argument(help="A model of the zoo, path/to/file.py:name, or TASK=MODEL,TASK=MODEL.")
]
Files = Annotated[
    list[str], typer.Argument(help="Files or a folder of trials, or a public data set's name.")
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)]
Sets = Annotated[list[str], repeatable("--set", "NAME=VALUE", "A setting, or a parameter's value.")]
Formulas = Annotated[list[str], repeatable("--formula", "F", 'Such as "sigma ~ 0 + C(set_size)".')]
Priors = Annotated[
    list[str], repeatable("--prior", "NAME=PRIOR", 'Such as "sigma=LogNormal(1, 1)".')
]
Quantities = Annotated[
    list[str], repeatable("--quantity", "NAME=FORMULA", 'A derived one to report: "J=1/sigma^2".')
]
Factors = Annotated[
    list[str], repeatable("--factor", "NAME=A,B", "Levels to cross, such as lapse=0,free.")
]
Own = Annotated[
    list[str], repeatable("--model", "FILE.py:NAME", "Your own model, for a saved fit of it.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.", min=0)]
MaxDraws = Annotated[int, typer.Option(help="The cap on draws per chain.", min=20)]
Report = Annotated[bool, typer.Option(help="Write report.html.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results already there.")]
Workers = Annotated[int | None, typer.Option(help="Processes; by default one per core.", min=1)]
Scheduler = Annotated[str | None, typer.Option(help="A Dask scheduler's address.")]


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
        except KeyError, ValueError:
            continue
    return text


def values(option: str, texts: list[str]) -> dict[str, Any]:
    return {name: value(text) for name, text in assignments(option, texts).items()}


def zoo() -> dict[str, str]:
    """Each model's description, as `listing.py` writes it; then the networks', under ""."""
    *blocks, options, networks = (
        files(__package__).joinpath("zoo.txt").read_text("utf-8").split("\n\n")
    )
    return {block.partition(":")[0]: block for block in blocks} | {"": f"{options}\n\n{networks}"}


def tasks(name: str) -> dict[str, str]:
    """Each task's model in "side=discrimination,place=estimation"; empty for any other name."""
    joint = re.fullmatch(r"[^=,/\\]+=[^=,]+(,[^=,/\\]+=[^=,]+)+", name) and not Path(name).exists()
    return assignments("The model", name.split(",")) if joint else {}


def is_model(name: str) -> bool:
    return bool(name) and name in zoo() or ".py:" in name or bool(tasks(name))


def check_model(name: str) -> str:
    if [check_model(own) for own in tasks(name).values()]:
        return name
    if is_model(name):
        if ":" in name and not Path(file := name.rpartition(":")[0]).is_file():
            raise ValueError(f"{file} is not a Python file. Name a model as path/to/file.py:name.")
        return name
    known = list(filter(None, zoo()))
    close = difflib.get_close_matches(name, known, 1, 0.75)
    hint = f"Did you mean '{close[0]}'?" if close else f"There are: {', '.join(known)}."
    raise ValueError(f"There is no model '{name}'. {hint} Or give FILE.py:NAME.")


def is_saved_fit(name: str) -> bool:
    path = Path(name)
    signs = ("posterior.nc", "*/posterior.nc", ".subjects.json")
    return path.suffix == ".nc" or any(any(path.glob(sign)) for sign in signs)


def claim_file(path: Path | None, overwrite: bool) -> None:
    if path is not None and path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")
