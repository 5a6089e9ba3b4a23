"""Draw a generative model as the lecture does: causes above, measurements below."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..generative.program import Program
from ..networks import Network
from ..numerics.compiling import in_double
from ..observer import Observer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROLES = {
    "inferred": "#f6d9a8",
    "set by the experimenter": "#cfe6f5",
    "seen by the observer": "#d0d0d0",
}


@in_double
def graph(model: Observer | Callable[..., Any] | Mapping[str, Any], **settings: Hashable) -> Figure:
    """The graph of an observer's program or of a network, as a Matplotlib figure.

    Round nodes are random, square ones deterministic. A double border means one node per item.
    """
    from matplotlib.patches import Patch

    from ...data.figure import Figure  # Matplotlib is slow to import

    roles: dict[str, str] = {}
    if isinstance(model, Observer):
        integrand, arguments = model.definition.integrand, model.definition.example()
        program = integrand.world.program
        names = [(integrand.decision.infer,), integrand.world.stimulus, integrand.world.seen]
        roles = {
            name: role
            for role, group in reversed(list(zip(_ROLES, names, strict=True)))
            for name in group
        }
    else:
        function = Network(model) if isinstance(model, Mapping) else model
        program, arguments = Program(function, tuple(settings.items())), {"set_size": 1}
    sites = program.sites(arguments)
    parents = {
        name: sorted(found & sites.keys()) for name, found in program.parents(arguments).items()
    }
    place = _layout(parents)

    width, depth = np.ptp(list(place.values()), axis=0) + 1
    figure = Figure((max(4.0, 1.9 * width), 0.95 * depth + 0.4), layout="constrained")
    axes = figure.add_subplot()
    boxes = {}
    for name, site in sites.items():
        style = "round,pad=0.5,rounding_size=1" if site.family else "square,pad=0.5"
        box = {"boxstyle": style, "fc": _ROLES.get(roles.get(name, ""), "white"), "ec": "0.2"}
        text: dict[str, Any] = {"s": name.replace("$", r"\$"), "ha": "center", "va": "center"}
        if site.shape:
            axes.text(*place[name], bbox=box | {"boxstyle": style.replace("0.5", "0.7")}, **text)
        boxes[name] = axes.text(*place[name], bbox=box, **text).get_bbox_patch()
    for name in sites:
        for parent in parents[name]:
            bend = (
                0.35
                if place[parent][1] - place[name][1] > 1
                and abs(place[parent][0] - place[name][0]) < 0.3
                else 0
            )
            arrow = {
                "arrowstyle": "-|>",
                "color": "0.2",
                "patchA": boxes[parent],
                "patchB": boxes[name],
                "shrinkA": 3,
                "shrinkB": 3,
                "connectionstyle": f"arc3,rad={bend}",
            }
            axes.annotate("", place[name], place[parent], arrowprops=arrow)
    x, y = np.array(list(place.values())).T
    axes.set(xlim=(x.min() - 0.6, x.max() + 0.6), ylim=(y.min() - 0.4, y.max() + 0.4))
    axes.set_axis_off()
    if roles:
        keys = [
            Patch(fc=colour, ec="0.2", label=role)
            for role, colour in _ROLES.items()
            if role in roles.values()
        ]
        figure.legend(
            handles=keys,
            loc="outside lower center",
            ncols=3,
            frameon=False,
            fontsize=7,
            columnspacing=1,
        )
    return figure


def _layout(parents: Mapping[str, list[str]]) -> dict[str, tuple[float, float]]:
    """Each node one row above its highest child, and in the order of its children."""
    height: dict[str, int] = {}
    for name in reversed(list(parents)):
        height[name] = max(
            (height[child] + 1 for child in height if name in parents[child]), default=0
        )
    place: dict[str, tuple[float, float]] = {}
    for row in range(max(height.values()) + 1):
        names = [name for name in parents if height[name] == row]
        names.sort(
            key=lambda name: np.mean([place[c][0] for c in place if name in parents[c]] or [0])
        )
        place |= {name: (i - (len(names) - 1) / 2, row) for i, name in enumerate(names)}
    return place
