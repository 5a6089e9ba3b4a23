"""Find changes to a display that change no decision, and so let more trials share their work.

Two kinds are tried: moving the stimuli and some columns by the value of one column, as a search
with a different target on each trial allows, and mirroring each item about zero.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..generative.noises import wrap
from ..generative.world import Values, World
from ..trials.design import Design, Levels, Varying, distinct_rows, look_up
from .probes import Probes

_MOST_COLUMNS = 4


@dataclass(frozen=True)
class Symmetry:
    """Changes of a display that leave the response alone, so that more trials count as equal."""

    moved: tuple[str, ...] = ()
    """The columns that move with the stimuli, by the value of the first."""
    mirrored: bool = False
    period: float | None = None

    def _shifted(self, columns: Values, stimuli: Values) -> tuple[Values, Values]:
        def less(values: np.ndarray) -> np.ndarray:
            moved = (values.T - (columns[self.moved[0]] if self.moved else 0)).T
            return moved if self.period is None else wrap(moved, self.period)

        moved = {name: less(columns[name]) for name in self.moved}
        return moved, {name: less(values) for name, values in stimuli.items()}

    def on_probes(self, probes: Probes, world: World) -> Probes:
        columns, stimuli = self._shifted(probes.arguments, probes.stimuli)
        normals = dict(probes.normals)
        if self.mirrored:
            ((name, values),) = stimuli.items()
            normals[world.measurement[0]] = np.copysign(1, values) * normals[world.measurement[0]]
            stimuli = {name: np.abs(values)}
        arguments = {**probes.arguments, **columns}
        other = {**probes.other, **self._shifted(probes.other, {})[0]}
        return probes._replace(arguments=arguments, other=other, stimuli=stimuli, normals=normals)

    def on_design(self, design: Design, columns: Levels) -> tuple[Design, Levels]:
        if not self.moved and not self.mirrored:
            return design, columns
        values = look_up(columns, {name: design.index[name] for name in self.moved})
        moved, stimuli = self._shifted(values, design.stimuli)
        # Differences that are equal but for rounding must count as one value.
        varying = {name: Varying.of(_rounded(moved[name], values[name])) for name in moved}
        stimuli = {n: np.abs(s) if self.mirrored else s for n, s in stimuli.items()}
        index = {**design.index, **{name: v.index for name, v in varying.items()}}
        levels = {**columns, **{name: v.levels for name, v in varying.items()}}
        return Design(design.set_size, stimuli, index), levels


def find(
    world: World,
    design: Design,
    columns: Levels,
    period: float | None,
    probes: Probes,
    unchanged: Callable[[Probes], bool],
) -> Symmetry:
    """The symmetry that leaves the fewest sets of arguments. `unchanged` tests one on probes."""

    def holds(symmetry: Symmetry) -> bool:
        return unchanged(symmetry.on_probes(probes, world))

    def shifts() -> Iterator[Symmetry]:
        names = [name for name in columns if design.index[name].ndim == 1][:_MOST_COLUMNS]
        for anchor in (name for name in names if columns[name].any()):
            others = [name for name in names if name != anchor]
            subsets = (c for n in range(len(names)) for c in itertools.combinations(others, n))
            tried = (Symmetry((anchor, *subset), period=period) for subset in subsets)
            yield from itertools.islice(filter(holds, tried), 1)

    def cells(symmetry: Symmetry) -> tuple[int, bool]:
        index = symmetry.on_design(design, columns)[0].index
        kinds = distinct_rows([design.set_size, *(index[name] for name in columns)])[0]
        return len(kinds), not symmetry.mirrored

    found = [Symmetry(period=period), *shifts()]
    shapes = [values.shape for values in probes.stimuli.values()]
    if len(world.measurement) == 1 and shapes == [probes.normals[world.measurement[0]].shape]:
        found += filter(holds, [replace(symmetry, mirrored=True) for symmetry in found])
    return min(found, key=cells)


def _rounded(difference: np.ndarray, values: np.ndarray) -> np.ndarray:
    grain = 2.0 ** np.ceil(np.log2(1e-13 * np.abs([values, difference]).max() + 1e-300))
    return np.round(difference / grain) * grain
