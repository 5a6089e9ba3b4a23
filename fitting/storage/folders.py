"""A folder of results: which fits belong to it, whether they are all there, and replacing them."""

import csv
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from . import disk
from .disk import POSTERIOR, REPORT, SUMMARY

CONTENTS, STAGING, SUPERSEDED = ".subjects.json", ".unfinished", "superseded"
DIGEST = "observerzoo_digest"
"""The attribute of a saved fit that tells a later run whether it is the same fit."""


class Contents(NamedTuple):
    """What a folder of several subjects says of itself, where its summary cannot say it."""

    folders: list[str]
    failures: dict[Any, str]
    """Why a subject has no fit."""
    finished: bool

    @classmethod
    def read(cls, folder: Path) -> Contents | None:
        if not (file := folder / CONTENTS).is_file():
            return None
        with suppress(ValueError, KeyError, TypeError):
            stored = json.loads(file.read_text(encoding="utf-8"))
            # These folders are emptied on overwriting, so none may lie elsewhere.
            if all(re.fullmatch(r"[\w-]+", name) for name in stored["folders"]):
                return cls(stored["folders"], dict(stored["failures"]), stored["finished"])
        raise ValueError(f"{file} is damaged. Delete it, to use the fits that are there.")

    def write(self, folder: Path) -> None:
        stored = self._asdict() | {"failures": list(self.failures.items())}
        disk.write_text(folder / CONTENTS, json.dumps(stored, default=str))


def has_gaps(folder: Path) -> bool:
    """Whether a run into the folder was cut short, or left some subjects without a fit."""
    contents = Contents.read(folder)
    return contents is not None and (not contents.finished or bool(contents.failures))


def digest_of(file: Path) -> str | None:
    """Empty for a fit that was saved without one, and None if the file is not a fit of ours."""
    import h5netcdf

    with suppress(OSError, ValueError), h5netcdf.File(file, "r") as stored:
        if "observerzoo_format" in stored.attrs:
            return str(stored.attrs.get(DIGEST, ""))
    return None


def listed(folder: Path) -> list[Path]:
    """The subfolders that were saved as part of this folder, and not by themselves."""
    if contents := Contents.read(folder):
        return [folder / name for name in contents.folders]
    return _summarized(folder)


def subjects_in(folder: Path) -> list[Path]:
    """Those of `listed` that hold a fit."""
    return [own for own in listed(folder) if digest_of(own / POSTERIOR) is not None]


def _summarized(folder: Path) -> list[Path]:
    """The subfolders of the subjects in the folder's summary."""
    file = folder / SUMMARY
    with (
        suppress(OSError, ValueError, csv.Error),
        file.open(encoding="utf-8-sig", newline="") as text,
    ):
        header, *rows = csv.reader(text)
        if header[:2] == ["subject", "parameter"]:
            labels = dict.fromkeys(re.sub(r"^'(?=[-=+@\t\r])", "", row[0]) for row in rows if row)
            return list(disk.subfolders(folder, list(labels)).values())
    return []


def check_free(folder: Path, overwrite: bool) -> None:
    for own in (folder, *subjects_in(folder)):
        disk.check_free(own, overwrite)


def move(source: Path, target: Path) -> None:
    """Move a fit's files. Nothing of an earlier fit is ever beside the draws."""
    target.mkdir(parents=True, exist_ok=True)
    for name in (REPORT, SUMMARY):
        (target / name).unlink(missing_ok=True)
    for name in (POSTERIOR, SUMMARY, REPORT):
        if (source / name).exists():
            (source / name).replace(target / name)


def set_aside(source: Path, folder: Path, label: str) -> None:
    """Move a fit into the folder's `superseded/`."""
    (folder / SUPERSEDED).mkdir(exist_ok=True)
    move(source, Path(tempfile.mkdtemp("", f"{label}-", folder / SUPERSEDED)))


def superseded(folder: Path, label: str) -> Iterator[Path]:
    """The files of the fits that were set aside under this label."""
    return folder.glob(f"{SUPERSEDED}/{label}-*/{POSTERIOR}")


