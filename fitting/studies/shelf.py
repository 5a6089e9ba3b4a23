"""A study's folder: each fit is saved as it ends, and found again while nothing has changed."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import loading, record, storage
from ..jobs import Job
from ..results import Fit

if TYPE_CHECKING:
    import xarray as xr

_MARKER, _DIGEST = ".study", "observerzoo_digest"


def claim(folder: Path, overwrite: bool) -> None:
    """A study may always return to its own folder, but not take another result's."""
    storage.claim(folder, overwrite or (folder / _MARKER).exists())
    (folder / _MARKER).touch()


def replace_outputs(folder: Path, files: Mapping[str, str]) -> None:
    """Write these texts, and remove only what an earlier run wrote and this one does not."""
    earlier = (folder / _MARKER).read_text(encoding="utf-8").splitlines()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        storage.write_text(folder / name, text)
    for path in [folder / storage.REPORT, *folder.glob("tables/*"), *folder.glob("figures/*")]:
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
            path.unlink(missing_ok=True)
    storage.write_text(folder / _MARKER, "\n".join(files))


class Shelf:
    """`fits/MODEL/SUBJECT/` holds the current fits. Outdated ones move to `superseded/`."""

    def __init__(
        self, out: Path, jobs: Mapping[str, list[Job]], digests: Mapping[Job, str]
    ) -> None:
        self._out, self._digests, self._folders = out, digests, dict[Job, Path]()
        for name, folder in storage.subfolders(out / "fits", list(jobs)).items():
            own = storage.subfolders(folder, [job.subject for job in jobs[name]])
            self._folders |= {
                j: folder if j.subject is None else own[j.subject] for j in jobs[name]
            }
        wanted = {self._folders[job] / storage.POSTERIOR: digests[job] for job in self._folders}
        for file in _saved(out / "fits"):
            if (found := _digest_of(file)) != wanted.get(file, ""):
                (out / "superseded").mkdir(exist_ok=True)
                _move(file.parent, Path(tempfile.mkdtemp("", f"{found}-", out / "superseded")))

    def find(self, job: Job) -> Fit | None:
        folder = self._folders[job]
        if not (folder / storage.POSTERIOR).exists():
            earlier = self._out.glob(f"superseded/{self._digests[job]}-*/{storage.POSTERIOR}")
            if (file := next(earlier, None)) is None:
                return None
            _move(file.parent, folder)
        tree = loading.open_tree(folder / storage.POSTERIOR)
        labels = record.trial_labels(job.trials.index)
        if np.array_equal(tree["observed_data"]["trial"], labels):
            fit = _light(tree, job)
            if not (folder / storage.SUMMARY).exists():
                storage.write_table(folder / storage.SUMMARY, fit.summary().reset_index())
            return fit
        # The same trials on other rows of the table.
        with tree:
            tree.load()
        moved = tree.drop_nodes("trials").map_over_datasets(
            lambda group: group.assign_coords(trial=labels) if "trial" in group.dims else group
        )
        moved.attrs = tree.attrs
        return self.keep(job, moved)

    def keep(self, job: Job, tree: "xr.DataTree") -> Fit:
        tree.attrs[_DIGEST] = self._digests[job]
        Fit(tree, job.model, job.trials).save(self._folders[job], report=False, overwrite=True)
        return _light(loading.open_tree(self._folders[job] / storage.POSTERIOR), job)


def _light(tree: "xr.DataTree", job: Job) -> Fit:
    """A fit whose values for each trial of each draw stay on the disk."""
    tree = tree.drop_nodes("trials")
    for name in tree.children.keys() - {"log_likelihood", "posterior_predictive"}:
        tree[name].load()
    return Fit(tree, job.model, job.trials)


def _saved(folder: Path) -> list[Path]:
    return [f for f in folder.rglob(storage.POSTERIOR) if not f.parent.name.startswith(".")]


def _digest_of(file: Path) -> str:
    try:
        with loading.open_tree(file) as tree:
            return str(tree.attrs.get(_DIGEST, "other"))
    except ValueError:
        return "unreadable"


def _move(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in (storage.SUMMARY, storage.REPORT, storage.POSTERIOR):
        if (source / name).exists():
            (source / name).replace(target / name)
