"""Keep the processors busy: threads on the CPU's cores, or batches on an accelerator.

A GPU takes hardly longer for 64 gradients than for one. So many chains, subjects and data sets run
there in threads, and calls to one compiled function that arrive together become one `vmap`.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

_FITS = 16
_SMALL, _LARGE = 4, 64
"""The sizes of batches. Each compiles once."""
_MOST_BYTES = 2**28


def accelerated() -> bool:
    return jax.default_backend() != "cpu"


def cores() -> int:
    """How many this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


_pool = cache(ThreadPoolExecutor)


def workers() -> ThreadPoolExecutor:
    """Threads for chains and for compiling."""
    return _pool(2 * _LARGE if accelerated() else cores())


def each_fit(function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
    """`map`, with several fits under way at once on an accelerator."""
    return (_pool(_FITS, "fit").map if accelerated() else map)(function, *arguments)


class Batched:
    """`function(data, *arguments)`, an array, for many threads whose shapes are the same."""

    def __init__(self, function: Callable[..., jax.Array], data_bytes: int) -> None:
        def stacked(data: list[Any], *arguments: Any) -> jax.Array:
            return jax.vmap(function)(jax.tree.map(lambda *a: jnp.stack(a), *data), *arguments)

        self._run, self._waiting, self._turn = jax.jit(stacked), deque[Any](), threading.Lock()
        self._most = _LARGE if _LARGE * data_bytes <= _MOST_BYTES else _SMALL

    def __call__(self, data: Any, *arguments: np.ndarray) -> np.ndarray:
        result = Future[np.ndarray]()
        self._waiting.append((result, data, *arguments))
        while not result.done():
            # Whoever has the device serves all who queued while it was busy.
            with self._turn:
                if not result.done():
                    count = min(len(self._waiting), self._most)
                    self._serve([self._waiting.popleft() for _ in range(count)])
        return result.result()

    def _serve(self, calls: list[Any]) -> None:
        size = _SMALL if len(calls) <= _SMALL else _LARGE
        _, data, *arguments = zip(*calls, *[calls[0]] * (size - len(calls)), strict=True)
        try:
            found = np.asarray(self._run(list(data), *map(np.stack, arguments)))
        except Exception as error:
            for result, *_ in calls:
                result.set_exception(error)
        else:
            for (result, *_), row in zip(calls, found, strict=False):
                result.set_result(row)
