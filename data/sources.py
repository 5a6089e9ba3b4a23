"""Which files a path stands for, and what their names say about their trials."""

import glob
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from .formats import ENDINGS

Source = str | PathLike[str]
_NOT_TRIALS = re.compile(r"(?i)readme.*|licen[cs]e.*|changes|citation")
_BIDS = re.compile(r"(sub-[^_.]+)(_.*)?_(beh|events)\.tsv")
_BIDS_COLUMNS = {"ses": "session", "task": "task", "run": "run"}


def files(path: Source | Sequence[Source]) -> list[Path]:
    found: list[Path] = []
    for one in map(Path, [path] if isinstance(path, str | PathLike) else path):
        matches = [one] if one.exists() else [Path(m) for m in glob.glob(str(one), recursive=True)]
        if one.is_dir():
            matches = _in_folder(one)
        # Hidden files, and the lock files of open workbooks.
        matches = [f for f in matches if f == one or not f.name.startswith((".", "~$"))]
        if not matches:
            deeper = f" For its subfolders, give '{one / '*' / '*.csv'}'." * one.is_dir()
            raise FileNotFoundError(f"{one} does not exist, or holds no files of trials.{deeper}")
        found += sorted(matches, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(12), str(f)))
    if not found:
        raise ValueError("Give at least one file of trials.")
    stems = pd.Series([file.resolve().with_suffix("") for file in found])
    if (twice := stems.duplicated()).any():
        raise ValueError(
            f"{stems[twice].iloc[0]} is given twice, or in two formats, so its trials would count"
            " twice. Pick the files by a pattern such as *.csv."
        )
    return found


def _in_folder(folder: Path) -> list[Path]:
    """In a BIDS folder only the tables of trials count, and no sidecar or derivative."""
    patterns = ("*.tsv", "sub-*/**/*.tsv", "ses-*/*/*.tsv", "beh/*.tsv", "func/*.tsv")
    bids = {f for pattern in patterns for f in folder.glob(pattern) if _BIDS.fullmatch(f.name)}
    if bids:
        beh = {f.with_name(f.name.replace("_beh.", "_events.")) for f in bids if "_beh." in f.name}
        return list(bids - beh)
    listed = [file for file in folder.iterdir() if file.suffix.lower() in ENDINGS]
    return [file for file in listed if not _NOT_TRIALS.fullmatch(file.stem)]


def bids_columns(file: Path) -> dict[str, str]:
    """The session, task and run that a BIDS file's name gives."""
    entities = re.findall(r"_([a-z]+)-([^_.]+)", file.name) if _BIDS.fullmatch(file.name) else []
    return {_BIDS_COLUMNS[key]: value for key, value in entities if key in _BIDS_COLUMNS}


def subjects(files: list[Path]) -> list[str]:
    """Each file's subject, should it name none: BIDS's label, or what sets its path apart."""
    bids = [re.match(r"sub-[^_.]+", file.name) for file in files]
    if all(bids):
        return [match[0] for match in bids if match]
    for names in ([f.stem for f in files], [f.resolve().parent.name for f in files]):
        if len(set(names)) == len(names):
            return list(names)
    return [file.with_suffix("").as_posix() for file in files]


def subject_by_pattern(file: Path, pattern: str) -> str:
    """`{subject}` marks the label in the file's name, and `*` stands for anything."""
    if pattern.count("{subject}") != 1:
        raise ValueError(
            f"subjects is 'one', or a pattern such as '{{subject}}_session*', not '{pattern}'."
        )
    pieces = {"{subject}": "([^/]+?)", "*": "[^/]*?"}
    wanted = "".join(pieces.get(p) or re.escape(p) for p in re.split(r"(\{subject\}|\*)", pattern))
    name = "/".join(file.resolve().parts[-1 - pattern.count("/") :])
    if not (match := re.fullmatch(rf"{wanted}(?:{re.escape(file.suffix)})?", name)):
        raise ValueError(f"its name does not fit the pattern '{pattern}'. Change the pattern.")
    return match[1]
