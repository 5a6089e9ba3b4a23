"""Results as text in a terminal, and as tables in a notebook."""

import html
from collections.abc import Callable

import pandas as pd

type Part = str | pd.DataFrame
_FORMATS = {"ess_bulk": "{:.0f}".format, "ess_tail": "{:.0f}".format, "r_hat": "{:.3f}".format}
_MOST_ROWS = 200


class Displayed:
    """A result that is shown as paragraphs and tables."""

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(as_text(part) for part in self._parts())

    def _repr_html_(self) -> str:
        return "\n".join(_as_html(part) for part in self._parts())


def with_decimals(table: pd.DataFrame) -> pd.DataFrame:
    """The table, to be shown with two decimals and not with three significant digits."""
    table.attrs["number"] = "{:.2f}"
    return table


def _number(table: pd.DataFrame) -> Callable[[float], str]:
    return table.attrs.get("number", "{:.3g}").format


def as_text(part: Part) -> str:
    if isinstance(part, str):
        return part
    named = part.index.names != ["parameter"]
    return part.to_string(formatters=_FORMATS, float_format=_number(part), index_names=named)


def _as_html(part: Part) -> str:
    if isinstance(part, str):
        return "".join(f"<p>{html.escape(line)}</p>" for line in part.splitlines())
    return part.to_html(formatters=_FORMATS, float_format=_number(part), max_rows=_MOST_ROWS)
