"""How this package compiles and in what precision. Compiling takes most of a small fit."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")

# On the CPU the classic emitter compiles twice as fast, and its code runs as fast.
_CLASSIC = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
# Library kernels cost more to call than they save on arrays this small.
_REPEATED = {
    **_CLASSIC,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_ONCE = {**_CLASSIC, "xla_backend_optimization_level": 0}


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for code that runs long enough to repay optimization."""
    return jax.jit(function, compiler_options=_REPEATED, **options)


def jit_once(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for small computations that run once or twice."""
    return jax.jit(function, compiler_options=_ONCE, **options)


def in_double(function: Callable[P, R]) -> Callable[P, R]:
    """Run in float64 without touching JAX's global setting. Return NumPy, not JAX, arrays."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return wrapped


def cores() -> int:
    """How many this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores())


def cache_environment() -> dict[str, str]:
    """Variables that give a child process this one's cache of compiled code, if it has one."""
    names = ("compilation_cache_dir", "persistent_cache_min_compile_time_secs")
    values = {f"JAX_{name.upper()}": jax.config.values[f"jax_{name}"] for name in names}
    return {name: str(value) for name, value in values.items() if value is not None}


def ahead(jitted: Any, *example: Any) -> Callable[..., Any]:
    """Trace now, and compile in the background. The result may be called from any thread.

    NumPyro keeps its handlers in one global stack, so only the calling thread may trace.
    """
    compiled = workers().submit(in_double(jitted.lower(*example).compile))
    return lambda *arguments: compiled.result()(*arguments)
