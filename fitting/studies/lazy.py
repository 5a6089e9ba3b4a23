"""Leave a fit's largest arrays on the disk, and find them again if a later run has moved them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.core import indexing  # as xarray's guide to writing a backend has it

from .. import loading
from ..storage import disk, folders

_PER_TRIAL = ("log_likelihood", "posterior_predictive")


def light(tree: xr.DataTree, folder: Path, out: Path) -> xr.DataTree:
    """The tree of the fit in `folder`, with its values for each trial of each draw left there."""
    for name in tree.children.keys() - set(_PER_TRIAL):
        loading.in_memory(tree.children[name])
    identity = tree.attrs[folders.DIGEST], tree["sample_stats"]["lp"].to_numpy()
    for group in _PER_TRIAL:
        for name in map(str, list(tree[group].data_vars)):
            variable = tree[group][name]
            read = partial(_read, folder, out, *identity, f"{group}/{name}")
            values = indexing.LazilyIndexedArray(_Stored(variable.shape, variable.dtype, read))
            tree[group][name] = xr.Variable(variable.dims, values, variable.attrs)
    return tree


class _Stored(xr.backends.BackendArray):
    """An array that is read from its file when it is indexed."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, read: Callable[..., Any]) -> None:
        self.shape, self.dtype, self._read = shape, dtype, read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self._read)


def _read(folder: Path, out: Path, digest: str, lp: np.ndarray, name: str, key: Any) -> np.ndarray:
    """From whichever file holds the very draws that the rest of the fit came from."""
    elsewhere = chain(folders.superseded(out, digest), out.glob(f"fits/**/{disk.POSTERIOR}"))
    for file in chain([folder / disk.POSTERIOR], elsewhere):
        with suppress(OSError, KeyError), h5py.File(file, "r") as stored:
            if np.array_equal(stored["sample_stats/lp"], lp, equal_nan=True):
                return np.asarray(stored[name][key])
    raise FileNotFoundError(
        f"This study's fit in {folder} has been deleted or replaced. Run the study again."
    )
