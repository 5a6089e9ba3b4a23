"""The trapezoid rule on a grid that grows denser where the integrand needs it."""

from collections.abc import Callable

import numpy as np

_LADDER = np.array([-1e4, -300, -30, -9, -4, -2, 2, 4, 9, 30, 300, 1e4])
_ADDED, _LEAST_ROUNDS, _MOST_ROUNDS = 24, 3, 12


def grid(
    f: Callable[[np.ndarray], np.ndarray],
    draws: np.ndarray,
    landmarks: np.ndarray,
    period: float | None,
    effort: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, the log density `f` there, and log weights: three of [node, ...].

    The grid starts from `draws` from the prior, points far out in its tails, and `landmarks`.
    Each position along the later axes is an integral of its own.
    """
    # An outer grid may stand where this prior is invalid. The density there is 0 at any node.
    draws = np.where(np.abs(draws) < 1e100, draws, 0.0)
    centre = np.median(draws, axis=0)
    spread = np.median(np.abs(draws - centre), axis=0)
    spread = np.where(spread > 0, spread, np.abs(landmarks - centre).max(0))
    tails = centre + np.multiply.outer(_LADDER, np.where(spread > 0, spread, 1))
    if period is not None:
        landmarks = (landmarks + period / 2) % period - period / 2
    nodes = np.concatenate([draws, tails, landmarks])
    nodes = np.concatenate([nodes, [2 * nodes.min(0) - centre, 2 * nodes.max(0) - centre]])
    nodes = nodes if period is None else nodes.clip(-period / 2, period / 2)
    height = f(nodes)
    for done in range(_MOST_ROUNDS + 1):
        order = np.argsort(nodes, axis=0, kind="stable")
        nodes, height = (np.take_along_axis(a, order, 0) for a in (nodes, height))
        priority, sharp = _needs(nodes, height, effort)
        # Where nothing has been possible yet, a narrow support may still lie between two nodes.
        least = _LEAST_ROUNDS * (1 if np.isfinite(height).any(0).all() else 2)
        if done == _MOST_ROUNDS or (done >= least and not sharp.any()):
            break
        new = _spread_over(nodes, priority + 2 * sharp / (sharp.sum(0) + 1e-9), _ADDED * effort)
        nodes, height = np.concatenate([nodes, new]), np.concatenate([height, f(new)])
    width = np.diff(nodes, axis=0, prepend=nodes[:1], append=nodes[-1:])
    return nodes, height, np.log((width[1:] + width[:-1]) / 2)


def _needs(nodes: np.ndarray, height: np.ndarray, effort: int) -> tuple[np.ndarray, np.ndarray]:
    """Each interval's share of the rule's error, and whether it holds a peak or an edge."""
    height = np.maximum(height, -1e300)
    top, rise, possible = height.max(0), np.diff(height, axis=0), height > -1e300
    mass = np.diff(nodes, axis=0) * np.exp(np.maximum(height[1:], height[:-1]) - top)
    mass *= possible.any(0)
    mass /= mass.sum(0) + 1e-300
    error = np.sqrt(mass) * np.minimum(np.abs(rise) + 0.1, 1) + 1e-12

    inside = possible[1:] & possible[:-1]
    edge = (possible[1:] != possible[:-1]) & (mass > 1e-3 / effort**2)
    fall = np.maximum((rise * inside)[:-1], -(rise * inside)[1:])
    peak = (rise[:-1] >= 0) & (rise[1:] <= 0) & (fall > 1) & (height[1:-1] + 2 * fall > top - 15)
    none = np.zeros_like(peak[:1])
    beside = np.concatenate([none, peak]) | np.concatenate([peak, none])
    # An integral far below the others of its item cannot matter, however wrong it is.
    matters = np.maximum(top, (height[1:-1] + 2 * fall * peak).max(0)) > top.max(0) - 50
    return error / error.sum(0), (edge | beside) & matters & (np.diff(nodes, axis=0) > 0)


def _spread_over(nodes: np.ndarray, priority: np.ndarray, count: int) -> np.ndarray:
    """`count` new nodes, which each interval gets in proportion to its `priority`."""
    flat = nodes.reshape(len(nodes), -1).T
    share = np.cumsum(priority.reshape(len(priority), -1).T, axis=1)
    share = np.pad(share / share[:, -1:], ((0, 0), (1, 0)))
    offset = 2.0 * np.arange(len(flat))[:, None]
    new = np.interp(
        (np.arange(count) + 0.5) / count + offset, (share + offset).ravel(), flat.ravel()
    )
    return new.T.reshape(count, *nodes.shape[1:])
