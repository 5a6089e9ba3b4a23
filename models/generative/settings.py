"""Checks of a model's settings, with messages that name the setting."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

import numpy as np


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations stay text, for a user's may name types that only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.STRING)


def one_of(setting: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise ValueError(f"{setting} must be one of {choices}, not {value!r}.")


def number(setting: str, value: Any, positive: bool = False) -> float:
    numeric = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not numeric or not np.isfinite(value) or (positive and value <= 0):
        raise ValueError(f"{setting} must be a number{' above 0' * positive}, not {value!r}.")
    return float(value)


def numbers(
    setting: str, values: Any, count: int | None = None, positive: bool = False
) -> tuple[float, ...]:
    listed = np.ndim(values) == 1 and not isinstance(values, str)
    if not listed or not len(values) or len(values) != (count or len(values)):
        raise ValueError(f"{setting} must be {count or 'several'} numbers, not {values!r}.")
    return tuple(
        number(f"Each of {setting}", value, positive) for value in np.array(values, object)
    )
