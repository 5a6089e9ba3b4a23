"""How this package compiles and in what precision. Compiling takes most of a small fit."""

import dataclasses
import gc
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, dataclass_transform

import jax
import numpy as np
import numpyro

_HANDLERS = threading.RLock()

# Library kernels cost more to call than they save on arrays this small.
_REPEATED = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_ONCE = {**_REPEATED, "xla_backend_optimization_level": 0}
_WORTH_OPTIMIZING = 1e7
_JITTED: list[Any] = []
_MAPPINGS = Path("/proc/self/maps")
MOST_MAPPINGS = 36_000


def static() -> Any:
    """Mark a field of a `pytree` as part of the code, not of the data."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[R](cls: type[R]) -> type[R]:
    """A frozen dataclass that passes through `jit`, so equal shapes share compiled code."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


@cache
def accepted(options: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    """The compiler options that this JAX knows. They only save time, and some are experimental."""
    try:
        jax.jit(lambda: 0).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError, ValueError:
        return {k: v for one in options if len(options) > 1 for k, v in accepted((one,)).items()}
    return dict(options)


class _Jitted:
    """`jax.jit`, made on first use: trying the compiler's options would start JAX on import."""

    def __init__(
        self, function: Callable[..., Any], wanted: dict[str, Any], **options: Any
    ) -> None:
        self.function, self._wanted, self._options = function, wanted, options

    @cached_property
    def _jitted(self) -> Any:
        known = accepted(tuple(self._wanted.items()))
        _JITTED.append(jitted := jax.jit(self.function, compiler_options=known, **self._options))
        return jitted

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._jitted(*arguments, **named)

    def lower(self, *arguments: Any) -> Any:
        return self._jitted.lower(*arguments)


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for code that runs long enough to repay optimization."""
    return _Jitted(function, _REPEATED, **options)


def jit_once(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for small computations that run once or twice."""
    return _Jitted(function, _ONCE, **options)


def make_room() -> None:
    """Forget this package's compiled code if there is much of it.

    Each compiled kernel takes memory mappings, and Linux ends a process that has 65,530 of them.
    Fifty models can get there.
    """
    if _MAPPINGS.exists() and _MAPPINGS.read_bytes().count(b"\n") > MOST_MAPPINGS:
        for function in _JITTED:
            function.clear_cache()
        gc.collect()


def jit_for(function: Callable[..., Any], **options: Any) -> Callable[[float], Any]:
    """From how many terms will be worked out, to `jit` if they repay it, or else `jit_once`."""
    quick, optimized = jit_once(function, **options), jit(function, **options)
    return lambda work: optimized if work > _WORTH_OPTIMIZING else quick


def in_batches(run: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """`run` on arrays [row, ...], always `size` rows at a time so that it is compiled once."""
    count = len(jax.tree.leaves(rows)[0])
    batches = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
    parts = [run(jax.tree.map(lambda a, batch=batch: a[batch], rows)) for batch in batches]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)


@jax.custom_jvp
def computed_once(x: jax.Array) -> jax.Array:
    """`x`, worked out once. XLA repeats cheap steps wherever a value is read, but no division."""
    return x / (1 + 0 * jax.lax.sign(x))


computed_once.defjvp(lambda primals, tangents: (computed_once(*primals), tangents[0]))


def in_double[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run in float64 without touching JAX's global setting. Return NumPy, not JAX, arrays."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        # A GPU would otherwise multiply single-precision tables to only three digits.
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapped


@contextmanager
def own_handlers(validate: bool = False) -> Iterator[None]:
    """For tracing an observer's program, unseen by the handlers of any NumPyro model around it."""
    # NumPyro keeps its handlers in one stack for all threads.
    with _HANDLERS, numpyro.handlers.block(), numpyro.validation_enabled(validate):
        yield


def cache_environment() -> dict[str, str]:
    """Variables that give a child process this one's cache of compiled code, if it has one."""
    names = ("compilation_cache_dir", "persistent_cache_min_compile_time_secs")
    values = {f"JAX_{name.upper()}": jax.config.values[f"jax_{name}"] for name in names}
    return {name: str(value) for name, value in values.items() if value is not None}


def on_device(data: Any) -> list[Any]:
    """`data` for `ahead`. Walking its tree on each call costs more than a small gradient."""
    return jax.tree.leaves(jax.device_put(data))


@cache
def _of_leaves(function: Callable[..., Any]) -> Any:
    @wraps(function)
    def flat(structure: Any, leaves: list[Any], *arguments: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves), *arguments)

    del flat.__wrapped__
    return jit(flat, static_argnums=0)


def ahead(function: Callable[..., Any], data: tuple[Any, ...], *example: Any) -> Callable[..., Any]:
    """Trace `function(*data, *example)` now, and compile it in the background.

    The result takes `on_device(data)` and then the rest, and may be called from any thread.
    """
    lowered = _of_leaves(function).lower(jax.tree.structure(data), on_device(data), *example)
    compiled = workers().submit(in_double(lowered.compile))
    return lambda *arguments: compiled.result()(*arguments)


def accelerated() -> bool:
    return jax.default_backend() != "cpu"


def cores() -> int:
    """How many this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@cache
def workers() -> ThreadPoolExecutor:
    """Threads for chains and for compiling."""
    return ThreadPoolExecutor(cores())


def in_parallel[R](function: Callable[..., R], jobs: Iterable[Any]) -> list[R]:
    """Map over the cores. Compiled code releases the interpreter's lock, so threads suffice."""
    return list(workers().map(in_double(function), jobs))


def outside_traces[R](function: Callable[[], R]) -> R:
    """Run now, even under a caller's `jit`. JAX keeps its traces apart for each thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(in_double(function)).result()
