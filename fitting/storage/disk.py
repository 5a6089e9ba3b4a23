"""Write results so that nothing is lost: whole files only, and never over others unasked."""

import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .record import Record, used_columns

POSTERIOR, SUMMARY, REPORT = "posterior.nc", "summary.csv", "report.html"
_RESERVED = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")


def check_free(folder: Path, overwrite: bool) -> None:
    taken = [name for name in (POSTERIOR, SUMMARY, REPORT) if (folder / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, or ask to overwrite"
            " (--overwrite, or overwrite=True)."
        )


def claim(folder: Path, overwrite: bool) -> None:
    """Make sure that results can go into `folder`."""
    check_free(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def subfolders(folder: Path, labels: list[Any]) -> dict[Any, Path]:
    """A subfolder for each label, safe and distinct on any file system."""
    found, taken = {}, set()
    for label in labels:
        name = re.sub(r"[^\w-]", "_", str(label))[:60]
        while not name or name.lower() in taken or _RESERVED.fullmatch(name):
            name += "_"
        taken.add(name.lower())
        found[label] = folder / name
    return found


def short_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A scratch path whose file takes the place of `path` only once it is complete."""
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as scratch:
        yield Path(scratch) / path.name
        with (Path(scratch) / path.name).open("r+b") as written:
            os.fsync(written)  # some file systems report a full disk only now
        (Path(scratch) / path.name).replace(path)


def write_text(path: Path, text: str) -> None:
    with whole(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def as_csv(table: pd.DataFrame) -> str:
    """CSV in which a spreadsheet takes no label for a formula, and reads accents rightly."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky and not re.fullmatch(r"[+-]?[\d.]*", cell) else cell

    text = {name: table[name].map(inert) for name in table.select_dtypes(exclude="number")}
    found = table.assign(**text).rename(columns=inert).to_csv(index=False, lineterminator="\n")
    # Without a byte-order mark, Excel does not take a file for UTF-8.
    return found if found.isascii() else f"\ufeff{found}"


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_text(path, as_csv(table))


def write_summaries(folder: Path, summaries: Mapping[Any, pd.DataFrame]) -> None:
    write_table(folder / SUMMARY, pd.concat(summaries, names=["subject"]).reset_index())


def write_tree(path: Path, fit: Record) -> None:
    """ArviZ's groups, and a group `trials` with the columns that the fit used."""
    import xarray as xr  # slow to import

    used = fit.trials[used_columns(fit.model, fit.trials, fit.notes.conditions)]
    variables = {
        f"column_{number}": ("trial", _storable(used[name]), {"name": name})
        for number, name in enumerate(used)
    }
    tree = fit.idata.copy()
    tree["trials"] = xr.Dataset(variables, tree["observed_data"].to_dataset().coords)
    packed = {"compression": "gzip", "compression_opts": 1}
    replicated = tree["posterior_predictive"].data_vars
    choices = [name for name in replicated if replicated[name].dtype.kind == "i"]
    encoding = {"/posterior_predictive": dict.fromkeys(choices, packed)}
    # HDF5 crashes the process when a disk fills up under it, so it writes to memory.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf", encoding=encoding)
    with whole(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _storable(column: pd.Series) -> np.ndarray:
    """Numbers as they are; anything else as JSON text, so that labels and blanks survive."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    cells = column.astype(object).where(column.notna(), None).tolist()
    return np.array([json.dumps(cell, default=str) for cell in cells], dtype=object)
