"""E-Prime's log: frames of `name: value` lines, each written after the frames inside it."""

import re

import pandas as pd

from . import records

START = "*** Header Start ***"
_FRAME = re.compile(
    r"(?:Level: (\d+)\s+)?\*\*\* (?:Header|LogFrame) Start \*\*\*(.*?)(?=\*\*\* \w+ End|\Z)",
    re.DOTALL,
)


def read(content: str) -> pd.DataFrame:
    """A row for each innermost frame, with the values of the frames around it."""
    rows: list[dict[str, str]] = []
    header: dict[str, str] = {}
    unclosed: list[tuple[int, int]] = []  # each frame's level, and its first row
    for depth, lines in _FRAME.findall(content):
        pairs = (line.strip().partition(":") for line in lines.splitlines())
        values = {name: value.strip() for name, colon, value in pairs if colon}
        if not depth:
            header, unclosed = values, []
            continue
        first = len(rows)
        while unclosed and unclosed[-1][0] > int(depth):
            first = unclosed.pop()[1]
        rows[first:] = [values | row for row in rows[first:]] or [header | values]
        unclosed.append((int(depth), first))
    return records.table(rows)
