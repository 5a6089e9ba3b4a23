"""The options that every command takes for reading trials."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .arguments import assignments, repeatable

if TYPE_CHECKING:
    import pandas as pd

Reading = dict[str, Any]
"""Arguments of `data.read_trials`."""


def _single(metavar: str, about: str) -> Any:
    option = typer.Option(
        metavar=metavar, default_factory=lambda: None, show_default=False, help=about
    )
    return Annotated[str | None, option]


def _several(flag: str, metavar: str, about: str) -> Any:
    return Annotated[list[str], repeatable(flag, metavar, about)]


_OPTIONS = {
    "columns": _several("--column", "OURS=YOURS", "Such as response=key or stimulus=left..right."),
    "coding": _several("--coding", "[COLUMN:]A=B,...", "Such as f=absent,j=present."),
    "select": _several("--select", "CONDITION", 'Such as "phase!=practice".'),
    "swap": _several("--swap", "CONDITION", "Swap the two responses, as in subject=S2."),
    "derive": _several("--derive", "NAME=FORMULA", 'Such as "stimulus=degrees(angle)".'),
    "missing": _several("--missing", "[COLUMN:]VALUE", "A value that pads the stimuli, as 999."),
    "subjects": _single("one|PATTERN", "All one person, or named in files like '{subject}_*'."),
    "counts": _single("COLUMNS", "Rows of counts: COUNT, ONES/TOTAL or NO,YES; or none."),
    "part": _single("NAME", "A workbook's sheet, or a stored variable; * stacks."),
    "separator": _single("CHARACTER", "Between the cells of a text file; or tab, or space."),
    "names": _single("A,B,...", "The columns of a file with no header."),
}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options in the place of a command's argument `reading`, which then collects them."""

    @functools.wraps(command)
    def collected(**given: Any) -> None:
        reading = {name: value for name in _OPTIONS if (value := given.pop(name))}
        reading["columns"] = assignments("--column", reading.get("columns", []))
        command(**given, reading=reading)

    own = inspect.signature(command).parameters
    by_name = inspect.Parameter.KEYWORD_ONLY
    parameters = [one.replace(kind=by_name) for name, one in own.items() if name != "reading"]
    parameters += [inspect.Parameter(n, by_name, annotation=kind) for n, kind in _OPTIONS.items()]
    collected.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collected.__annotations__ = {one.name: one.annotation for one in parameters}
    return collected


def read(sources: list[str], reading: Reading) -> pd.DataFrame:
    """The trials in files or in a public data set."""
    from ... import data

    if len(sources) == 1 and sources[0] in data.public.SOURCES and not Path(sources[0]).exists():
        table = data.load(sources[0])
        typer.echo(f"Data from: {table.attrs['citation']}", err=True)
        return data.read_trials(table, **reading)
    return data.read_trials(sources, line_numbers=True, **reading)
