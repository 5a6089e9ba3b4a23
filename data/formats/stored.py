"""Files that a library opens: workbooks, Parquet, and the variables of MATLAB, NumPy and R."""

import gzip
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from . import headers, nested

_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_MAT_HEADER, _MAT_COMPRESSED = 128, 15


def workbook(path: Path, part: str | None, names: Sequence[str]) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    _check_archive(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    filled = {name: sheet for name, sheet in sheets.items() if sheet.start is not None}
    chosen = list(filled) if part is None else nested.matching(filled, part)
    if not chosen or (part is None and len(chosen) > 1):
        raise ValueError(
            "name the sheet with the trials (part=, or --part), or stack them all with --part '*'."
            f" It has: {', '.join(filled)}."
        )

    def table(sheet: Any) -> pd.DataFrame:
        limits.check_shape(sheet.height, sheet.width)
        found = enumerate(sheet.to_python(preserve_errors=True), sheet.start[0] + 1)
        rows = {number: list(map(_as_shown, row)) for number, row in found}
        rows = {number: row for number, row in rows.items() if "".join(row).strip()}
        return headers.table(rows, names).rename_axis("row")

    tables = {name: table(filled[name]) for name in chosen}
    return nested.stacked(tables, "") if len(tables) > 1 else tables[chosen[0]]


def _as_shown(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(path)
    limits.check_shape(about.num_rows, about.num_columns)
    table = pd.read_parquet(path)
    return table.reset_index(drop=table.index.names == [None])


def matlab(path: Path, part: str | None, names: Sequence[str]) -> pd.DataFrame:
    limits.check_bytes(_unpacked_matlab(path), unpacked=True)
    with warnings.catch_warnings(action="ignore"):
        import matio  # slow to import

        variables = {n: v for n, v in matio.load_from_mat(path).items() if n[:2] != "__"}
    return headers.named(nested.table(variables, part), names)


def numpy(path: Path, part: str | None, names: Sequence[str]) -> pd.DataFrame:
    _check_archive(path)
    try:
        with path.open("rb") as file:
            content = np.load(file)
            variables = dict(content) if path.suffix.lower() == ".npz" else {"array": content}
    except ValueError as error:
        raise ValueError(
            f"it is damaged, or holds Python objects, which could run code when opened ({error})."
            " Save arrays of numbers or text."
        ) from None
    return headers.named(nested.table(variables, part), names)


def r(path: Path, part: str | None, names: Sequence[str]) -> pd.DataFrame:
    import rdata  # slow to import

    with path.open("rb") as file:
        if file.read(2) == b"\x1f\x8b":
            with gzip.open(path) as unpacked:
                limits.check_bytes(unpacked.seek(limits.MOST_BYTES + 1), unpacked=True)
    with warnings.catch_warnings(action="ignore"):
        content = (rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda)(path)
    return headers.named(nested.table(content, part), names)


def _check_archive(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(entry.file_size for entry in archive.infolist()), unpacked=True)
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            # One stray cell far away makes a sheet that large in memory.
            with archive.open(name) as sheet:
                if corner := _DIMENSION.search(sheet.read(4096)):
                    width = sum((c - 64) * 26**i for i, c in enumerate(corner[1][::-1]))
                    limits.check_cells(int(corner[2]) * width)


def _unpacked_matlab(path: Path) -> int:
    """The bytes that its variables say they take."""
    import h5py  # slow to import

    sizes = []
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as stored:
            stored.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
        return sum(sizes)
    with path.open("rb") as file:
        little = file.read(_MAT_HEADER).endswith(b"IM")
        while little and len(tag := file.read(8)) == 8:
            (kind, size), start = np.frombuffer(tag, "<u4").tolist(), file.tell()
            if kind == _MAT_COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(4096), 8)
            sizes.append(int.from_bytes(tag[4:], "little"))
            file.seek(start + size)
    return sum(sizes)