def _remove(folder: Path) -> None:
    """Remove a fit's files, and their folder if nothing else is in it."""
    for name in (REPORT, SUMMARY, POSTERIOR):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def save_one(folder: Path, fit: Any, report: bool, overwrite: bool) -> None:
    """Save a `Fit`. Earlier results go only once the new draws are safe."""
    check_free(folder, overwrite)
    disk.claim(folder, overwrite)
    earlier = subjects_in(folder)
    disk.write_tree(folder / POSTERIOR, fit)
    for name in (CONTENTS, REPORT, SUMMARY):
        (folder / name).unlink(missing_ok=True)
    for own in earlier:
        _remove(own)
    shutil.rmtree(folder / STAGING, ignore_errors=True)
    complete(folder, fit, report)


def complete(folder: Path, fit: Any, report: bool) -> None:
    """Write what a saved fit's folder lacks besides its draws."""
    if not (folder / SUMMARY).exists():
        disk.write_table(folder / SUMMARY, fit.summary().reset_index())
    if report and not (folder / REPORT).exists():
        disk.write_text(folder / REPORT, fit.report())


class Batch:
    """Several subjects' fits on their way into one folder.

    If the folder holds earlier results, the new ones wait in `.unfinished/` until all are there.
    `digests` let a run take over the fits of one that was cut short.
    """

    def __init__(
        self,
        folder: Path,
        subjects: Sequence[Any],
        overwrite: bool,
        digests: Mapping[Any, str] | None = None,
    ) -> None:
        """Refuse a folder that is taken. Nothing is written before `start`."""
        self.folders = disk.subfolders(folder, list(subjects))
        self._folder, self._digests, self._earlier = folder, digests or {}, subjects_in(folder)
        self.saved: dict[Any, Path] = {}
        """Where each finished fit is for now."""
        gaps, contents = has_gaps(folder), Contents.read(folder)
        for subject, digest in self._digests.items():
            own = self.folders[subject]
            for place in [folder / STAGING / own.name, *[own] * gaps]:
                if digest_of(place / POSTERIOR) == digest:
                    self.saved.setdefault(subject, place)
        in_the_way = {*self._earlier, *self.folders.values()} - set(self.saved.values())
        for own in [folder] * (not gaps) + sorted(in_the_way):
            disk.check_free(own, overwrite)
        whole = bool(self._earlier) and (contents is None or contents.finished)
        self._staged = whole or any((own / POSTERIOR).exists() for own in (folder, *in_the_way))

    def start(self) -> None:
        disk.claim(self._folder / STAGING if self._staged else self._folder, overwrite=True)
        if not self._staged:
            self._mark_unfinished()

    def keep(self, subject: Any, fit: Any, report: bool) -> None:
        own = self.folders[subject]
        place = self._folder / STAGING / own.name if self._staged else own
        if subject in self._digests:
            fit.idata.attrs[DIGEST] = self._digests[subject]
        save_one(place, fit, report, overwrite=True)
        self.saved[subject] = place

    def finish(self, summaries: Mapping[Any, pd.DataFrame], failures: Mapping[Any, str]) -> None:
        """Put the fits in place of the earlier results, and mark the folder as whole."""
        folder, wanted = self._folder, [self.folders[subject] for subject in summaries]
        self._mark_unfinished()
        if digest_of(folder / POSTERIOR) is not None:
            _remove(folder)
        for own in set(self._earlier) - set(wanted):
            if own in self.folders.values():  # its subject's new fit failed
                set_aside(own, folder, own.name)
            _remove(own)
        for subject, own in zip(summaries, wanted, strict=True):
            if self.saved[subject] != own:
                move(self.saved[subject], own)
        disk.write_summaries(folder, summaries)
        present = {f.parent for f in (*folder.glob(POSTERIOR), *folder.glob(f"*/{POSTERIOR}"))}
        if failures or not present == set(wanted) == set(_summarized(folder)):
            Contents([own.name for own in wanted], dict(failures), True).write(folder)
        else:
            (folder / CONTENTS).unlink()
        shutil.rmtree(folder / STAGING, ignore_errors=True)

    def _mark_unfinished(self) -> None:
        # A folder that holds a fit of someone else's does not become ours by being named.
        free = [own for own in self.folders.values() if not (own / POSTERIOR).exists()]
        ours = [*self._earlier, *free, *(self.folders[subject] for subject in self.saved)]
        Contents(sorted({own.name for own in ours}), {}, False).write(self._folder)
