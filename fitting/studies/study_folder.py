"""A study's folder: each fit is saved as it ends, and found again while nothing has changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import loading
from ..diagnostics import reversal
from ..jobs import Job
from ..results import Fit
from ..storage import disk, folders, record

if TYPE_CHECKING:
    import xarray as xr

_MARKER = ".study"
_MOST_HELD = 300e6
"""Bytes of fits in memory. Later fits leave their largest arrays on the disk."""


def claim(folder: Path, overwrite: bool) -> None:
    """A study may always return to its own folder, but not take another result's."""
    disk.claim(folder, overwrite or (folder / _MARKER).exists())
    (folder / _MARKER).touch()


def replace_outputs(folder: Path, files: Mapping[str, str]) -> None:
    """Write these texts, and remove only what an earlier run wrote and this one does not."""
    earlier = (folder / _MARKER).read_text(encoding="utf-8").splitlines()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        disk.write_text(folder / name, text)
    for path in [folder / disk.REPORT, *folder.glob("tables/*"), *folder.glob("figures/*")]:
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
            path.unlink(missing_ok=True)
    disk.write_text(folder / _MARKER, "\n".join(files))


def fit_of(job: Job, tree: xr.DataTree) -> Fit:
    """The fit that a job gave, which for a group may hold fewer subjects than the job."""
    return Fit(tree, job.model, reversal.without(job, reversal.left_out(tree)).trials)


class StudyFolder:
    """`fits/MODEL/SUBJECT/` holds the current fits. Outdated ones move to `superseded/`."""

    def __init__(
        self, out: Path, jobs: Mapping[str, list[Job]], digests: Mapping[Job, str]
    ) -> None:
        self._out, self._jobs, self._digests = out.resolve(), jobs, digests
        self._models = disk.subfolders(self._out / "fits", list(jobs))
        self._folders, self._held = dict[Job, Path](), 0
        for name, folder in self._models.items():
            own = disk.subfolders(folder, [job.subject for job in jobs[name]])
            self._folders |= {
                j: folder if j.subject is None else own[j.subject] for j in jobs[name]
            }
        for file in self._out.glob(f"fits/*/{folders.CONTENTS}"):
            if file.parent not in self._models.values():
                file.unlink()
        for name in jobs:
            self._list(name, {}, finished=False)
        wanted = {self._folders[job] / disk.POSTERIOR: digests[job] for job in self._folders}
        for file in _saved(self._out / "fits"):
            if (found := folders.digest_of(file) or "other") != wanted.get(file):
                folders.set_aside(file.parent, self._out, found)

    def find(self, job: Job) -> Fit | None:
        folder = self._folders[job]
        if not (folder / disk.POSTERIOR).exists():
            earlier = folders.superseded(self._out, self._digests[job])
            if (file := next(earlier, None)) is None:
                return None
            folders.move(file.parent, folder)
        with loading.open_tree(folder / disk.POSTERIOR) as tree:
            labels = record.trial_labels(fit_of(job, tree).trials.index)
            if np.array_equal(tree["observed_data"]["trial"], labels):
                folders.complete(folder, fit := self._read(job, tree), report=False)
                return fit
            loading.in_memory(tree)
        # The same trials on other rows of the table.
        moved = tree.drop_nodes("trials").map_over_datasets(
            lambda group: group.assign_coords(trial=labels) if "trial" in group.dims else group
        )
        moved.attrs = tree.attrs
        return self.keep(job, moved)

    def keep(self, job: Job, tree: xr.DataTree) -> Fit:
        tree.attrs[folders.DIGEST] = self._digests[job]
        fit_of(job, tree).save(self._folders[job], report=False, overwrite=True)
        with loading.open_tree(self._folders[job] / disk.POSTERIOR) as stored:
            return self._read(job, stored)

    def finish(self, name: str, failures: Mapping[Any, str]) -> None:
        """Mark a model's folder as whole, but for the subjects in `failures`."""
        self._list(name, failures, finished=True)

    def _list(self, name: str, failures: Mapping[Any, str], finished: bool) -> None:
        folder, jobs = self._models[name], self._jobs[name]
        if jobs[0].subject is None:
            (folder / folders.CONTENTS).unlink(missing_ok=True)
            return
        folder.mkdir(parents=True, exist_ok=True)
        names = [self._folders[job].name for job in jobs if job.subject not in failures]
        folders.Contents(names, dict(failures), finished).write(folder)

    def _read(self, job: Job, stored: xr.DataTree) -> Fit:
        tree = stored.drop_nodes("trials")
        self._held += tree.nbytes
        if self._held > _MOST_HELD:
            from . import lazy  # xarray is slow to import

            return fit_of(job, lazy.light(tree, self._folders[job], self._out))
        return fit_of(job, loading.in_memory(tree))


def _saved(folder: Path) -> list[Path]:
    return [f for f in folder.rglob(disk.POSTERIOR) if not f.parent.name.startswith(".")]
