"""The trials of an experiment as arrays: stimuli, set sizes, and who shares a parameter's value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Levels = Mapping[str, Any]
"""The distinct values of each parameter and column, [level], which `Design.index` points into."""


class Varying(NamedTuple):
    """A quantity over trials, [trial], or over items, [trial, item]: `levels[index]`."""

    levels: np.ndarray
    index: np.ndarray  # type: ignore[assignment]

    @classmethod
    def of(cls, values: np.ndarray) -> Varying:
        levels, index = np.unique(values, return_inverse=True)
        return cls(levels.astype(float), index.reshape(values.shape))


@dataclass(frozen=True)
class Design:
    """Arrays are [trial] or [trial, item]. A trial's items come first; the rest is padding."""

    set_size: np.ndarray
    stimuli: Mapping[str, np.ndarray]
    index: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.set_size)

    @property
    def shown(self) -> np.ndarray:
        """Which items are on the display: [trial, item]."""
        return np.arange(self.set_size.max()) < self.set_size[:, None]

    def take(self, rows: np.ndarray) -> Design:
        """These trials, with no more padding than they need."""
        width = self.set_size[rows].max()

        def cut(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {n: a[rows, :width] if a.ndim > 1 else a[rows] for n, a in arrays.items()}

        return Design(self.set_size[rows], cut(self.stimuli), cut(self.index))

    def sorted(self) -> Design:
        """The same trials with each display's items in a standard order."""
        arrays = [a for a in (*self.stimuli.values(), *self.index.values()) if a.ndim > 1]
        order = np.lexsort([*arrays, ~self.shown])

        def reorder(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {
                n: np.take_along_axis(a, order, 1) if a.ndim > 1 else a for n, a in arrays.items()
            }

        return Design(self.set_size, reorder(self.stimuli), reorder(self.index))

    def distinct(self) -> tuple[Design, np.ndarray]:
        """Each kind of trial once, in order of set size, and where each trial went: [trial]."""
        arrays = [*self.stimuli.values(), *self.index.values()]
        first, inverse = distinct_rows(
            [self.set_size, *(a * self.shown if a.ndim > 1 else a for a in arrays)]
        )
        return self.take(first), inverse

    def kinds(self, levels: Levels, most: int) -> np.ndarray:
        """Some trials that show everything between them: each set size, each value of each argument
        and stimulus, or `most` of them from the least to the greatest."""
        arrays = [levels[n][i] if n in levels else i for n, i in self.index.items()]
        trial, found = self.per_item(np.arange(len(self))), []
        for array in (self.set_size, *self.stimuli.values(), *arrays):
            values, first = np.unique(self.per_item(array), return_index=True)
            spaced = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
            found.append(trial[first[spaced]])
        return np.unique(np.concatenate(found))

    def padded(self, grain: int) -> tuple[Design, np.ndarray]:
        """Trials in order of set size, each size's last repeated up to a round number.

        Also returns where each trial went: [trial].
        """
        groups = np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.set_size)) + 1)
        rows = np.concatenate([pad(group, round_up(len(group), grain)) for group in groups])
        return self.take(rows), np.searchsorted(rows, np.arange(len(self)))

    def per_item(self, array: np.ndarray) -> np.ndarray:
        """One entry for each item shown, trial after trial."""
        return np.broadcast_to(array.reshape(len(self), -1), self.shown.shape)[self.shown]

    def cells(self) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
        """Group the items that share a set size and every argument.

        Returns each item's cell, numbered as in `per_item`, then the cells' index and set size.
        """
        set_size = self.per_item(self.set_size)
        index = {name: self.per_item(where) for name, where in self.index.items()}
        first, cell = distinct_rows([set_size, *index.values()])
        return cell, {name: where[first] for name, where in index.items()}, set_size[first]


def round_up(count: int, grain: int) -> int:
    """One of a few sizes, so that similar experiments share compiled code.

    Powers of two up to `grain`, then its multiples, then steps of an eighth of an octave.
    """
    if grain == 1:
        return count
    octave = 1 << (count - 1).bit_length()
    step = max(min(max(octave, 32), grain), octave // 16) if count > 4 else 4
    return -(-count // step) * step


def pad(array: np.ndarray, length: int) -> np.ndarray:
    """A vector with its last entry repeated up to `length`."""
    return np.pad(array, (0, length - len(array)), "edge")


def blocks(cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pack rows into blocks of one cell each, whose arguments are then looked up only once.

    Returns the row in each slot, [block, slot], and each row's place among the flattened slots.
    The shape depends only on how many rows and cells there are.
    """
    sizes = np.bincount(cell)
    width = min(256, 1 << max(0, (len(cell) // (6 * len(sizes))).bit_length() - 1))
    count = len(cell) // width + len(sizes) * (width > 1)
    order, needed = np.argsort(cell, stable=True), -(-sizes // width) * width
    place = np.empty(len(cell), int)
    place[order] = np.arange(len(cell)) + np.repeat(
        np.cumsum(needed - sizes) - needed + sizes, sizes
    )
    filled = np.zeros(count * width, int)
    filled[place[order]] = np.arange(len(cell))
    return order[np.maximum.accumulate(filled)].reshape(count, width), place


def distinct_rows(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct kind, sorted by the columns, and each row's kind."""
    table = np.column_stack(columns)
    order = np.lexsort(table.T[::-1])
    new = np.append(True, (np.diff(table[order], axis=0) != 0).any(axis=1))
    kind = np.empty(len(table), int)
    kind[order] = np.cumsum(new) - 1
    return order[new], kind


def look_up(levels: Levels, index: Mapping[str, Any]) -> dict[str, Any]:
    """Each argument's values, in the shape of its index."""
    return {name: levels[name][where] for name, where in index.items()}
