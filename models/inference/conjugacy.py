"""Prove which of a program's continuous latents have a closed-form integral."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import jax
import jax.numpy as jnp

from ..generative.noises import period_of
from ..generative.program import Arguments, Shapes, Site, abstract, elementary, shapes_of, weight_of
from .degrees import Traced
from .joint_density import JointDensity, component_of

Method = Literal["enumerated", "quadrature", "gaussian", "circular"]


def methods(joint: JointDensity, arguments: Arguments, latents: Iterable[str]) -> dict[str, Method]:
    """How to integrate each of these continuous `latents`."""
    return _proof(joint, *shapes_of(joint.program, arguments), tuple(latents)).methods


def is_gaussian(
    joint: JointDensity, arguments: Arguments, latents: Iterable[str], measurements: Iterable[str]
) -> bool:
    """Whether the latents and the measurements are jointly Gaussian, given the discrete sites."""
    latents = tuple(latents)
    proof = _proof(joint, *shapes_of(joint.program, arguments), latents)
    return proof.parabola({*latents, *measurements})


class _Proof:
    """What a traced program shows about the form of its log density in each latent."""

    def __init__(
        self, joint: JointDensity, set_size: int, shapes: Shapes, latents: tuple[str, ...]
    ) -> None:
        self._joint, self._set_size, self._latents = joint, set_size, latents
        self._read = abstract(shapes)
        sites = joint.program.sites({**self._read, "set_size": set_size})
        self._sites = {name: site for name, site in sites.items() if site.family}
        circles = {site.period for site in self._sites.values() if site.circular}
        self._period = circles.pop() if len(circles) == 1 else None
        self._round = {name for name in latents if self._goes_round(self._sites[name])}
        self._values = {
            name: jax.ShapeDtypeStruct(site.shape, int if site.discrete else float)
            for name, site in self._sites.items()
        } | {
            component_of(name): jax.ShapeDtypeStruct(sites[name].shape, int)
            for name in latents
            if sites[name].components
        }
        self._traced = Traced(self._parts, (self._read, self._values))
        self.methods = self._choose()

    def _goes_round(self, site: Site) -> bool:
        periods = site.period or 0, self._period or -1
        return math.isclose(*periods) and not site.components

    def _parts(self, inputs: Any) -> dict[str, list[Any]]:
        """The log joint is Σ `terms` + Σ cos `angles`, with factors that depend on `weights`."""
        read, values = inputs
        placed = set(self._latents) - self._round
        fixed = {name: values[name] for name in self._sites if name not in placed}
        terms, trace = self._joint.terms({**read, "set_size": self._set_size}, fixed, values)
        parts: dict[str, list[Any]] = {"terms": [], "angles": [], "weights": []}
        for name, term in terms.items():
            site, base = trace[name], elementary(trace[name]["fn"])
            if period_of(base) is not None and name not in placed:
                parts["angles"].append(site["value"] - base.loc)
                parts["weights"] += [base.concentration, weight_of(site)]
            elif name not in self._round or weight_of(site) is not None:
                parts["terms"].append(term)
        if (target := self._joint.target) is not None:
            period = self._joint.period
            same = period is not None and math.isclose(period, self._period or -1)
            kind = "terms" if period is None else "angles" if same else "weights"
            parts[kind].append(jnp.asarray(trace[target]["value"]))
        return parts

    def _within(self, names: set[str], shifts: bool, **limits: int) -> bool:
        inputs = dict.fromkeys(self._read, 0), {n: int(n in names) for n in self._values}
        found = self._traced.degrees(inputs, shifts)
        return all(d <= limits.get(kind, 0) for kind in found for d in jax.tree.leaves(found[kind]))

    def parabola(self, names: set[str]) -> bool:
        proper = not any(self._sites[name].flat or name in self._round for name in names)
        return proper and self._within(names, False, terms=2)

    def cosine(self, names: set[str]) -> bool:
        return names <= self._round and self._within(names, True, angles=1)

    def _choose(self) -> dict[str, Method]:
        """Innermost first, each latent joins those before it if their joint form survives."""
        sites, found = self._sites, dict[str, Method]()
        # A sum or a quadrature over each item leaves no closed form for what the items share.
        open_items = any(
            site.shape and name in self._latents and (site.components or site.discrete)
            for name, site in sites.items()
        )
        order = sorted(self._latents, key=lambda name: len(sites[name].shape))[::-1]
        for name in (name for name in order if not sites[name].discrete):
            gaussian, circular = (
                {name, *(other for other in found if found[other] == method)}
                for method in ("gaussian", "circular")
            )
            if open_items and not sites[name].shape:
                found[name] = "quadrature"
            elif self.parabola(gaussian):
                found[name] = "gaussian"
            elif self.cosine(circular):
                found[name] = "circular"
            else:
                found[name] = "quadrature"
                open_items = open_items or bool(sites[name].shape)
        return found


_proof = lru_cache(maxsize=512)(_Proof)
