"""Results as text in a terminal, and as tables in a notebook."""

import html
from typing import TypeAlias

import pandas as pd

Part: TypeAlias = str | pd.DataFrame
_FORMATS = {"ess_bulk": "{:.0f}".format, "ess_tail": "{:.0f}".format, "r_hat": "{:.3f}".format}
_MOST_ROWS = 200


class Displayed:
    """A result that is shown as paragraphs and tables."""

    _number = "{:.3g}"

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(as_text(part, self._number) for part in self._parts())

    def _repr_html_(self) -> str:
        return "\n".join(_as_html(part, self._number) for part in self._parts())


def as_text(part: Part, number: str = "{:.3g}") -> str:
    if isinstance(part, str):
        return part
    named = part.index.names != ["parameter"]
    return part.to_string(formatters=_FORMATS, float_format=number.format, index_names=named)


def _as_html(part: Part, number: str) -> str:
    if isinstance(part, str):
        return "".join(f"<p>{html.escape(line)}</p>" for line in part.splitlines())
    return part.to_html(formatters=_FORMATS, float_format=number.format, max_rows=_MOST_ROWS)
